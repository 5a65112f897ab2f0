#include "tables/estimator/stage_runner.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/train/fit.h>

#include <algorithm>
#include <utility>

#include "core/fail.h"

namespace tensorlite::detail {
namespace {

constexpr const char* choice_name = "auto.gpus";
constexpr const char* data_name = "data";

}  // namespace

StageRunner::StageRunner(const TrainOptions& options, RunCheckpoint checkpoint, std::string facts,
                         RunState state)
    : options_(options),
      checkpoint_(std::move(checkpoint)),
      facts_(std::move(facts)),
      state_(std::move(state)) {
  if (const auto choice = state_.trainer.extract(choice_name)) {
    chosen_gpus_ = choice.mapped().item<std::int64_t>();
  }
  if (!options.tensorboard.empty() && options.strategy.is_chief()) {
    losses_.write_to(options.tensorboard, state_.steps + 1, options.on_warning);
  }
}

bool StageRunner::train(Stage& stage, double share) {
  stage_ = &stage;
  ++index_;
  share_before_ += std::exchange(share_, share);
  const bool has_begun = state_.steps > 0 && index_ <= state_.stage;
  if (has_begun) {
    restore();
  } else if (index_ > 0) {
    state_.stage = index_;
    state_.stages[prefix() + data_name] =
        full({}, static_cast<std::int64_t>(hash_of_values(stage.set()) >> 1U), int64);
  }
  if (!stage.is_done() && (!has_begun || stage.has_trainer())) {
    fit_stage();
  }
  if (stage.has_trainer()) {
    reports_.push_back(stage.trainer().report());
  }
  if (!stage.recipe().has_fixed_length()) {
    StateDict kept = stage.state(prefix());
    kept.merge(state_.stages);
    state_.stages = std::move(kept);
  }
  return !is_stopped_;
}

void StageRunner::restore() {
  const std::string source = checkpoint_.path();
  if (index_ > 0 &&
      stored_tensor(state_.stages, prefix() + data_name, {}, int64, source).item<std::int64_t>() !=
          static_cast<std::int64_t>(hash_of_values(stage_->set()) >> 1U)) {
    fail(
        "{}: cannot resume: the test rows are not those of the checkpoint. Repeat the first run's "
        "data "
        "and settings, or start afresh with --overwrite.",
        source);
  }
  stage_->restore(state_.stages, prefix(), source);
  if (index_ == state_.stage && !state_.trainer.empty()) {
    if (chosen_gpus_ > 0) {
      stage_->trainer().keep_hardware(chosen_gpus_);
    }
    stage_->trainer().load_state_dict(std::exchange(state_.trainer, {}));
  }
}

void StageRunner::fit_stage() {
  if (!stage_->has_trainer() && chosen_gpus_ > 0) {
    stage_->trainer().keep_hardware(chosen_gpus_);
  }
  Trainer& trainer = stage_->trainer();
  const std::int64_t earlier_steps = state_.steps - trainer.steps();
  const FitOptions options{
      .steps = stage_->recipe().steps() - trainer.steps(),
      .choose_hardware = state_.steps == 0,
      .after_step = [this](const StepResult& step) { return after_step(step.loss); },
      .identity = facts_,
      .input_kind = InputKind::table};
  try {
    is_stepping_ = is_first_step_ = true;
    fit(trainer, batches_of(stage_->set(), stage_->recipe()), options);
    read_loss();
  } catch (const Error& error) {
    if (!is_stepping_) {
      throw;
    }
    // A GPU's error comes late, and has then taken the trainer back to before the step that failed.
    fail("train: the run failed at step {}, and any saved model is as it was. {}",
         earlier_steps + trainer.steps() + 1, std::string_view(error.what()));
  }
  losses_.flush();
  chosen_gpus_ = std::max(chosen_gpus_, trainer.report().chosen_gpus());
  is_stopped_ = Peers::of(options_.strategy).any("ending a fit", is_stopped_ || !stage_->is_done());
}

bool StageRunner::after_step(const Tensor& loss) {
  constexpr std::int64_t gpu_read_interval = 256;
  const Recipe& recipe = stage_->recipe();
  const std::int64_t rows = stage_->set().rows();
  const std::int64_t per_epoch = (rows + recipe.batch_size() - 1) / recipe.batch_size();
  const bool is_short = recipe.has_fixed_length() && stage_->steps() % per_epoch == 0;
  examples_ += is_short ? rows - (per_epoch - 1) * recipe.batch_size() : recipe.batch_size();
  ++state_.steps;
  unread_loss_ = loss;
  unread_networks_ = static_cast<double>(stage_->pack().in_training());
  const bool saves = options_.checkpoint_every > 0 && state_.steps % options_.checkpoint_every == 0;
  if (std::exchange(is_first_step_, false)) {
    is_on_gpus_ = stage_->trainer().report().is_on_gpus();
  }
  // Reading the loss waits for a GPU, so there it is done seldom.
  if (!is_on_gpus_ || stage_->steps() % gpu_read_interval == 1 || saves || stage_->ends_round() ||
      losses_.wants_loss()) {
    read_loss();
  }
  is_stepping_ = false;
  if (stage_->ends_round()) {
    if (const std::optional<double> score = stage_->end_round()) {
      losses_.add_validation({state_.steps, index_, *score});
    }
  }
  if (saves) {
    save_checkpoint();
  }
  const double done = static_cast<double>(stage_->steps()) / static_cast<double>(recipe.steps());
  is_stopped_ =
      options_.on_progress && !options_.on_progress({.step = state_.steps,
                                                     .fraction = share_before_ + share_ * done,
                                                     .loss = state_.loss,
                                                     .validation_loss = stage_->best_score()});
  is_stepping_ = true;
  return !is_stopped_ && !stage_->is_done();
}

void StageRunner::read_loss() {
  state_.loss = unread_loss_.item() / unread_networks_;
  losses_.add_training({state_.steps, index_, state_.loss}, examples_);
}

void StageRunner::save_checkpoint(bool is_saved) {
  if ((saved_step_ == state_.steps && !is_saved) || !options_.strategy.is_chief() ||
      index_ < state_.stage) {
    return;
  }
  RunState whole = state_;
  whole.is_saved = is_saved;
  whole.stages = stage_->state(prefix());
  whole.stages.insert(state_.stages.begin(), state_.stages.end());
  if (stage_->has_trainer() && (stage_->recipe().has_fixed_length() || !stage_->is_done())) {
    whole.trainer = stage_->trainer().state_dict();
  }
  if (const std::int64_t gpus = std::max(
          chosen_gpus_, stage_->has_trainer() ? stage_->trainer().report().chosen_gpus() : 0);
      gpus > 0) {
    whole.trainer[choice_name] = full({}, gpus, int64);
  }
  checkpoint_.save(whole);
  saved_step_ = state_.steps;
}

std::string StageRunner::try_checkpoint(bool is_saved) {
  try {
    save_checkpoint(is_saved);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

TrainResult StageRunner::result(double seconds) const {
  const TrainerReport report = combined(reports_, seconds);
  TrainResult result{report};
  result.steps = state_.steps;
  result.seconds = seconds;
  result.examples_per_s = static_cast<double>(examples_) / seconds;
  result.loss = state_.loss;
  result.stopped = is_stopped_;
  result.strategy = reports_.empty() ? options_.strategy.name() : report.strategy;
  result.replicas = report.replicas;
  result.rows_per_replica = report.rows_per_replica;
  result.rows_per_replica.resize(report.replicas);
  result.notes = report.notes;
  result.cluster = report.cluster;
  result.training_losses = losses_.training();
  result.validation_losses = losses_.validation();
  if (examples_ == 0) {
    result.notes.emplace_back("The checkpoint was of a finished run, so no step was taken.");
  }
  return result;
}

}  // namespace tensorlite::detail
