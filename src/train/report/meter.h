#pragma once

#include <tensorlite/train/trainer.h>

#include <optional>

#include "compiler/backend.h"
#include "core/clock.h"
#include "strategy/team.h"
#include "train/report/timings.h"

namespace tensorlite::detail {

/// What a StepRunner has found out about one step.
struct StepFacts {
  double flops = 0;  // Not known of a step that ran op by op.
  double crowding = 1;
  std::int64_t fused_kernels = 0;  // As in Compiled.
  int programs_run = 0;
  int programs_built = 0;
  std::optional<std::int64_t> eager_rows{};          // If it ran op by op.
  std::span<const std::int64_t> rows_per_replica{};  // Otherwise, unless others took the step.
  int threads = 1;
  double planning_seconds = 0;
  double backward_seconds = 0;  // Recording that pass, which a replayed step does not.
  double summing_seconds = 0;

  [[nodiscard]] bool is_unreplayed() const { return programs_built > 0 || eager_rows; }
};

/// Watches a trainer's steps, with two readings of the clock for each, and makes its report.
class Meter {
 public:
  /// The time since the last step is input, unless it `was_paused` to evaluate or to save, or the
  /// caller has timed its input itself. The rest of the gap is then `other`.
  void begin_step(const Engine& engine, bool was_paused, const StepOptions& options);
  void end_step(const Engine& engine, const Team& team, const StepFacts& facts);
  /// Between two steps. It counts as communication.
  void count_vote(double seconds) { vote_seconds_ += seconds; }
  void set_choice(std::string choice) { counts_.choice = std::move(choice); }

  /// Of all but the first step, with their input.
  [[nodiscard]] double seconds_in_steps() const;
  [[nodiscard]] TrainerReport report(const Hardware& hardware, const Training& training,
                                     const Team& team) const;

 private:
  void count_rows(const StepFacts& facts);
  [[nodiscard]] Timings timings(const Engine& engine, const TeamReport* team) const;

  TrainerReport counts_;
  Timings first_;
  Timings later_;
  TeamReport team_at_first_;
  double runs_ = 0;  // Of programs, in the later steps.

  Clock::time_point began_;
  Clock::time_point ended_;
  double gpu_waits_at_end_ = 0;
  double vote_seconds_ = 0;

  int thread_ = 0;  // The one that took the first step.
  double without_core_at_first_ = 0;
};

}  // namespace tensorlite::detail
