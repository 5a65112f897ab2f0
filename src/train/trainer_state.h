#pragma once

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/train/trainer.h>

#include <atomic>

#include "core/journal.h"
#include "core/thread_state.h"
#include "train/accumulator.h"
#include "train/inference.h"
#include "train/step_runner.h"
#include "train/trained_model.h"

namespace tensorlite::detail {

/// All that a Trainer is.
class TrainerState final : private Learner {
 public:
  TrainerState(std::unique_ptr<Objective> objective, const TrainerOptions& options);
  TrainerState(const TrainerState&) = delete;
  TrainerState& operator=(const TrainerState&) = delete;
  ~TrainerState();

  // In trainer_steps.cpp.
  StepResult step(const Batch& batch);
  std::vector<Tensor> gradients(const Batch& batch);
  void apply_accumulated();

  // In trainer.cpp.
  [[nodiscard]] Tensor evaluate(const Batch& batch) const;
  [[nodiscard]] Tensor predict(const Batch& inputs) const;
  [[nodiscard]] TrainerReport report() const;
  [[nodiscard]] Timings timings() const;

  // In trainer_saving.cpp.
  [[nodiscard]] StateDict averaged_weights() const;
  [[nodiscard]] StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

  [[nodiscard]] std::int64_t steps() const override { return steps_; }
  [[nodiscard]] const Optimizer& optimizer() const { return optimizer_; }
  [[nodiscard]] const Strategy& strategy() const { return strategy_; }

 private:
  friend struct TrainerAccess;

  /// Has the thread's ops run on the trainer's hardware.
  class OnHardware {
   public:
    explicit OnHardware(const TrainerState& trainer)
        : threads_(trainer.strategy_.threads()), gpu_(this_thread.gpu, trainer.runner_.device()) {}

   private:
    ThreadLimit threads_;
    Override<Device> gpu_;
  };

  [[nodiscard]] const std::vector<Tensor>& parameters() const override {
    return model_.parameters();
  }
  [[nodiscard]] const StateDict& model_state() const override { return model_.state(); }
  [[nodiscard]] OptimizerState& optimizer_state() const override {
    return OptimizerState::of(optimizer_);
  }
  [[nodiscard]] std::int64_t accumulate_steps() const override { return accumulator_.length(); }
  [[nodiscard]] std::vector<Gradient>& accumulated() override { return accumulator_.sums(); }
  [[nodiscard]] Portion portion(const Batch& batch) const override {
    return accumulator_.portion(batch.rows());
  }
  [[nodiscard]] std::uint64_t key() const override { return key_; }
  [[nodiscard]] bool on_gpu() const override { return is_gpu(runner_.device()); }
  void set_steps(std::int64_t steps) override { steps_ = steps; }
  void wait() const override { runner_.engine().wait(); }
  [[nodiscard]] double seconds_in_steps() const override { return meter_.seconds_in_steps(); }
  void note(std::string_view sentence) override { add_note(report_, sentence); }
  Computed compute(const Batch& batch, const Work& work) override;
  [[nodiscard]] Gradient gradient_of(const Computed& outcome, std::size_t index) const override;
  void check_finite(const Tensor& loss, const Batch& batch) const override;
  [[noreturn]] void refuse_gradients(const Computed& outcome) const override;
  void update(const Computed& outcome, const Batch& batch) override;

  /// Runs `work`, which may call the loss, so that all that it changes is undone if it throws.
  template <class Function>
  auto wholly(bool is_step, const Function& work);
  [[nodiscard]] Tensor step_alone(const Batch& batch);
  [[nodiscard]] std::vector<Gradient> gradients_alone(const Batch& batch);
  void inspect(const StepRunner::Reach& reach);
  /// The GPUs have held back the steps from `step` on.
  void take_back(std::int64_t step);

  [[nodiscard]] Tensor in_evaluation_mode(const Batch& batch,
                                          const std::function<Tensor()>& call) const;
  void settle_on_hardware();
  /// The time between this step and the next is not spent on input.
  void pause() const { was_paused_.store(true, std::memory_order_relaxed); }
  void refresh(bool and_optimizer) const;

  TrainedModel model_;
  Strategy strategy_;
  Optimizer optimizer_;
  Accumulator accumulator_;
  TrainerReport report_;
  Journal journal_;
  std::unique_ptr<Team> team_;  // Null in a process that works alone.
  StepRunner runner_;
  mutable Inference inference_;
  std::uint64_t key_;
  std::int64_t steps_ = 0;
  std::int64_t probes_ = 0;  // Calls of `gradients` since the last step.
  Meter meter_;
  Journal* keeper_ = nullptr;  // Is handed what each step has saved.
  mutable std::atomic<bool> was_paused_ = false;
  mutable std::atomic<bool> takes_gradients_ = false;  // The loss or the model has been seen to.

  // Of the call of `step` or `gradients` in progress.
  bool is_step_ = true;
  bool has_computed_ = false;
  MemberList members_;
};

/// Throws Error if a tensor of `batch` is undefined.
void check_batch(const Batch& batch);

}  // namespace tensorlite::detail
