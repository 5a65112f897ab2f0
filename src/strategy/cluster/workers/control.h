#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "core/clock.h"
#include "strategy/cluster/workers/hub.h"

namespace tensorlite::detail {

/// A worker's connection to the hub: how it finds the others, and how it learns that one is lost.
/// Its own thread keeps the heartbeat going, however busy the worker is.
class Control {
 public:
  /// Returns when all the workers have come. Throws Error if they take too long, or if this one
  /// is not like the chief. `facts` are as Peers::require_same takes them; none agree with any.
  Control(Job job, const std::string& version, std::string_view facts = {});
  Control(const Control&) = delete;
  Control& operator=(const Control&) = delete;
  ~Control();

  [[nodiscard]] const Job& job() const { return job_; }
  /// The numeric address at which the other workers can reach this one.
  [[nodiscard]] const std::string& own_host() const { return own_host_; }

  /// A store that all workers share.
  void set(const std::string& key, const std::string& value);
  /// Waits for `key`: nothing if it is not set within `seconds`. Throws as `check` does.
  [[nodiscard]] std::optional<std::string> get(const std::string& key, double seconds);

  /// Throws Error, with the reason, if the job has ended.
  void check() const;
  /// Ends the job for all workers, unless it has ended.
  void end(const std::string& reason);
  /// For a worker whose connection to another has broken: throws the Error that names the culprit,
  /// or, if the heartbeat finds none in time, ends the job with `symptom`.
  [[noreturn]] void fail_after(const std::string& symptom);
  /// `interrupt` is called once, on any thread, when the job ends. Empty: nothing is.
  void on_end(std::function<void()> interrupt);
  /// Ends the job if one of these connections, by worker, is cut. The hub sees only its own.
  void watch(std::map<int, int> sockets);

  /// Tells the user.
  void say(const std::string& message) const;
  /// Whom the worker is waiting for, or -1. The user is told of a long wait.
  void note_wait(int worker) {
    awaited_.store(worker, std::memory_order_relaxed);
    waits_.fetch_add(1, std::memory_order_relaxed);
  }

 private:
  void reach_hub(const Message& hello, Clock::time_point deadline);
  [[nodiscard]] bool is_admitted(std::string& obstacle);
  void wait_for_start(Clock::time_point deadline);
  void stop();
  void run();
  void check_watched(double longest_silence);
  void take(const Message& message);
  void end_here(const std::string& reason);

  Job job_;
  std::unique_ptr<Hub> hub_;  // The chief's.
  bool is_confined_ = false;  // The chief listens on loopback alone, for want of a token.
  std::string own_host_;
  Waker waker_;
  std::atomic<int> awaited_ = -1;
  std::atomic<std::uint64_t> waits_ = 0;
  std::atomic<bool> stopping_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Link link_;
  std::string missing_;
  bool has_started_ = false;
  std::map<std::string, std::string> store_;
  std::string ending_;
  std::function<void()> interrupt_;
  std::map<int, int> watched_;

  std::thread thread_;
};

}  // namespace tensorlite::detail
