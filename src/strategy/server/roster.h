#pragma once

#include <map>

#include "strategy/job/job.h"
#include "strategy/server/protocol.h"

namespace tensorlite::detail::ps {

/// Which workers a server has heard from. One is live for as long as it has a line open.
class Roster {
 public:
  explicit Roster(const Job& job) : job_(job) {}

  /// Makes a second process with the number of a live one wait.
  void connect(int worker, std::uint64_t incarnation);
  /// True if the worker has now been lost.
  bool disconnect(int worker);
  void leave(int worker);

  [[nodiscard]] int listed() const { return static_cast<int>(job_.workers.size()); }
  [[nodiscard]] std::string name(std::int64_t worker) const {
    return job_.worker_name(static_cast<int>(worker));
  }
  [[nodiscard]] std::string names(const Numbers& workers) const;
  [[nodiscard]] double timeout() const { return job_.options.peer_timeout_seconds; }
  /// Even one that has left has a line open until it has the reply.
  [[nodiscard]] bool has_line(int worker) const;
  [[nodiscard]] bool is_live(int worker) const;
  /// Whether it has not been heard from, and the job is young enough to wait for it.
  [[nodiscard]] bool is_expected(int worker) const;
  /// Throws Error if it has left, has been lost for too long, or has taken too long to start.
  void require_reachable(int worker, std::string_view needed_for) const;
  /// Whether the chief has left and nobody else is here or likely to come. Throws Error if the job
  /// has ended for want of its chief.
  [[nodiscard]] bool job_is_over() const;
  /// Throws Error if the chief, which saves the results, has been lost for too long.
  void require_chief() const;

 private:
  struct Worker {
    std::uint64_t incarnation = 0;
    int lines = 0;
    bool has_left = false;
    Clock::time_point lost_at{};
  };

  const Job& job_;
  std::map<int, Worker> workers_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point chief_came_ = start_;
};

}  // namespace tensorlite::detail::ps
