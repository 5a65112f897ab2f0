#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>

#include "strategy/control/quiet_thread.h"

namespace tensorlite::detail {

/// A thread that does errands in the order given, while its caller computes. Destroying it waits
/// for all of them.
class Courier {
 public:
  ~Courier() { finish(); }

  [[nodiscard]] std::shared_future<void> post(std::function<void()> work) {
    if (!thread_.joinable()) {
      thread_ = start_quiet_thread([this] {
        for (Errand errand; (errand = take()).valid(); errand = {}) {
          errand();
        }
      });
    }
    Errand errand(std::move(work));
    std::shared_future<void> done = errand.get_future();
    give(std::move(errand));
    return done;
  }

  void finish() {
    if (thread_.joinable()) {
      give({});
      thread_.join();
    }
  }

 private:
  using Errand = std::packaged_task<void()>;  // An empty one ends the thread.

  void give(Errand errand) {
    std::unique_lock lock(mutex_);
    queue_.push_back(std::move(errand));
    lock.unlock();
    changed_.notify_one();
  }

  Errand take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !queue_.empty(); });
    Errand errand = std::move(queue_.front());
    queue_.pop_front();
    return errand;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Errand> queue_;
  std::thread thread_;
};

}  // namespace tensorlite::detail
