#pragma once

#include <functional>
#include <vector>

#include "system.h"

namespace tensorlite::cli {

/// A process cannot clean up after its own SIGKILL, so the launcher is two: the one that the user
/// started only passes signals on, and its child does the work. Each adopts the orphans below it,
/// and kills them all when the other ends. This is the child's view of the outside.
class Guard {
 public:
  /// Runs `work` in the child. Both processes return its status, or the child throws its error.
  static int run(const std::function<int(Guard&)>& work);

  /// Sleeps until a signal comes, a child ends, there is an event in `watched`, or `until`.
  /// Throws Error once the user's process is gone.
  void wait(std::vector<pollfd> watched, Clock::time_point until) const;
  /// Those that the user has sent since the last call.
  [[nodiscard]] std::vector<int> take_signals();

  /// To standard output or standard error. What cannot be written is dropped.
  void write(int stream, std::string_view text);
  /// A line of the launcher's own.
  void say(const std::string& message);
  [[nodiscard]] bool has_lost_results() const { return has_lost_results_; }

 private:
  Guard(Descriptor lifeline, Descriptor signals)
      : lifeline_(std::move(lifeline)), signals_(std::move(signals)) {}
  /// Reads those that have come, and returns whether the user has ever asked to stop.
  bool read_signals();

  Descriptor lifeline_;
  Descriptor signals_;
  std::vector<int> untaken_;
  bool is_stopping_ = false;
  bool has_given_up_ = false;  // On a reader that takes nothing.
  bool has_lost_results_ = false;
};

/// Kills and collects every process below this one.
void end_descendants();
/// Whether a process of this group stands still, as after SIGSTOP.
[[nodiscard]] bool has_stopped_member(pid_t group);

}  // namespace tensorlite::cli
