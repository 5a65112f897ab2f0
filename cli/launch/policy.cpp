#include "policy.h"

#include <algorithm>
#include <utility>

namespace tensorlite::cli {
namespace {

/// A shell reports the signal that ended its command as a status above 128.
bool was_killed(int status) { return status < 0 || status > 128; }

/// Bad usage, and a command that cannot be run, would only fail again.
bool may_pass(int status) { return status != 2 && status != 126 && status != 127; }

std::string describe_end(int status) {
  return status < 0
             ? " was ended by signal " + std::to_string(-status) + " (" + strsignal(-status) + ")."
             : " exited with status " + std::to_string(status) + '.';
}

}  // namespace

std::string process_name(int process, int workers) {
  return process < workers ? "worker " + std::to_string(process)
                           : "server " + std::to_string(process - workers);
}

Policy::Policy(int workers, int servers, const LaunchOptions& options,
               std::function<void(const Word&)> order)
    : workers_(workers),
      min_workers_(options.min_workers < workers ? options.min_workers : 0),
      max_restarts_(options.max_restarts),
      grace_seconds_(options.grace_seconds),
      order_(std::move(order)),
      processes_(workers + servers) {}

int Policy::running(int first_processes) const {
  return static_cast<int>(std::ranges::count(
      processes_.begin(), processes_.begin() + first_processes, true, &Process::is_running));
}

void Policy::start(int process) {
  if (Process& state = processes_[process]; !state.is_away) {
    state = {.is_running = true, .errors = state.errors, .starts = state.starts + 1};
    order_({Word::Kind::start, process, state.starts - 1, max_restarts_ - restarts_});
  }
}

void Policy::on_exit(int process, int status) {
  processes_[process].is_running = false;
  if (process == 0) {
    has_chief_succeeded_ = status == 0 && !processes_[0].is_dismissed;
  }
  if (status != 0 && !processes_[process].is_dismissed) {
    say(process_name(process, workers_) + describe_end(status));
    on_failure(process, status);
  } else if (process == 0 && (has_servers() || min_workers_ > 0) && !starts_all_ && status_ == 0) {
    is_chief_done_ = true;
    // One that was started again by itself may have come too late to find the job.
    for (int other = 1; other < std::ssize(processes_); ++other) {
      if (processes_[other].starts > processes_[0].starts) {
        dismiss(other, 5);
      }
    }
  }
  if (running(workers_) == 0) {
    for (int server = workers_; server < std::ssize(processes_); ++server) {
      dismiss(server, is_stopping_ ? 1 : 5);
    }
  }
}

void Policy::on_failure(int process, int status) {
  const bool is_late = processes_[process].dismiss_at != never;
  if (starts_all_ || status_ != 0 ||
      (is_chief_done_ && (is_late || was_killed(status) || min_workers_ > 0))) {
    return;
  }
  const bool may_restart =
      !is_stopping_ && !is_chief_done_ && restarts_ < max_restarts_ && may_pass(status);
  // A job with servers outlives a process that is lost. One that exits has given up on the job.
  const bool is_survivable = has_servers() && was_killed(status) && !is_stopping_;
  if (has_enough() && !is_stopping_) {
    say("the job goes on without it.");
    // An error may be one that all are about to end with, or that would only come again.
    Process& state = processes_[process];
    state.errors = was_killed(status) ? 0 : state.errors + 1;
    given_up_until_ = was_killed(status) ? given_up_until_ : after(3);
    state.start_at = may_restart && state.errors < 3 ? after(was_killed(status) ? 0 : 2) : never;
  } else if (is_survivable && may_restart) {
    use_restart(process_name(process, workers_));
    start(process);
  } else if (is_survivable && process > 0 && process < workers_) {
    say("the job goes on without it.");
  } else if (may_restart) {
    use_restart("the job");
    starts_all_ = true;
    was_ended_by_kill_ = was_killed(status);
    dismiss_all();
  } else {
    status_ = status < 0 ? 1 : status;
    if (!is_stopping_) {
      dismiss_all();
    }
  }
}

void Policy::use_restart(const std::string& subject) {
  say("restarting " + subject + " (" + std::to_string(++restarts_) + " of " +
      std::to_string(max_restarts_) + ").");
}

void Policy::dismiss(int process, double in_seconds) {
  processes_[process].dismiss_at = std::min(processes_[process].dismiss_at, after(in_seconds));
}

void Policy::dismiss_all() {
  // Left a moment, the others find out by themselves and say what they saw.
  for (int process = 0; process < std::ssize(processes_); ++process) {
    dismiss(process, 1);
    processes_[process].kill_at =
        std::min(processes_[process].kill_at, after(1 + std::min(grace_seconds_, 5.0)));
  }
}

void Policy::fail_all() {
  starts_all_ = false;
  status_ = status_ == 0 ? 1 : status_;
  dismiss_all();
}

void Policy::on_stop(int process, bool is_unmet) {
  if (is_paused_ || processes_[process].dismiss_at != never) {
    return;
  }
  if (has_chief_succeeded_ && !processes_[0].is_running) {
    say(process_name(process, workers_) + (is_unmet ? " has come too late" : " is stopped") +
        ", and the chief has finished.");
    dismiss(process, 0);
  } else if (process == 0 && Clock::now() < std::exchange(given_up_until_, {})) {
    say("worker 0 is stopped, and the others have given up on it.");
    send(0, SIGKILL);
  }
}

void Policy::on_signal(int signal) {
  is_paused_ = signal == SIGTSTP || (is_paused_ && signal != SIGCONT);
  const bool stops = is_request_to_stop(signal);
  // Workers need their servers to write a last checkpoint.
  const auto receivers = stops ? workers_ : std::ssize(processes_);
  for (int process = 0; process < receivers; ++process) {
    send(process, signal == SIGTSTP ? SIGSTOP : signal);
    if (stops) {
      processes_[process].kill_at = std::min(processes_[process].kill_at, after(grace_seconds_));
    }
  }
  is_stopping_ = is_stopping_ || stops;
  if (stops && std::exchange(starts_all_, false)) {
    status_ = 1;
  }
}

void Policy::on_node_lost(int node, const std::vector<int>& processes) {
  bool was_needed = starts_all_;
  for (const int process : processes) {
    was_needed = std::exchange(processes_[process].is_running, false) || was_needed;
    processes_[process].is_away = true;
  }
  const std::string loss = "lost the launcher of node " + std::to_string(node);
  if (has_enough() && goes_on()) {
    say(loss + ". The job goes on without it.");
    return;
  }
  max_restarts_ = restarts_;  // Nobody is left to start its processes.
  if (was_needed) {
    say(loss + ". Start the job again on every node.");
    fail_all();
  }
}

void Policy::on_node_back(const std::vector<int>& processes) {
  for (const int process : processes) {
    processes_[process].is_away = false;
    if (goes_on()) {
      start(process);
    }
  }
}

void Policy::enforce_deadlines(int process) {
  Process& state = processes_[process];
  const Clock::time_point now = Clock::now();
  if (now >= state.give_up_at) {
    say(process_name(process, workers_) + " cannot be killed, or its node does not answer.");
    state.is_running = false;
    fail_all();
  } else if (now >= state.kill_at && state.give_up_at == never) {
    say("killing " + process_name(process, workers_) + ", which did not end when asked.");
    send(process, SIGKILL);
    state.give_up_at = after(60);
  } else if (now >= state.dismiss_at && !state.is_dismissed) {
    state.is_dismissed = true;
    send(process, SIGTERM);
    send(process, SIGCONT);
    state.kill_at = std::min(state.kill_at, after(grace_seconds_));
  }
}

void Policy::advance() {
  const int count = static_cast<int>(processes_.size());
  for (int process = 0; process < count; ++process) {
    if (Process& state = processes_[process]; state.is_running) {
      enforce_deadlines(process);
    } else if (Clock::now() >= state.start_at && goes_on() && !state.is_away &&
               restarts_ < max_restarts_) {
      use_restart(process_name(process, workers_));
      start(process);
    }
  }
  if (running(count) == 0 && !has_ended_) {
    if (!std::exchange(starts_all_, false)) {
      has_ended_ = true;
      order_({.kind = Word::Kind::end, .value = status_});
      return;
    }
    // The worker that was killed may have had work left, so the job still has to run again.
    if (has_chief_succeeded_ && was_ended_by_kill_) {
      say("the chief had finished, so what it prints now goes to standard error.");
      order_({Word::Kind::close_result});
    }
    for (int process = 0; process < count; ++process) {
      start(process);
    }
  }
}

}  // namespace tensorlite::cli
