#pragma once

#include <tensorlite/train/trainer.h>

#include <chrono>
#include <optional>

#include "compiler/backend.h"
#include "strategy/peers.h"
#include "strategy/team.h"
#include "train/report/timings.h"

namespace tensorlite::detail {

/// What a StepRunner has found out about one step.
struct StepFacts {
  double flops = 0;  // Not known of a step that ran op by op.
  double crowding = 1;
  int programs_run = 0;
  bool is_unreplayed = false;  // It built a program, or ran op by op.
  double planning_seconds = 0;
  double backward_seconds = 0;  // Recording that pass, which a replayed step does not.
  double summing_seconds = 0;
  double update_seconds = 0;  // Only measured in a cluster.
};

/// Keeps a trainer's timings, with two readings of the clock for each step.
class Meter {
 public:
  /// The time since the last step is input, unless it `was_paused` to evaluate or to save.
  void begin_step(const Engine& engine, bool was_paused);
  /// Returns the step's seconds. `team` is null for a trainer that works alone.
  double end_step(const Engine& engine, const Team* team, const StepFacts& facts);
  /// From a loop that times its own input, for the next step. The rest of the gap is `other`.
  void count_input(InputKind kind, double seconds) { given_input_ = {kind, seconds}; }
  /// Peers::any between two steps, counted as communication.
  [[nodiscard]] bool vote(Peers& peers, std::string_view purpose, bool says_so);

  /// Of all but the first step, with their input.
  [[nodiscard]] double seconds_in_steps() const;
  [[nodiscard]] Timings timings(const Engine& engine, const TeamReport* team) const;

 private:
  using Clock = std::chrono::steady_clock;

  Timings first_;
  Timings later_;
  TeamReport team_at_first_;
  double runs_ = 0;  // Of programs, in the later steps.

  Clock::time_point began_;
  Clock::time_point ended_;
  double gpu_waits_at_end_ = 0;
  std::optional<std::pair<InputKind, double>> given_input_;
  double vote_seconds_ = 0;

  int thread_ = 0;  // The one that took the first step.
  double without_core_at_first_ = 0;
};

class Journal;

/// What the library's own loops need of a Trainer.
struct TrainerAccess {
  [[nodiscard]] static Meter& meter(Trainer& trainer);
  [[nodiscard]] static Timings timings(const Trainer& trainer);
  /// Its counts and notes so far.
  [[nodiscard]] static TrainerReport& counts(Trainer& trainer);
  /// The first GPU that it computes on, or the CPU.
  [[nodiscard]] static Device device(const Trainer& trainer);
  /// Takes its further steps under `strategy`. Neither that nor the last may be a cluster's.
  static void use(Trainer& trainer, const Strategy& strategy);
  /// Has the next step update from what has been accumulated, however little.
  static void end_window_with_next_step(Trainer& trainer);
  /// From now on, `keeper` can undo what the loss changes in each step. Null ends that.
  static void hand_changes_to(Trainer& trainer, Journal* keeper);
};

/// Fills in what follows from the job's addresses and the shapes of a model's parameters.
void describe_job(const Strategy& strategy, const std::vector<Tensor>& parameters,
                  ClusterTimings& cluster);

}  // namespace tensorlite::detail
