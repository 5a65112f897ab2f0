#pragma once

#include <tensorlite/train/loss_log.h>

#include <string>
#include <vector>

#include "tables/estimator/run_state.h"
#include "tables/estimator/stage.h"

namespace tensorlite::detail {

/// Takes a run's stages through `fit`, one after the other, and keeps what is of the whole run: its
/// steps, losses, reports and checkpoints.
class StageRunner {
 public:
  /// It goes on from `state`, and refers to `options`. The workers of a job must share `facts`.
  StageRunner(const TrainOptions& options, RunCheckpoint checkpoint, std::string facts,
              RunState state);

  /// Trains what is left of the next stage, which is `share` of the run. False if it was stopped.
  [[nodiscard]] bool train(Stage& stage, double share);
  /// Of the stage that was trained last, which must still be there. `is_saved` is as in RunState.
  void save_checkpoint(bool is_saved = false);
  /// For a stage that is done, whose model must not be lost for want of a checkpoint. It gives the
  /// error, if there is one.
  std::string try_checkpoint(bool is_saved = false);

  /// All but what the rows and the model show.
  [[nodiscard]] TrainResult result(double seconds) const;

 private:
  [[nodiscard]] std::string prefix() const { return std::to_string(index_) + '.'; }
  void restore();
  void fit_stage();
  [[nodiscard]] bool after_step(const Tensor& loss);
  void read_loss();

  const TrainOptions& options_;
  RunCheckpoint checkpoint_;
  std::string facts_;
  RunState state_;
  Stage* stage_ = nullptr;
  std::int64_t index_ = -1;
  double share_before_ = 0;
  double share_ = 0;
  bool is_stopped_ = false;
  bool is_first_step_ = true;  // Of a call of `fit`.
  bool is_on_gpus_ = false;
  bool is_stepping_ = false;  // An error now is a step's.
  std::int64_t chosen_gpus_ = 0;
  std::int64_t saved_step_ = -1;
  std::int64_t examples_ = 0;
  Tensor unread_loss_;
  double unread_networks_ = 1;  // Whose sum it is.
  LossLog losses_;
  std::vector<TrainerReport> reports_;
};

}  // namespace tensorlite::detail
