#pragma once

#include <tensorlite/strategy/launchers.h>

#include "launch.h"
#include "system.h"

namespace tensorlite::cli {

using detail::Word;

/// "worker 1" or "server 0".
[[nodiscard]] std::string process_name(int process, int workers);

/// Decides, for the whole job, what is started again, what is stopped and what the status is.
class Policy {
 public:
  /// `order` tells the launchers of all nodes.
  Policy(int workers, int servers, const LaunchOptions& options,
         std::function<void(const Word&)> order);

  /// `status` is the exit status, or minus the signal that ended it.
  void on_exit(int process, int status);
  /// It is suspended or, if `is_unmet`, still looks for the job. This comes about once a second.
  void on_stop(int process, bool is_unmet);
  /// From the user, on any node.
  void on_signal(int signal);
  /// The launcher of these processes is gone, and they with it; or another has taken its place.
  void on_node_lost(int node, const std::vector<int>& processes);
  void on_node_back(const std::vector<int>& processes);
  /// Gives the orders that are due, the first of which start the job.
  void advance();

 private:
  static constexpr Clock::time_point never = Clock::time_point::max();
  struct Process {
    bool is_running = false;
    bool is_dismissed = false;  // Told to end because of the others, so its status means nothing.
    bool is_away = false;       // It has no launcher.
    int errors = 0;             // How many of its last runs have ended with an error of their own.
    int starts = 0;
    Clock::time_point start_at = never;
    Clock::time_point dismiss_at = never;
    Clock::time_point kill_at = never;
    Clock::time_point give_up_at = never;
  };

  [[nodiscard]] bool has_servers() const { return std::ssize(processes_) > workers_; }
  [[nodiscard]] int running(int first_processes) const;
  [[nodiscard]] bool goes_on() const {
    return !starts_all_ && status_ == 0 && !is_stopping_ && !is_chief_done_;
  }
  /// Whether the workers that run are enough, for a job that may do with fewer.
  [[nodiscard]] bool has_enough() const {
    return min_workers_ > 0 && processes_[0].is_running && running(workers_) >= min_workers_;
  }
  void say(const std::string& words) const { order_({.text = words}); }
  void send(int process, int signal) const { order_({Word::Kind::signal, process, signal}); }
  void start(int process);
  void on_failure(int process, int status);
  void use_restart(const std::string& subject);
  void dismiss(int process, double in_seconds);
  void dismiss_all();
  void fail_all();
  void enforce_deadlines(int process);

  int workers_;
  int min_workers_;
  int max_restarts_;
  double grace_seconds_;
  std::function<void(const Word&)> order_;
  std::vector<Process> processes_;
  int restarts_ = 0;
  Clock::time_point given_up_until_{};  // Soon after a worker has ended with an error.
  bool starts_all_ = true;              // As soon as nothing runs.
  bool is_stopping_ = false;
  bool is_paused_ = false;
  bool is_chief_done_ = false;
  bool has_ended_ = false;
  // Of the last attempt that ended.
  bool has_chief_succeeded_ = false;
  bool was_ended_by_kill_ = false;
  int status_ = 0;
};

}  // namespace tensorlite::cli
