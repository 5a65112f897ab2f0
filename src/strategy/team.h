#pragma once

// The seam between one Trainer and a cluster strategy. The strategy's Team drives each step, and
// asks the trainer, as a Learner, for what happens within the process.

#include <tensorlite/data/batch.h>
#include <tensorlite/strategy/strategy.h>

#include <span>
#include <string>
#include <vector>

#include "compiler/backend.h"
#include "compiler/shard.h"
#include "optim/optimizer_state.h"

namespace tensorlite::detail {

/// A program of a step that is about to run. Valid until the step's Learner::compute is over.
struct ProgramInfo {
  /// Of the recording and the batch's size, so equal in all processes that share the step.
  std::uint64_t fingerprint = 0;
  /// False for what the loss ran early in order to read a value, which has no gradients.
  bool is_last = false;
  const Graph& graph;                              // The whole batch's, and not the share's.
  std::span<const Memory> inputs;                  // By Node::input.
  std::span<const GradientResults> gradients;      // By parameter.
  std::span<const int> results;                    // Their values in `graph`.
  const std::vector<bool>& is_part;                // As in Compiled.
  std::span<const std::int64_t> rows_per_replica;  // Within this process.
};

/// An Exchange that is also told what each program is. Nothing comes of steps that run op by op,
/// which those with a Share never do.
class StepExchange : public Exchange {
 public:
  virtual void before_program(const ProgramInfo& program) = 0;
};

/// What a process is to compute of a step.
struct Work {
  /// Null: every row. Its `own_rows_only` is worked out for each program.
  const Share* share = nullptr;
  StepExchange* exchange = nullptr;
  /// Reads only the share's rows of the batch's tensors, which then need not have been loaded, and
  /// gets others through the exchange. All the processes of a step must agree on it.
  bool reads_own_rows_only = false;
  /// Lets GPUs end the program with the trainer's update. See Computed::is_updated.
  bool may_update = false;
};

/// The lists are by parameter, and valid until the next computation. A gradient without values is
/// that of a parameter that is frozen, or was not reached.
struct Computed {
  Tensor loss;
  std::span<const GradientView> gradients;  // From the CPU.
  std::span<const Gradient> tensors;        // From GPUs, unless `is_updated`.
  int threads = 1;
  bool is_updated = false;  // The update has been queued.
};

/// How a step's gradients join those that have been accumulated.
struct Portion {
  double divisor = 1;  // They are divided by this, and added.
  bool is_due = true;  // The update then follows, from the sum times `scale`.
  double scale = 1;
};

/// A Trainer, as its Team sees it.
class Learner {
 public:
  [[nodiscard]] virtual const std::vector<Tensor>& parameters() const = 0;
  /// Parameters and buffers by name. These are the model's own tensors.
  [[nodiscard]] virtual const StateDict& model_state() const = 0;
  [[nodiscard]] virtual OptimizerState& optimizer_state() const = 0;
  [[nodiscard]] virtual std::int64_t accumulate_steps() const = 0;
  /// By parameter: the gradients since the last update, as the trainer saves and loads them.
  [[nodiscard]] virtual std::vector<Gradient>& accumulated() = 0;
  /// Of the step in progress.
  [[nodiscard]] virtual Portion portion(const Batch& batch) const = 0;
  [[nodiscard]] virtual std::uint64_t key() const = 0;
  [[nodiscard]] virtual bool on_gpu() const = 0;
  [[nodiscard]] virtual std::int64_t steps() const = 0;
  /// For a job that has moved on without this process. The number keys a step's random draws.
  virtual void set_steps(std::int64_t steps) = 0;

  /// Calls the loss and computes its gradients. A step may do so again, from the same buffers and
  /// random numbers, if the first try came to nothing.
  virtual Computed compute(const Batch& batch, const Work& work) = 0;
  /// Throws the Error of a step whose loss is not finite.
  virtual void check_finite(const Tensor& loss, const Batch& batch) const = 0;
  /// Throws that of one whose gradients are not, naming a parameter if `computed` shows one.
  [[noreturn]] virtual void refuse_gradients(const Computed& computed) const = 0;
  /// Accumulates or applies gradients with the trainer's own optimizer. Throws Error, changing
  /// nothing, unless they and the loss are finite.
  virtual void update(const Computed& computed, const Batch& batch) = 0;
  /// A copy of a parameter's gradient, with its addends summed.
  [[nodiscard]] virtual Gradient gradient_of(const Computed& computed, std::size_t index) const = 0;
  /// Waits for GPUs, and throws the error of a step that they held back.
  virtual void wait() const = 0;
  /// What its steps but the first have taken so far, with their input and without planning.
  [[nodiscard]] virtual double seconds_in_steps() const = 0;
  virtual void note(std::string_view sentence) = 0;

 protected:
  ~Learner() = default;
};

/// What a Team adds to its trainer's report.
struct TeamReport {
  ClusterReport cluster;
  double communication_seconds = 0;  // Inside Team::step, and not hidden behind computing.
  /// Of all processes. If there are none, the report has those of this one.
  std::int64_t replicas = 0;
  std::vector<std::int64_t> rows_per_replica;
  /// By worker: by how much its step lags behind the fastest. Empty if that is not known.
  std::vector<double> seconds_late;
};

/// One trainer's part in a job. Making it contacts nobody and reads no weight.
class Team {
 public:
  virtual ~Team() = default;

  /// Takes a step and returns its loss. The trainer then counts it; if it throws, the trainer
  /// undoes what the loss changed.
  virtual Tensor step(const Batch& batch) = 0;
  /// The whole batch's gradients, by parameter, with no update.
  virtual std::vector<Gradient> gradients(const Batch& batch) = 0;

  /// Whether the optimizer's state and the accumulated gradients lie elsewhere, until `load`.
  [[nodiscard]] virtual bool keeps_state() const { return false; }
  /// Called before the trainer reads its own weights outside a step, or, with `and_optimizer`, the
  /// optimizer's state too. Without that, many threads may call it at once.
  virtual void refresh(bool /*and_optimizer*/) {}
  /// Called before the trainer copies its whole state, which stands still while the result lives.
  [[nodiscard]] virtual std::shared_ptr<void> hold() { return nullptr; }
  /// Adds to a trainer's state, under names that start with `team_prefix`. One process may call it
  /// without the others. "strategy.KIND.N.WHAT" is for parameter N, and the trainer stores it under
  /// that parameter's name.
  virtual void save(StateDict& /*state*/) {}
  /// Throws Error unless `load` would take `state`. It has to pass over what other strategies
  /// saved.
  virtual void check_fits(const StateDict& /*state*/) const {}
  /// Called once the trainer has taken its own entries of `state`.
  virtual void load(const StateDict& /*state*/) {}

  [[nodiscard]] virtual TeamReport report() const = 0;

  /// The last call, and the last use of the Learner. The Team itself outlives the trainer's GPU
  /// engine, which may still ask its Exchange about the peers.
  virtual void close() noexcept {}
};

inline constexpr std::string_view team_prefix = "strategy.";

}  // namespace tensorlite::detail
