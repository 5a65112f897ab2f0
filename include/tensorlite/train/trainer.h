#pragma once

#include <tensorlite/core/tensor.h>
#include <tensorlite/data/batch.h>
#include <tensorlite/nn/module.h>
#include <tensorlite/optim/optimizer.h>
#include <tensorlite/strategy/strategy.h>
#include <tensorlite/train/objective.h>
#include <tensorlite/train/step_report.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace tensorlite {

namespace detail {
class TrainerState;
struct Timings;
}  // namespace detail

struct TrainerOptions {
  optim::Algorithm optimizer = optim::Adam{};
  Strategy strategy{};
  /// These five are as in OptimizerOptions.
  optim::Schedule schedule{};
  std::optional<double> clip_norm{};
  std::optional<double> clip_value{};
  std::vector<optim::ParameterGroup> groups{};
  std::optional<double> average_decay{};
  /// Updates once in this many steps, from the mean of their gradients weighted by their batches'
  /// rows. For a loss that is a mean over the rows, that is the gradient of one large batch.
  std::int64_t accumulate_steps = 1;
  /// Keys the random numbers drawn inside steps. Default: drawn from the thread's generator.
  std::optional<std::int64_t> seed{};
  /// `false` leaves out of `state_dict`, and so of checkpoints, the frozen parameters that it has
  /// never updated. Their hashes stay, and loading is refused unless the model has the same values.
  bool saves_frozen = true;
  /// Has StepResult::gradient_norm on GPUs too, for which each step waits for them.
  bool gradient_norm_on_gpus = false;
};

/// What a loop knows of one step.
struct StepOptions {
  /// Updates from what `accumulate_steps` has held back, with this step, however little that is.
  bool ends_window = false;
  /// For the report: how long the loop waited for this batch, and what made it. Default: all the
  /// time since the last step.
  std::optional<double> input_seconds{};
  InputKind input_kind = InputKind::own_loop;
};

struct StepResult {
  Tensor loss{};          ///< Before the update, and cut from the tape.
  std::int64_t step = 0;  ///< The steps taken, this one included.
  /// The Euclidean norm of all the update's gradients, before clipping. None for a step that only
  /// accumulates, or that other workers of a parameter server have taken.
  std::optional<double> gradient_norm{};
};

/// How a Trainer has run its steps.
struct TrainerReport : StepReport {
  /// What the last step ran as: a name that `make_strategy` takes, but never "auto".
  std::string strategy{};
  std::int64_t replicas = 1;  ///< In the last step.
  std::int64_t threads = 1;   ///< The most that the last step could use at once.
  /// The rows that each replica has computed, over all steps.
  std::vector<std::int64_t> rows_per_replica{};
  std::int64_t programs_built = 0;
  std::int64_t replayed_steps = 0;  ///< Those that built no program.
  std::int64_t eager_steps = 0;     ///< Those that ran op by op, as TENSORLITE_EAGER asks.
  /// Time inside `step`: running the loss and the kernels; summing the replicas' gradients;
  /// and building programs.
  double compute_seconds = 0;
  double communication_seconds = 0;
  double planning_seconds = 0;
  /// What kept steps from running at full speed, in plain sentences.
  std::vector<std::string> notes{};
  std::optional<ClusterReport> cluster{};  ///< Under a cluster strategy.
  std::shared_ptr<const detail::Timings>
      timings{};  ///< What the shares and the advice follow from.

  [[nodiscard]] bool is_on_gpus() const {
    return !devices.empty() && devices[0].kind() == Device::Kind::cuda;
  }
  /// How many GPUs "auto" has chosen, for `keep_hardware` in a later run. 0 if it has chosen none.
  [[nodiscard]] std::int64_t chosen_gpus() const;
};

/// One report for trainers that ran one after the other in a run of `seconds`. The time that their
/// steps do not account for counts as `other`, and `replicas` is the most that any of them had.
[[nodiscard]] TrainerReport combined(const std::vector<TrainerReport>& reports, double seconds);

/// Trains a module. Each step records the loss's ops and replays a fused program for them, so the
/// loss may branch, read host variables and call `item()`, and still means what it does eagerly.
///
/// One thread at a time may use a trainer, except that many may call `evaluate` and `predict`.
class Trainer {
 public:
  /// `loss(model, batch)` returns one floating-point element; it is called once a step, on the
  /// calling thread, with the whole batch.
  ///
  /// It is given the caller's own `model`, so later changes to that are seen, except that one to
  /// which tensors it lists is refused. A temporary is taken over. If `model` is destroyed first,
  /// between two calls, the trainer goes on with a copy of it as it was at the last step.
  template <class Model, class Loss>
  Trainer(Model&& model, Loss loss, const TrainerOptions& options = {})  // NOLINT(*-value-param)
      : Trainer(std::unique_ptr<detail::Objective>(
                    std::make_unique<detail::ObjectiveOf<std::remove_cvref_t<Model>, Loss>>(
                        std::forward<Model>(model), std::move(loss))),
                options) {}
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) & noexcept;
  ~Trainer();

  /// Forward, backward and update. The model is in training mode, but for parts that have had
  /// `eval()` of their own. If the loss throws, or it or a gradient is not finite, the error
  /// reaches the caller and every tensor, module and optimizer is as it was.
  ///
  /// On a GPU it returns before the work is done. A step that is not finite then holds back itself
  /// and all later ones; the error, which names it, comes when a result is read or at a later step.
  StepResult step(const Batch& batch, const StepOptions& options = {});
  /// Updates now from the gradients that `accumulate_steps` has held back, if there are any. `fit`
  /// does so when it ends. In a job, all workers call it.
  void apply_accumulated();
  /// Under "auto" with no device named, times steps on `batch` on the CPU, one GPU and all GPUs,
  /// and goes on with the fastest. It starts no GPU that `steps` more steps could not repay. It
  /// changes no weight and no state, but calls the loss. `report().choice` tells what it found.
  void choose_hardware(const Batch& batch, std::int64_t steps);
  /// Under "auto" with no device named, goes on with as many GPUs as an earlier run chose, or with
  /// those that are left of them.
  void keep_hardware(std::int64_t gpus);
  /// Whether any worker of the job says so, such as that it is time to stop. They all call it,
  /// between the same steps. With parameter servers, workers come and go, and each decides alone.
  [[nodiscard]] bool any_worker(bool says_so);
  /// A step without its update: running statistics move, and each
  /// call draws other random numbers. The gradients are in the order of the model's `parameters()`,
  /// and undefined for one that is frozen or not reached.
  [[nodiscard]] std::vector<Tensor> gradients(const Batch& batch);
  /// The loss, and the output of the model's `forward` for one input or several, with the model in
  /// evaluation mode. Like a step, each replays a fused program. Random numbers come from the
  /// calling thread's generator, as in a direct call.
  [[nodiscard]] Tensor evaluate(const Batch& batch) const;
  [[nodiscard]] Tensor predict(const Batch& inputs) const;
  [[nodiscard]] Tensor predict(const Tensor& input) const { return predict(Batch{input}); }
  template <std::convertible_to<Tensor>... Rest>
  [[nodiscard]] Tensor predict(const Tensor& first, const Tensor& second,
                               const Rest&... rest) const {
    return predict(Batch{first, second, rest...});
  }

  [[nodiscard]] std::int64_t steps() const;
  [[nodiscard]] const Optimizer& optimizer() const;
  [[nodiscard]] const Strategy& strategy() const;
  [[nodiscard]] TrainerReport report() const;

  /// A copy of the model's state with each parameter's moving average in its place, for the
  /// `load_state_dict` of a clone. Throws Error without `average_decay`.
  [[nodiscard]] StateDict averaged_weights() const;
  /// A copy of all that later steps depend on, the same under every strategy: the model under
  /// "model.", the optimizer under "optimizer.", and the step and random key under "trainer.".
  [[nodiscard]] StateDict state_dict() const;
  /// Throws Error, naming the difference and changing nothing, unless `state` fits.
  void load_state_dict(const StateDict& state);

 private:
  Trainer(std::unique_ptr<detail::Objective> objective, const TrainerOptions& options);

  std::unique_ptr<detail::TrainerState> state_;
};

}  // namespace tensorlite
