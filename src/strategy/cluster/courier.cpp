#include "strategy/cluster/courier.h"

#include "strategy/control/quiet_thread.h"

namespace tensorlite::detail {

std::shared_future<void> Courier::post(std::function<void()> work) {
  if (!thread_.joinable()) {
    thread_ = start_quiet_thread([this] { run(); });
  }
  std::unique_lock lock(mutex_);
  std::shared_future<void> done = queue_.emplace_back(std::move(work)).get_future();
  lock.unlock();
  changed_.notify_one();
  return done;
}

void Courier::finish() {
  if (thread_.joinable()) {
    std::unique_lock lock(mutex_);
    is_ending_ = true;
    lock.unlock();
    changed_.notify_one();
    thread_.join();
    is_ending_ = false;
  }
}

void Courier::run() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return is_ending_ || !queue_.empty(); });
    if (queue_.empty()) {
      return;
    }
    std::packaged_task<void()> task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace tensorlite::detail
