#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "strategy/arrangements.h"

namespace tensorlite::detail {

/// Chooses among a program's arrangements by the clock.
///
/// It keeps to the fastest that it has seen, and now and then tries another for a few steps, since
/// other processes come and go. What a trial is likely to lose decides how seldom it is made.
class Tuner {
 public:
  /// It begins with the first. Each other one takes `build_seconds` before its first run.
  Tuner(std::span<const Arrangement> arrangements, double build_seconds);

  /// For the next run.
  [[nodiscard]] std::size_t choice() const { return running_; }
  /// What that run took.
  void observe(double seconds);

 private:
  struct Candidate {
    int threads = 1;
    double ratio = 1;    // Its time over the best's, as last seen or else by estimate.
    double seconds = 0;  // For a run, as last seen. 0: never.
    double tried_at = 0;
    int defeats = 0;
    bool has_led = false;
  };

  [[nodiscard]] double due_time(const Candidate& candidate) const;
  void end_trial(double mean);
  void begin_window(std::size_t candidate);

  std::vector<Candidate> candidates_;
  double build_seconds_;
  double clock_ = 0;  // The sum of all runs.
  std::size_t best_ = 0;
  std::size_t running_ = 0;
  bool is_warm_ = false;
  std::int64_t runs_ = 0;  // These two are of the window in progress.
  double seconds_ = 0;
};

}  // namespace tensorlite::detail
