#pragma once

#include <tensorlite/train/estimator.h>

#include <chrono>
#include <optional>

#include "signals.h"

namespace tensorlite::cli {

/// Shows a run on standard error: as a bar on a terminal, and elsewhere as a line now and then.
/// From the first step until it is destroyed, Ctrl-C and SIGTERM ask the run to stop instead of
/// ending the process.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(bool is_shown);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  /// Returns whether to go on.
  bool update(const TrainProgress& progress);

 private:
  using Clock = std::chrono::steady_clock;

  void show(const TrainProgress& progress, Clock::time_point now) const;

  bool is_shown_;
  bool is_terminal_;
  std::optional<StopSignals> signals_;
  double first_fraction_ = 0;  // Above 0 after a resume.
  Clock::time_point start_;
  Clock::time_point last_shown_;
};

}  // namespace tensorlite::cli
