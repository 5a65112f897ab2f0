#pragma once

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/train/trainer.h>

#include <atomic>
#include <mutex>

#include "core/thread_state.h"
#include "train/inference.h"
#include "train/step_runner.h"

namespace tensorlite::detail {

/// All that a Trainer is.
class TrainerState {
 public:
  TrainerState(std::unique_ptr<Objective> objective, const TrainerOptions& options);
  TrainerState(const TrainerState&) = delete;
  TrainerState& operator=(const TrainerState&) = delete;
  ~TrainerState();

  // In trainer_steps.cpp.
  StepResult step(const Batch& batch, const StepOptions& options);
  std::vector<Tensor> gradients(const Batch& batch);
  void apply_accumulated();
  [[nodiscard]] bool any_worker(bool says_so);

  // In trainer_inference.cpp.
  [[nodiscard]] Tensor evaluate(const Batch& batch);
  [[nodiscard]] Tensor predict(const Batch& inputs);

  // In trainer_saving.cpp.
  [[nodiscard]] StateDict averaged_weights();
  [[nodiscard]] StateDict state_dict();
  void load_state_dict(const StateDict& state);

  // In trainer_hardware.cpp.
  void choose_hardware(const Batch& batch, std::int64_t steps);
  void keep_hardware(std::int64_t gpus);

  [[nodiscard]] std::int64_t steps() const { return training_.steps; }
  [[nodiscard]] const Optimizer& optimizer() const { return optimizer_; }
  [[nodiscard]] const Strategy& strategy() const { return strategy_; }
  [[nodiscard]] TrainerReport report() const {
    return meter_.report(runner_.hardware(), training_, *team_);
  }

 private:
  class Trials;

  /// Has the thread's ops run on the trainer's hardware.
  class OnHardware {
   public:
    explicit OnHardware(const TrainerState& trainer)
        : threads_(trainer.strategy_.threads()), gpu_(this_thread.gpu, trainer.training_.device) {}

   private:
    ThreadLimit threads_;
    Override<Device> gpu_;
  };

  /// Computes what the team asks for. All that the loss has changed is undone if it throws.
  void carry_out(Errand& errand);
  [[nodiscard]] Computed compute(const Task& task, bool is_step);
  /// Checks the model, and brings its weights up to date. Many threads may call it at once.
  [[nodiscard]] Errand settle(Errand::Purpose purpose, MemberList& members);
  /// The time between this step and the next is not spent on input.
  void pause() { was_paused_.store(true, std::memory_order_relaxed); }

  [[nodiscard]] Tensor in_evaluation_mode(const Batch& batch, bool may_run_eagerly,
                                          const std::function<Tensor()>& call);
  /// Whether the model's `member` is a frozen parameter that no update has reached.
  [[nodiscard]] bool is_untouched(const Tensor& member) const;
  [[nodiscard]] bool may_choose() const;
  /// Neither `strategy` nor the last may be a cluster's.
  void use(const Strategy& strategy);

  TrainedModel model_;
  Strategy strategy_;
  Optimizer optimizer_;
  Training training_;
  Journal journal_;
  std::unique_ptr<Team> team_;
  StepRunner runner_;
  Inference inference_;
  Inference updates_;  // The programs of an optimizer that is written in ops.
  Meter meter_;
  bool saves_frozen_;
  std::int64_t probes_ = 0;    // Calls of `gradients` since the last step.
  Journal* keeper_ = nullptr;  // Is handed what each step has saved.
  int exceptions_ = std::uncaught_exceptions();
  std::mutex settling_;
  std::atomic<bool> was_paused_ = false;
  std::atomic<bool> takes_gradients_ = false;  // The loss or the model has been seen to.

  // Of the errand in progress.
  bool has_computed_ = false;
  StepFacts facts_;
  MemberList members_;
};

/// Throws Error if a tensor of `batch` is undefined.
void check_batch(const Batch& batch);

}  // namespace tensorlite::detail
