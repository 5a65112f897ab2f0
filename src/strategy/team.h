#pragma once

// The seam between one Trainer and its strategy. A step flows one way: the strategy's Team says
// what to compute; the trainer records, compiles and runs that; and the Team sums the gradients and
// updates. It never calls the trainer.

#include <tensorlite/data/batch.h>
#include <tensorlite/strategy/strategy.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "optim/accumulator.h"
#include "strategy/compile.h"

namespace tensorlite::detail {

/// What is being trained, and how far it has come.
struct Training {
  const StateDict& model;  // Parameters and buffers by name. These are the model's own tensors.
  OptimizerState& optimizer;
  Accumulator accumulator;
  std::uint64_t key = 0;  // With a step's number, it keys that step's random draws.
  std::int64_t steps = 0;
  Device device{};                   // The first GPU that it is computed on, or the CPU.
  std::vector<std::string> notes{};  // For the report.

  /// Adds it to the notes unless it is there.
  void note(std::string_view sentence);
};

/// A program of a step that is about to run. Valid until the Team has finished with the step.
struct ProgramInfo {
  /// Of the recording and the batch's size, so equal in all processes that share the step.
  std::uint64_t fingerprint = 0;
  /// False for what the loss ran early in order to read a value, which has no gradients.
  bool is_last = false;
  std::span<const GradientResults> gradients;  // By parameter.
  const Graph& graph;
  std::span<const int> results;  // Their values in `graph`.
  const Compiled& compiled;
  std::span<const std::int64_t> rows_per_replica;  // Of this process's, as far as they were named.
  /// Of the values of all that it reads but the batch.
  std::function<std::uint64_t()> hash_inputs;
};

/// An Exchange that is also told what each program is. Nothing comes of steps that run op by op,
/// which those that are shared never do.
class StepExchange : public Exchange {
 public:
  virtual void before_program(const ProgramInfo& program) = 0;
  /// It has run, or been queued. It had to wait so long for weights that were still on their way.
  virtual void ran_program(double /*seconds_awaiting*/) {}
};

/// One call of the trainer's, and what has come of it.
struct Errand {
  enum class Purpose : std::uint8_t {
    step,
    probe,   // The whole batch's gradients, with no update.
    settle,  // The trainer is about to read its weights.
    hold,    // It is about to copy its whole state.
    close,
  };

  Purpose purpose = Purpose::step;
  const Batch* batch = nullptr;
  double seconds_in_steps = 0;  // Of all so far but the first, with input and without planning.

  bool is_done = false;
  Tensor loss{};
  std::vector<Gradient> gradients{};  // Of a probe, by parameter.
  std::shared_ptr<void> hold{};       // While it lives, the state stands still.
};

/// What a process is to compute.
struct Task {
  const Batch* batch = nullptr;
  std::int64_t step = 0;  // Counted from 0.
  Piece piece{};
  StepExchange* exchange = nullptr;
  /// Lets GPUs end the program with the trainer's update. See Computed::is_updated.
  bool may_update = false;
  /// Whether a sparse gradient's values may be left without other processes' rows.
  bool takes_own_rows = false;
};

struct Computed {
  Tensor loss;
  /// By parameter, and valid until the next task. One without values is that of a parameter that is
  /// frozen, or was not reached.
  std::span<const Gradient> gradients;
  int threads = 1;
  bool is_updated = false;  // The update has been queued on the GPUs, and there are no gradients.
};

/// What a Team adds to its trainer's report.
struct TeamReport {
  ClusterReport cluster;
  double communication_seconds = 0;  // Within steps, and not hidden behind computing.
  double update_seconds = 0;         // Of the work that every worker repeats.
  /// Of all processes. If there are none, the report has those of this one.
  std::int64_t replicas = 0;
  std::vector<std::int64_t> rows_per_replica;
  /// By worker: by how much its step lags behind the fastest. Empty if that is not known.
  std::vector<double> seconds_late;
};

/// One trainer's part in a job. Making it contacts nobody and reads no weight. It outlives the
/// trainer's GPU engine, which may still ask its Exchange about the peers.
class Team {
 public:
  virtual ~Team() = default;

  /// The next thing to compute for `errand`, until it is done. That may be nothing at all, if other
  /// processes have taken the step, or an earlier step whose worker was lost.
  [[nodiscard]] virtual std::optional<Task> next(Errand& errand) = 0;
  /// Sums the task's gradients over the job, and updates. The loss of a step is finite. Throws
  /// Error, changing nothing, unless the gradients are.
  virtual void finish(Errand& errand, const Computed& computed) = 0;
  /// Called while an exception from those two, or from the task, is being handled. It leaves nobody
  /// waiting for this process. True if the errand goes on, as the try has only come to nothing.
  [[nodiscard]] virtual bool recover() { return false; }

  /// Whether the optimizer's state and the accumulated gradients lie elsewhere, until `load`.
  [[nodiscard]] virtual bool keeps_state() const { return false; }
  /// Adds to a trainer's state, under names that start with `team_prefix`. One process may call it
  /// without the others. "strategy.KIND.N.WHAT" is for parameter N, and the trainer stores it under
  /// that parameter's name.
  virtual void save(StateDict& /*state*/) {}
  /// Throws Error unless `load` would take `state`. It has to pass over what other strategies
  /// saved.
  virtual void check_fits(const StateDict& /*state*/) const {}
  /// Called once the trainer has taken its own entries of `state`.
  virtual void load(const StateDict& /*state*/) {}

  /// None for a process that works alone.
  [[nodiscard]] virtual std::optional<TeamReport> report() const { return {}; }
};

[[nodiscard]] std::unique_ptr<Team> make_team_of_one(Training& training);

/// Copies of `gradients`, with their parts added.
[[nodiscard]] std::vector<Gradient> summed(std::span<const Gradient> gradients);
/// Throws the Error of a step whose gradients are not finite, naming a parameter if they show one.
[[noreturn]] void refuse_gradients(const Training& training, std::int64_t step,
                                   std::span<const Gradient> gradients);

inline constexpr std::string_view team_prefix = "strategy.";

}  // namespace tensorlite::detail
