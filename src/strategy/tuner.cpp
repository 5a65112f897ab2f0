#include "strategy/tuner.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tensorlite::detail {
namespace {

/// Long enough to meet a few of the scheduler's time slices, where a busy machine shows.
constexpr double window_seconds = 0.03;
constexpr std::int64_t window_runs = 2;
/// A trial that is this much slower ends once it has lost so many seconds.
constexpr double hopeless_ratio = 1.2;
constexpr double hopeless_seconds = 0.004;
/// The share of a run that trials may lose: to have a first look, and to look again.
constexpr double first_budget = 0.03;
constexpr double later_budget = 0.005;
/// One that has led may have lost to a passing disturbance. It has this, halved at each defeat.
constexpr double comeback_budget = 0.08;
/// Noise should not move a run to more cores.
constexpr double margin = 0.97;

}  // namespace

Tuner::Tuner(std::span<const Arrangement> arrangements, double build_seconds)
    : build_seconds_(build_seconds) {
  for (const Arrangement& each : arrangements) {
    candidates_.push_back({each.threads, each.microseconds / arrangements[0].microseconds});
  }
}

double Tuner::due_time(const Candidate& candidate) const {
  const double best = candidates_[best_].seconds;
  const bool is_new = candidate.seconds == 0;
  // If the best has slowed down since, the other may be unaffected.
  const double ratio =
      is_new ? candidate.ratio : std::min(candidate.ratio, candidate.seconds / best);
  const double window = std::max(window_seconds, window_runs * best);
  const double excess = std::max(ratio - 1, 0.01 * (1 << std::min(candidate.defeats, 4)));
  const double loss =
      excess * best +
      (ratio > hopeless_ratio ? std::max(hopeless_seconds, excess * best) : excess * window);
  const auto rivals = static_cast<double>(candidates_.size() - 1);
  const double budget = std::max(
      later_budget, candidate.has_led ? std::ldexp(comeback_budget, -candidate.defeats) : 0);
  return candidate.tried_at +
         (is_new ? (loss + build_seconds_) / first_budget : rivals * loss / budget);
}

void Tuner::begin_window(std::size_t candidate) {
  is_warm_ = candidate == running_;
  running_ = candidate;
  runs_ = 0;
  seconds_ = 0;
}

void Tuner::end_trial(double mean) {
  Candidate& tried = candidates_[running_];
  Candidate& best = candidates_[best_];
  const double ratio = mean / best.seconds;
  tried.seconds = mean;
  tried.ratio = ratio;
  tried.tried_at = clock_;
  if (ratio >= (tried.threads < best.threads ? 1 : margin)) {
    ++tried.defeats;
    return;
  }
  best.ratio = 1;
  best.tried_at = clock_;
  best.defeats = 0;
  best.has_led = true;
  for (Candidate& each : candidates_) {
    each.ratio /= ratio;
  }
  best_ = running_;
}

void Tuner::observe(double seconds) {
  clock_ += seconds;
  if (!std::exchange(is_warm_, true)) {  // The first run fills caches and wakes threads.
    return;
  }
  ++runs_;
  seconds_ += seconds;
  const double mean = seconds_ / static_cast<double>(runs_);
  const bool is_full = runs_ >= window_runs && seconds_ >= window_seconds;
  if (running_ != best_) {
    const double best = candidates_[best_].seconds;
    if (is_full || (mean > hopeless_ratio * best &&
                    seconds_ - best * static_cast<double>(runs_) > hopeless_seconds)) {
      end_trial(mean);
      begin_window(best_);
    }
  } else if (is_full) {
    candidates_[best_].seconds = mean;
    std::size_t next = best_;
    double soonest = clock_;
    for (std::size_t index = 0; index < candidates_.size(); ++index) {
      if (const double due = due_time(candidates_[index]); index != best_ && due < soonest) {
        next = index;
        soonest = due;
      }
    }
    begin_window(next);
  }
}

}  // namespace tensorlite::detail
