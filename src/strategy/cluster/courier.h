#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

namespace tensorlite::detail {

/// A thread that does errands in the order given, while its caller computes. Destroying it waits
/// for all of them.
class Courier {
 public:
  Courier() = default;
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;
  ~Courier() { finish(); }

  [[nodiscard]] std::shared_future<void> post(std::function<void()> work);
  void finish();

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<void()>> queue_;
  bool is_ending_ = false;
  std::thread thread_;
};

}  // namespace tensorlite::detail
