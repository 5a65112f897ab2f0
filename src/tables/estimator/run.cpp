#include "tables/estimator/run.h"

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/train/trainer.h>

#include <algorithm>
#include <cmath>

#include "core/clock.h"
#include "core/fail.h"
#include "core/thread_state.h"
#include "strategy/job/job.h"
#include "strategy/strategy_impl.h"
#include "tables/estimator/batch_feed.h"
#include "tables/estimator/blend.h"
#include "tables/estimator/held_folder.h"
#include "tables/estimator/linear_fit.h"
#include "tables/estimator/model_folder.h"
#include "tables/estimator/options.h"
#include "tables/estimator/run_state.h"
#include "train/loss_log.h"
#include "train/report/choice.h"
#include "train/report/timings.h"

namespace tensorlite::detail {
namespace {

bool resumes(const TrainOptions& options) {
  return options.resume ||
         (!options.model_dir.empty() && is_restarted_with(checkpoint_path(options.model_dir)));
}

void add_to(std::optional<ClusterReport>& total, ClusterReport more) {
  if (total) {
    more.bytes_sent += total->bytes_sent;
    more.bytes_received += total->bytes_received;
    more.max_staleness = std::max(more.max_staleness, total->max_staleness);
    more.seconds_waited.resize(std::max(more.seconds_waited.size(), total->seconds_waited.size()));
    std::transform(total->seconds_waited.begin(), total->seconds_waited.end(),
                   more.seconds_waited.begin(), more.seconds_waited.begin(), std::plus());
  }
  total = std::move(more);
}

/// Whether the workers are a fixed set, whose chief alone reads the checkpoint.
bool has_peers(const Strategy& strategy) {
  return strategy.name() == "multi-worker" && strategy.worker_count() > 1;
}

/// What the workers of a job must share, as Peers::require_same takes it.
std::string facts_of(const RunCheckpoint& checkpoint, const Recipe& recipe) {
  return text("{}the number of a network's steps\t{}\n", checkpoint.identity(), recipe.steps());
}

/// The network in training, with what trains it.
struct Attempt {
  Attempt(const TrainingSet& set, const Recipe& recipe, std::int64_t index)
      : fold(recipe.fold(index / recipe.networks_per_fold())),
        network(recipe.new_network(index)),
        feed(set, fold.training,
             {.batch_size = recipe.batch_size(),
              .with_bins = network.with_bins(),
              .keeps_short_batch = recipe.has_fixed_length(),
              .key = recipe.key(index)}),
        trainer(
            network,
            [&set](const Network& net, const Batch& batch) { return batch_loss(set, net, batch); },
            recipe.trainer_options(network, index)),
        step_cost(network.step_cost(recipe.batch_size())) {}

  Fold fold;
  Network network;
  BatchFeed feed;
  Trainer trainer;
  double step_cost;
};

class Run {
 public:
  Run(const TrainingSet& set, const TrainOptions& options, bool is_first_version)
      : set_(set),
        options_(options),
        peers_(Peers::of(options.strategy)),
        is_first_version_(is_first_version),
        recipe_(set, options) {}

  /// Goes on from `saved`, if there is one. Returns when the last network is done or the callback
  /// has said to stop.
  void train(std::optional<Checkpoint> saved) {
    if (options_.strategy.name() == "parameter-server" || peers_.count() > 1) {
      const std::string facts = facts_of(checkpoint(), recipe_);
      peers_.require_same("starting to train", facts);
      StrategyImpl::of(options_.strategy).describe_run(facts);
    }
    may_stop_ = peers_.any("starting to train", static_cast<bool>(options_.on_progress));
    if (saved) {
      state_ = checkpoint().state_in(*saved);
      saved.reset();
      choice_.insert(state_.trainer.extract(choice_name));
    }
    if (!options_.tensorboard.empty() && options_.strategy.is_chief()) {
      losses_.write_to(options_.tensorboard, state_.steps + 1, options_.on_warning);
    }
    begin_network();
    while (!result_.stopped) {
      if (!network_is_done()) {
        step();
      } else if (recipe_.goes_on(std::ssize(state_.finished) + 1, state_.work)) {
        add_report();
        state_.finished.push_back(best_network());
        state_ = {state_.steps, state_.work, state_.loss, std::move(state_.finished)};
        begin_network();
      } else {
        break;
      }
    }
    losses_.flush();
    add_report();
  }

  [[nodiscard]] FittedModel model() const {
    std::vector<Network> networks = state_.finished;
    networks.push_back(best_network());
    const std::int64_t whole_folds = std::ssize(networks) / recipe_.networks_per_fold();
    if (recipe_.has_fixed_length() || whole_folds == 0) {
      FittedModel single = set_.model;
      single.members = {{networks[0]}};
      return single;
    }
    networks.erase(networks.begin() + whole_folds * recipe_.networks_per_fold(), networks.end());
    std::vector<Fold> folds;
    folds.reserve(whole_folds);
    for (std::int64_t index = 0; index < whole_folds; ++index) {
      folds.push_back(recipe_.fold(index));
    }
    return blend(set_, folds, networks, peers_);
  }

  [[nodiscard]] bool was_stopped() const { return result_.stopped; }
  /// Throws Error if the last update has ruined the weights.
  void require_finite() const { static_cast<void>(best_network()); }

  /// `is_saved` is as in RunState.
  void save_checkpoint(bool is_saved = false) {
    if ((saved_step_ != state_.steps || is_saved) && options_.strategy.is_chief()) {
      RunState whole = state_;
      whole.is_saved = is_saved;
      whole.trainer = attempt_->trainer.state_dict();
      save_choice(attempt_->trainer, whole.trainer);
      checkpoint().save(whole);
      saved_step_ = state_.steps;
    }
  }

  [[nodiscard]] TrainResult result(double seconds) const {
    TrainResult result = result_;
    result.rows = set_.rows();
    result.steps = state_.steps;
    result.loss = state_.loss;
    result.training_losses = losses_.training();
    result.validation_losses = losses_.validation();
    result.seconds = seconds;
    result.examples_per_s = static_cast<double>(examples_) / seconds;
    Timings run = timings_;
    run.other = std::max(0.0, seconds - run.input - run.compute - run.communication - run.planning);
    explain(run, result);
    return result;
  }

 private:
  const RunCheckpoint& checkpoint() {
    return checkpoint_ ? *checkpoint_
                       : checkpoint_.emplace(set_, options_, recipe_, is_first_version_);
  }

  void begin_network() {
    attempt_.emplace(set_, recipe_, std::ssize(state_.finished));
    keep_choice(attempt_->trainer, choice_);
    if (!state_.trainer.empty()) {
      attempt_->trainer.load_state_dict(std::exchange(state_.trainer, {}));
    }
  }

  [[nodiscard]] bool network_is_done() const {
    return attempt_->trainer.steps() >= recipe_.steps() ||
           state_.scores_without_gain >= Recipe::patience;
  }

  void choose_hardware(const Batch& batch) {
    const auto steps = static_cast<double>(recipe_.steps());
    const double in_all = steps / recipe_.fraction(1, steps * attempt_->step_cost);
    attempt_->trainer.choose_hardware(batch, std::llround(std::min(in_all, 1e18)));
    save_choice(attempt_->trainer, choice_);
  }

  void step() {
    const Clock::time_point start = Clock::now();
    const Batch& batch = attempt_->feed.batch(attempt_->trainer.steps());
    const double waited = seconds_since(start);
    if (state_.steps == 0) {
      choose_hardware(batch);
    }
    const std::int64_t number = attempt_->trainer.steps() + 1;
    const bool saves =
        options_.checkpoint_every > 0 && (state_.steps + 1) % options_.checkpoint_every == 0;
    const StepOptions timed{.input_seconds = waited, .input_kind = InputKind::table};
    naming_the_step([&] { unread_loss_ = attempt_->trainer.step(batch, timed).loss; });
    ++state_.steps;
    state_.work += attempt_->step_cost;
    examples_ += batch.rows();
    // Reading the loss waits for a GPU, so there it is done seldom.
    constexpr std::int64_t gpu_read_interval = 256;
    if (!impl(unread_loss_).storage->is_away() || number % gpu_read_interval == 1 || saves ||
        recipe_.validates_after(number) || number == recipe_.steps() || losses_.wants_loss()) {
      read_loss();
    }
    if (recipe_.validates_after(attempt_->trainer.steps())) {
      validate();
    }
    if (saves) {
      save_checkpoint();
    }
    const bool stops = options_.on_progress && !options_.on_progress(progress());
    result_.stopped = may_stop_ && attempt_->trainer.any_worker(stops);
    result_.stopped = result_.stopped || StrategyImpl::of(options_.strategy).chief_has_stopped();
    if (result_.stopped) {
      read_loss();
    }
  }

  /// A GPU's error comes late, and has then taken the trainer back to before the step that failed.
  template <class Action>
  void naming_the_step(const Action& action) {
    const std::int64_t earlier_steps = state_.steps - attempt_->trainer.steps();
    try {
      action();
    } catch (const Error& error) {
      fail("train: the run failed at step {}, and any saved model is as it was. {}",
           earlier_steps + attempt_->trainer.steps() + 1, std::string_view(error.what()));
    }
  }

  void read_loss() {
    naming_the_step([this] { state_.loss = unread_loss_.item(); });
    losses_.add_training({state_.steps, std::ssize(state_.finished), state_.loss}, examples_);
  }

  [[nodiscard]] Network snapshot(const StateDict& weights) const {
    Network network = set_.model.make_network(attempt_->network.with_bins());
    network.adopt(weights, "", "train");
    return network;
  }

  void validate() {
    const Network averaged =
        snapshot(recipe_.has_fixed_length() ? attempt_->network.clone().state_dict()
                                            : attempt_->trainer.averaged_weights());
    const RowSpan rows = attempt_->fold.validation;
    const std::vector<Device> gpus =
        StrategyImpl::of(attempt_->trainer.strategy()).engine_options().gpus;
    const Override<Device> where(this_thread.gpu, gpus.empty() ? Device() : gpus[0]);
    const double score = StrategyImpl::of(options_.strategy)
                             .agreed(set_.loss(set_.outcomes(averaged, rows, peers_), rows));
    losses_.add_validation({state_.steps, std::ssize(state_.finished), score});
    if (recipe_.has_fixed_length()) {
      return;
    }
    if (score < state_.best_score) {
      state_.best.emplace(averaged);
      state_.best_score = score;
      state_.scores_without_gain = 0;
    } else {
      ++state_.scores_without_gain;
    }
  }

  [[nodiscard]] Network best_network() const {
    if (state_.best) {
      return *state_.best;
    }
    // A step checks the weights that it starts from, so nothing has checked the last update.
    Network last = snapshot(attempt_->network.clone().state_dict());
    const RowSpan rows = attempt_->fold.training;
    const std::vector<double> outputs = last.run(
        set_.model.encoder, set_.held.encoded, rows.first(std::min<std::size_t>(rows.size(), 256)));
    if (!std::ranges::all_of(outputs, [](double y) { return std::isfinite(y); })) {
      fail(
          "train: after step {} the outputs are not finite, and any saved model is as it was. "
          "Lower the learning rate.",
          state_.steps);
    }
    return last;
  }

  [[nodiscard]] TrainProgress progress() const {
    const double networks =
        static_cast<double>(state_.finished.size()) +
        static_cast<double>(attempt_->trainer.steps()) / static_cast<double>(recipe_.steps());
    return {.step = state_.steps,
            .fraction = recipe_.fraction(networks, state_.work),
            .loss = state_.loss,
            .validation_loss = state_.best ? std::optional(state_.best_score) : std::nullopt};
  }

  /// Networks and short batches may run on different numbers of replicas; the most is reported.
  void add_report() {
    const TrainerReport report = attempt_->trainer.report();
    timings_.add(*report.timings);
    result_.choice = result_.choice.empty() ? report.choice : result_.choice;
    if (report.devices.size() > result_.devices.size()) {
      result_.devices = report.devices;
    }
    std::vector<std::int64_t>& rows = result_.rows_per_replica;
    const auto replicas = std::max(report.replicas, std::ssize(report.rows_per_replica));
    if (replicas > std::ssize(rows) || result_.strategy == "auto") {
      rows.resize(std::max(replicas, std::ssize(rows)));
      result_.replicas = std::ssize(rows);
      result_.strategy = replicas > 1 && report.strategy == "single" ? "mirrored" : report.strategy;
    }
    std::transform(report.rows_per_replica.begin(), report.rows_per_replica.end(), rows.begin(),
                   rows.begin(), std::plus());
    if (report.cluster) {
      add_to(result_.cluster, *report.cluster);
    }
    for (const std::string& note : report.notes) {
      if (std::ranges::find(result_.notes, note) == result_.notes.end()) {
        result_.notes.push_back(note);
      }
    }
  }

  const TrainingSet& set_;
  const TrainOptions& options_;
  Peers& peers_;
  bool is_first_version_;
  bool may_stop_ = false;  // Some worker has a callback.
  Recipe recipe_;
  RunState state_;
  std::optional<Attempt> attempt_;
  std::optional<RunCheckpoint> checkpoint_;
  std::int64_t saved_step_ = -1;
  std::int64_t examples_ = 0;
  Tensor unread_loss_;
  LossLog losses_;
  StateDict choice_;  // Of the hardware, as a checkpoint has it.
  Timings timings_;
  TrainResult result_;
};

/// For a finished run, whose model must not be lost for want of a checkpoint. Gives the error.
std::string try_checkpoint(Run& run, bool is_saved) {
  try {
    run.save_checkpoint(is_saved);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

void save_finished(Run& run, const FittedModel& model, HeldFolder& folder,
                   const TrainOptions& options) {
  folder.save(model);
  if (options.checkpoint_every == 0 && !options.resume) {
    remove_checkpoint(options.model_dir);
  } else if (const std::string error = try_checkpoint(run, true);
             !error.empty() && options.on_warning) {
    options.on_warning("The model is saved, but not its last checkpoint: " + error);
  }
}

/// What a process does by itself, before it meets the others of its job.
struct Start {
  void prepare(const TrainingRows& table, Task task, const DNNOptions& what,
               const TrainOptions& options) {
    check_options(options);
    const Strategy& strategy = options.strategy;
    if (!options.model_dir.empty() && strategy.is_chief()) {
      folder.emplace(options, resumes(options));
    }
    if (resumes(options) && (strategy.is_chief() || !has_peers(strategy))) {
      saved = read_run(options.model_dir);
    }
    const Clock::time_point began = Clock::now();
    is_first_version = saved && detail::is_first_version(*saved);
    set.emplace(table, task, what, options, is_first_version);
    took = Clock::now() - began;
    if (has_peers(strategy) && !is_first_version) {
      const Recipe recipe(*set, options);
      StrategyImpl::of(strategy).describe_run(
          facts_of(RunCheckpoint(*set, options, recipe, false), recipe) +
          text("the learning rate\t{}\n",
               options.learning_rate ? text("{}", *options.learning_rate) : "the default"));
    }
  }

  std::optional<HeldFolder> folder;
  std::optional<Checkpoint> saved;
  bool is_first_version = false;
  std::optional<TrainingSet> set;
  Clock::duration took{};
};

/// Called while an error is being handled. It ends a job that has met, or whose chief this is. Any
/// other worker is only refused.
void tell_peers_of_failure(const Strategy& strategy) {
  if (!has_peers(strategy)) {
    return;
  }
  try {
    if (!strategy.is_chief()) {
      StrategyImpl::of(strategy).describe_run("an error of its own\t\n");
    }
    Peers::of(strategy).guard([] { throw; });
  } catch (...) {  // NOLINT(bugprone-empty-catch): the first error is the one to give.
  }
}

RunOutcome train_and_save(const TrainingSet& set, Start& start, const TrainOptions& options) {
  Peers& peers = Peers::of(options.strategy);
  std::optional<HeldFolder>& folder = start.folder;
  const Clock::time_point began = Clock::now() - start.took;
  Run run(set, options, start.is_first_version);
  run.train(std::move(start.saved));
  run.require_finite();
  // The linear model can take longer to fit than a launcher waits between SIGTERM and SIGKILL.
  if (folder && run.was_stopped()) {
    run.save_checkpoint();
  } else if (folder) {
    try_checkpoint(run, false);
  }
  RunOutcome trained;
  // Workers blend together, so it takes only one that wants the model.
  if (peers.any("ending train", !run.was_stopped() || options.keep_stopped_model)) {
    trained.model = run.model();
  }
  trained.result = run.result(seconds_since(began));
  if (trained.model && trained.model->linear.weights.empty()) {
    trained.model->linear = fit_baseline(set);
  }
  if (trained.model) {
    trained.result.fingerprint = fingerprint(weights_of(*trained.model));
  }
  if (trained.result.examples_per_s == 0) {
    trained.result.notes.emplace_back(
        "The checkpoint was of a finished run, so no step was taken.");
  }
  if (folder && !run.was_stopped()) {
    save_finished(run, trained.model.value(), *folder, options);
  }
  peers.wait_for_all("ending train");
  return trained;
}

}  // namespace

RunOutcome train_model(const TrainingRows& table, Task task, const DNNOptions& what,
                       const TrainOptions& options) {
  const ThreadLimit limit(options.strategy.threads());
  const GradMode gradients(true);
  Start start;
  try {
    start.prepare(table, task, what, options);
  } catch (...) {
    tell_peers_of_failure(options.strategy);
    throw;
  }
  Peers& peers = Peers::of(options.strategy);
  RunOutcome trained;
  peers.guard([&] {
    start.saved = peers.from_chief("starting to train", [&] { return std::move(start.saved); });
    if (start.saved && is_first_version(*start.saved) &&
        !std::exchange(start.is_first_version, true)) {
      start.set.emplace(table, task, what, options, true);
    }
    trained = train_and_save(start.set.value(), start, options);
  });
  return trained;
}

}  // namespace tensorlite::detail
