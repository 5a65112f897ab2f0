#include <tensorlite/core/creation.h>
#include <tensorlite/io/checkpoint.h>
#include <tensorlite/strategy/peers.h>
#include <tensorlite/train/fit.h>
#include <tensorlite/train/loss_log.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "core/clock.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "data/dataset_pipeline.h"
#include "optim/optimizer_state.h"
#include "strategy/facts.h"
#include "strategy/strategy_impl.h"
#include "train/held_checkpoint.h"

namespace tensorlite {

namespace {

namespace fs = std::filesystem;
using detail::Clock;
using detail::fail;
using detail::seconds_since;

// A run's checkpoint is the trainer's state and these, with the data's position as its payload.
constexpr const char* steps_name = detail::fit_steps_name;
constexpr const char* loss_name = "fit.loss";
constexpr const char* choice_name = "auto.gpus";

void require_at_least(const char* option, std::int64_t value, std::int64_t least) {
  if (value < least) {
    fail("fit: `{}` is {}. Give {} or more.", option, value, least);
  }
}

void check(const FitOptions& options) {
  if (options.steps && options.epochs) {
    fail("fit: both `steps` and `epochs` are set. Give one of them.");
  }
  require_at_least("steps", options.steps.value_or(0), 0);
  require_at_least("epochs", options.epochs.value_or(0), 0);
  require_at_least("progress_every", options.progress_every, 1);
  require_at_least("checkpoint_every", options.checkpoint_every, 0);
  if (options.checkpoint.empty() && (options.resume || options.checkpoint_every > 0)) {
    fail("fit: `{}` is set without `checkpoint`. Name the file.",
         options.resume ? "resume" : "checkpoint_every");
  }
}

std::int64_t total_steps(const FitOptions& options, std::int64_t batches_per_epoch) {
  if (batches_per_epoch == 0) {
    fail("fit: the dataset has no batches. Give it more rows, or turn `drop_last` off.");
  }
  const std::int64_t most_epochs = std::numeric_limits<std::int64_t>::max() / batches_per_epoch;
  return options.steps.value_or(std::min(options.epochs.value_or(1), most_epochs) *
                                batches_per_epoch);
}

/// What the workers of a job must share, as Peers::require_same takes it.
std::string facts_of(const Dataset& data, std::int64_t steps) {
  std::uint64_t hash = 0;
  for (const Tensor& tensor : detail::Pipeline::of(data).tensors) {
    hash = detail::hash_of(tensor, hash);
  }
  return detail::text(
      "the dataset\t{}\nthe fingerprint of the data\t{:016x}\nthe number of steps\t{}\n",
      detail::Pipeline::of(data).describe(), hash, steps);
}

/// Lets the chief of workers that have yet to meet refuse this one alone, if it differs.
void introduce(const Trainer& trainer, const Dataset& data, const FitOptions& options) {
  const Strategy& strategy = trainer.strategy();
  if (strategy.name() != "multi-worker" || strategy.worker_count() == 1 || trainer.steps() > 0 ||
      data.batches_per_epoch() == 0) {
    return;
  }
  if (!options.identity.empty()) {
    introduce_run(strategy, options.identity);
    return;
  }
  std::string shapes;
  std::string values;
  for (const auto& entry : trainer.state_dict()) {
    shapes += detail::text("'{}'\t{}\n", entry.first, entry.second);
    values += detail::text("the fingerprint of '{}'\t{:016x}\n", entry.first,
                           detail::hash_of(entry.second, 0));
  }
  introduce_run(strategy,
                facts_of(data, total_steps(options, data.batches_per_epoch())) + shapes +
                    detail::text("the learning rate\t{}\n", trainer.optimizer().learning_rate()) +
                    values);
}

/// Adds the file's name to what `load` throws.
template <class Load>
void load_from(const fs::path& path, const Load& load) {
  try {
    load();
  } catch (const Error& error) {
    fail("{}: the checkpoint does not fit. {}", path.string(), error.what());
  }
}

void load_trainer(Trainer& trainer, StateDict state) {
  state.erase(steps_name);
  state.erase(detail::fit_total_name);
  state.erase(loss_name);
  state.erase(choice_name);
  trainer.load_state_dict(state);
}

class Run {
 public:
  Run(Trainer& trainer, const Dataset& data, const FitOptions& options)
      : trainer_(trainer),
        peers_(Peers::of(trainer.strategy())),
        data_(data),
        options_(options),
        batches_per_epoch_(data.batches_per_epoch()),
        progress_{.total_steps = total_steps(options, batches_per_epoch_)},
        stream_(data.stream({.skip = trainer.steps()})),
        saves_(!options.checkpoint.empty() && trainer.strategy().is_chief()) {}

  FitProgress finish() {
    if (saves_) {
      held_.emplace(options_, trainer_, progress_.total_steps);
    }
    if (peers_.count() > 1 || trainer_.strategy().name() == "parameter-server") {
      compare_with_peers();
    }
    if (const std::optional<Checkpoint> checkpoint =
            peers_.from_chief("starting to fit", [this] { return checkpoint_to_resume(); })) {
      resume(*checkpoint);
    }
    if (!options_.tensorboard.empty() && trainer_.strategy().is_chief()) {
      losses_.emplace().write_to(options_.tensorboard, trainer_.steps() + 1);
    }
    for (bool goes_on = progress_.steps < progress_.total_steps; goes_on;) {
      step();
      goes_on = !options_.after_step || options_.after_step({loss_, trainer_.steps()});
      goes_on = goes_on && progress_.steps < progress_.total_steps;
      if (options_.progress && (!goes_on || is_due(options_.progress_every))) {
        goes_on = options_.progress(progress()) && goes_on;
      }
      if (progress_.steps < progress_.total_steps && is_due(vote_every_)) {
        goes_on = !trainer_.any_worker(!goes_on);
      }
      goes_on = goes_on && !detail::StrategyImpl::of(trainer_.strategy()).chief_has_stopped();
      const bool is_milestone = !goes_on || is_due(options_.checkpoint_every);
      if (saves_ && is_milestone) {
        save();
      }
      if (losses_ && is_milestone) {
        log_loss();
        losses_->flush();
      }
    }
    // A run that was stopped has saved its open window by now, so that it resumes as if unbroken.
    if (!detail::StrategyImpl::of(trainer_.strategy()).chief_has_stopped()) {
      trainer_.apply_accumulated();
    }
    peers_.wait_for_all("ending fit");
    require_trained();
    return progress();
  }

 private:
  /// A step may skip its batch by returning a constant, but a run that skips all has a fault. With
  /// parameter servers, or after a return, one worker does not know what the others have done.
  void require_trained() const {
    const detail::OptimizerState& optimizer = detail::OptimizerState::of(trainer_.optimizer());
    if (progress_.steps > 0 && progress_.steps == progress_.total_steps &&
        !optimizer.has_updated_any() && trainer_.strategy().name() != "parameter-server" &&
        (peers_.index() == 0 || !peers_.may_change()) &&
        std::ranges::any_of(optimizer.parameters(), &Tensor::requires_grad)) {
      fail(
          "fit: in none of {} steps did the loss's gradient reach a parameter, so nothing was "
          "trained. Look for an item(), detach() or no_grad() between the model and the loss.",
          progress_.steps);
    }
  }

  void compare_with_peers() {
    const std::string facts =
        options_.identity.empty() ? facts_of(data_, progress_.total_steps) : options_.identity;
    peers_.require_same("comparing datasets", facts);
    introduce_run(trainer_.strategy(), facts);
    const std::int64_t every = options_.after_step ? 1
                               : options_.progress ? options_.progress_every
                                                   : 0;
    for (const std::string& each : peers_.gather("comparing datasets", std::to_string(every))) {
      vote_every_ =
          std::gcd<std::int64_t, std::int64_t>(vote_every_, each.empty() ? 0 : std::stoll(each));
    }
  }

  [[nodiscard]] std::optional<Checkpoint> checkpoint_to_resume() const {
    const bool resumes = (options_.resume && fs::exists(options_.checkpoint)) ||
                         is_restarted_with(options_.checkpoint);
    return resumes ? std::optional(load_checkpoint(options_.checkpoint)) : std::nullopt;
  }

  [[nodiscard]] bool is_due(std::int64_t every) const {
    return every > 0 && progress_.steps % every == 0;
  }

  void step() {
    const Clock::time_point asked = Clock::now();
    const Batch batch = stream_.next().value();
    const double waited = seconds_since(asked);
    progress_.input_seconds += waited;
    if (options_.choose_hardware && progress_.steps == 0) {
      trainer_.choose_hardware(batch, progress_.total_steps);
    }
    loss_ =
        trainer_.step(batch, {progress_.steps + 1 == progress_.total_steps, waited, input_kind_})
            .loss;
    ++progress_.steps;
    progress_.examples += batch.rows();
    if (losses_ && (!detail::impl(loss_).storage->is_away() || losses_->wants_loss())) {
      log_loss();
    }
  }

  void log_loss() {
    losses_->add_training({trainer_.steps(), 0, loss_.item()}, progress_.examples);
  }

  /// Reads the loss, which on a GPU waits for the step.
  const FitProgress& progress() {
    if (loss_.defined()) {
      progress_.loss = loss_.item();
    }
    progress_.epochs = progress_.steps / batches_per_epoch_;
    progress_.seconds = seconds_since(start_);
    return progress_;
  }

  void save() {
    const Clock::time_point began = Clock::now();
    Checkpoint checkpoint{trainer_.state_dict(), stream_.position()};
    checkpoint.tensors[steps_name] = full({}, progress_.steps, int64);
    checkpoint.tensors[detail::fit_total_name] = full({}, progress_.total_steps, int64);
    checkpoint.tensors[loss_name] = loss_;
    if (const std::int64_t gpus = trainer_.report().chosen_gpus(); gpus > 0) {
      checkpoint.tensors[choice_name] = full({}, gpus, int64);
    }
    save_checkpoint(options_.checkpoint, checkpoint);
    progress_.checkpoint_seconds += seconds_since(began);
  }

  void resume(const Checkpoint& checkpoint) {
    if (!checkpoint.tensors.contains(steps_name) || !checkpoint.tensors.contains(loss_name)) {
      fail(
          "{}: fit did not write this checkpoint, so it has no position in the data. "
          "Load it with load_checkpoint, and call fit without `resume`.",
          options_.checkpoint);
    }
    load_from(options_.checkpoint, [&] {
      progress_.steps = checkpoint.tensors.at(steps_name).item<std::int64_t>();
      stream_.seek(checkpoint.payload);
      if (progress_.steps > progress_.total_steps) {
        fail("It has done {} steps, and the run is to have {} in all. Ask for more.",
             progress_.steps, progress_.total_steps);
      }
      load_trainer(trainer_, checkpoint.tensors);
      if (options_.choose_hardware && checkpoint.tensors.contains(choice_name)) {
        trainer_.keep_hardware(checkpoint.tensors.at(choice_name).item<std::int64_t>());
      }
    });
    progress_.resumed_steps = progress_.steps;
    loss_ = checkpoint.tensors.at(loss_name);
  }

  Trainer& trainer_;
  Peers& peers_;
  const Dataset& data_;
  const FitOptions& options_;
  std::int64_t batches_per_epoch_;
  FitProgress progress_;
  BatchStream stream_;
  bool saves_;
  std::optional<detail::HeldCheckpoint> held_;
  std::int64_t vote_every_ = 0;  // The steps after which some worker's callback may stop the run.
  InputKind input_kind_ = options_.input_kind.value_or(
      detail::Pipeline::of(data_).prefetch ? InputKind::prefetched : InputKind::dataset);
  Tensor loss_;
  std::optional<LossLog> losses_;  // For TensorBoard.
  Clock::time_point start_ = Clock::now();
};

}  // namespace

FitProgress fit(Trainer& trainer, const Dataset& data, const FitOptions& options) {
  FitProgress done;
  introduce(trainer, data, options);
  Peers::of(trainer.strategy()).guard([&] {
    check(options);
    done = Run(trainer, data, options).finish();
  });
  return done;
}

void save_checkpoint(const fs::path& path, const Trainer& trainer) {
  save_checkpoint(path, Checkpoint{.tensors = trainer.state_dict()});
}

void load_checkpoint(const fs::path& path, Trainer& trainer) {
  const Checkpoint checkpoint = load_checkpoint(path);
  load_from(path, [&] { load_trainer(trainer, checkpoint.tensors); });
}

}  // namespace tensorlite
