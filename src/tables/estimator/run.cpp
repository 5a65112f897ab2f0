#include "tables/estimator/run.h"

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/strategy/peers.h>

#include "core/clock.h"
#include "core/fail.h"
#include "tables/estimator/earlier_run.h"
#include "tables/estimator/held_folder.h"
#include "tables/estimator/held_out_errors.h"
#include "tables/estimator/model_folder.h"
#include "tables/estimator/options.h"
#include "tables/estimator/stage_runner.h"
#include "tables/estimator/test_rows.h"

namespace tensorlite::detail {
namespace {

/// Of a run that has a last fit: about how much of it the first is.
constexpr double first_fit_share = 0.65;

/// Whether the workers are a fixed set, whose chief alone reads the checkpoint.
bool has_peers(const Strategy& strategy) {
  return strategy.name() == "multi-worker" && strategy.worker_count() > 1;
}

/// Called while an error is being handled. It ends a job that has met, or whose chief this is. Any
/// other worker is only refused.
void tell_peers_of_failure(const Strategy& strategy) {
  if (!has_peers(strategy)) {
    return;
  }
  try {
    if (!strategy.is_chief()) {
      introduce_run(strategy, "an error of its own\t\n");
    }
    Peers::of(strategy).guard([] { throw; });
  } catch (...) {  // NOLINT(bugprone-empty-catch): the first error is the one to give.
  }
}

/// A first fit, which chooses on held-out rows, and a last one if any rows are still to be learnt.
class Run {
 public:
  Run(const TrainingRows& table, Task task, const DNNOptions& what, const TrainOptions& options)
      : table_(table), task_(task), what_(what), options_(options) {}

  /// What a process does by itself, before it meets the others of its job.
  void prepare() {
    check_options(options_);
    const Strategy& strategy = options_.strategy;
    const bool resumes =
        options_.resume ||
        (!options_.model_dir.empty() && is_restarted_with(checkpoint_path(options_.model_dir)));
    if (!options_.model_dir.empty() && strategy.is_chief()) {
      folder_.emplace(options_, resumes);
    }
    if (resumes && (strategy.is_chief() || !has_peers(strategy))) {
      saved_ = read_run(options_.model_dir);
    }
    began_ = Clock::now();
    prepare_first_fit();
    preparing_ = Clock::now() - began_;
    if (has_peers(strategy) && version_ == recipe_version) {
      introduce_run(strategy,
                    facts() + text("the learning rate\t{}\n",
                                   options_.learning_rate ? text("{}", *options_.learning_rate)
                                                          : "the default"));
    }
  }

  RunOutcome train(Peers& peers) {
    saved_ = peers.from_chief("starting to train", [&] { return std::move(saved_); });
    began_ = Clock::now() - preparing_;
    if (saved_ && version_of(*saved_) != version_) {
      prepare_first_fit();
    }
    if (options_.strategy.name() == "parameter-server" || peers.count() > 1) {
      peers.require_same("starting to train", facts());
      introduce_run(options_.strategy, facts());
    }
    const RunCheckpoint checkpoint(*set_, options_, stage_->recipe(), version_);
    RunState state = saved_ ? checkpoint.state_in(*saved_) : RunState();
    RunOutcome outcome;
    if (saved_ && version_ < recipe_version && !stage_->recipe().has_fixed_length()) {
      outcome = end_earlier_run(*saved_, state);
    } else {
      saved_.reset();
      StageRunner runner(options_, checkpoint, facts(), std::move(state));
      outcome = train_stages(runner, peers);
    }
    outcome.result.rows = first_rows_;
    outcome.result.learnt_rows = set_->rows();
    outcome.result.split = split_;
    if (outcome.model) {
      outcome.result.fingerprint = fingerprint(weights_of(*outcome.model));
    }
    peers.wait_for_all("ending train");
    return outcome;
  }

 private:
  void prepare_first_fit() {
    stage_.reset();
    version_ = saved_ ? version_of(*saved_) : recipe_version;
    split_ = {options_.test_fraction, options_.seed, split_by(task_, what_, options_, version_)};
    const TestSplit parts = hold_out_test_rows(table_, split_, task_, what_, options_.on_warning);
    test_ = parts.test_sample;
    set_ = std::make_unique<TrainingSet>(parts.training, task_, what_, options_, version_);
    stage_ = std::make_unique<Stage>(*set_, Recipe(*set_, options_), options_);
    first_rows_ = set_->rows();
  }

  /// What the workers of a job must share, as Peers::require_same takes it.
  [[nodiscard]] std::string facts() const {
    return text("{}the number of a network's steps\t{}\n",
                RunCheckpoint(*set_, options_, stage_->recipe(), version_).identity(),
                stage_->recipe().steps());
  }

  RunOutcome end_earlier_run(const Checkpoint& checkpoint, const RunState& state) {
    EarlierModel earlier = model_of_earlier_run(*set_, checkpoint, options_);
    if (folder_ && !earlier.is_saved) {
      folder_->save(earlier.model);
    }
    RunOutcome outcome{.model = std::move(earlier.model)};
    outcome.result.time.other = 1;
    outcome.result.steps = state.steps;
    outcome.result.loss = state.loss;
    outcome.result.strategy = "single";
    outcome.result.rows_per_replica = {0};
    outcome.result.seconds = seconds_since(began_);
    return outcome;
  }

  /// With several folds, each row has been learnt by some of the networks. But one that has not
  /// seen the newest rows at all is of no use for later ones.
  [[nodiscard]] bool needs_last_fit() const {
    const Recipe& recipe = stage_->recipe();
    if (recipe.has_fixed_length() || (test_ && !options_.learns_test_rows)) {
      return false;
    }
    return test_ || set_->has_held_out() ||
           (recipe.masks_rows() &&
            (recipe.folds().size() < 2 || !options_.validation_by.time.empty()));
  }

  /// Trees and the linear model can take longer to fit than a launcher waits between SIGTERM and
  /// SIGKILL, so the checkpoint comes first. False if the run was stopped.
  bool train_stage(StageRunner& runner, double share) {
    const bool is_done = runner.train(*stage_, share);
    stage_->keep_the_rest();
    if (folder_ && !is_done) {
      runner.save_checkpoint();
    } else if (folder_) {
      runner.try_checkpoint();
    }
    return is_done;
  }

  RunOutcome train_stages(StageRunner& runner, Peers& peers) {
    const bool has_last_fit = needs_last_fit();
    bool is_done = train_stage(runner, has_last_fit ? first_fit_share : 1);
    RunOutcome outcome;
    // Workers blend together, so it takes only one that wants the model.
    if (peers.any("ending train", is_done || options_.keep_stopped_model)) {
      const Blend blend = stage_->recipe().has_fixed_length() ? Blend() : choose_blend(*stage_);
      FittedModel& model = outcome.model.emplace(assemble(*stage_, blend));
      HeldOutErrors errors(*stage_, blend, model);
      model.calibrations = errors.calibrations(model);
      if (is_done && has_last_fit) {
        is_done = fit_last(runner, blend, errors, outcome);
      }
    }
    outcome.result = runner.result(seconds_since(began_));
    if (folder_ && is_done) {
      save(runner, outcome.model.value());
    }
    return outcome;
  }

  /// If it is stopped, the first fit's model is the better one.
  bool fit_last(StageRunner& runner, const Blend& blend, HeldOutErrors& errors,
                RunOutcome& outcome) {
    if (test_) {
      errors.add(outcome.model.value(), *test_);
    }
    const std::int64_t copies = std::ssize(stage_->recipe().seats()) / stage_->recipe().settings();
    // What suited the older rows need not suit the newest, so then it chooses again, among all.
    const bool chooses = !options_.validation && !options_.validation_by.time.empty();
    stage_.reset();
    set_.reset();
    set_ = std::make_unique<TrainingSet>(table_, task_, what_, options_, version_,
                                         TrainingSet::Use::last_fit);
    stage_ = std::make_unique<Stage>(
        *set_, chooses ? Recipe(*set_, options_) : Recipe(*set_, options_, blend.picks, copies),
        options_);
    if (!train_stage(runner, 1 - first_fit_share)) {
      if (!options_.keep_stopped_model) {
        outcome.model.reset();
      }
      return false;
    }
    FittedModel last = assemble(*stage_, chooses ? choose_blend(*stage_) : blend);
    last.calibrations = errors.calibrations(last);
    if (test_) {
      outcome.before_test_rows = std::move(outcome.model);
    }
    outcome.model = std::move(last);
    return true;
  }

  void save(StageRunner& runner, const FittedModel& model) {
    folder_.value().save(model);
    if (options_.checkpoint_every == 0 && !options_.resume) {
      remove_checkpoint(options_.model_dir);
    } else if (const std::string error = runner.try_checkpoint(true);
               !error.empty() && options_.on_warning) {
      options_.on_warning("The model is saved, but not its last checkpoint: " + error);
    }
  }

  const TrainingRows& table_;
  Task task_;
  const DNNOptions& what_;
  const TrainOptions& options_;
  std::optional<HeldFolder> folder_;
  std::optional<Checkpoint> saved_;
  std::int64_t version_ = recipe_version;
  SplitOptions split_;
  std::optional<Table> test_;  // A sample of the test rows.
  std::unique_ptr<TrainingSet> set_;
  std::unique_ptr<Stage> stage_;
  std::int64_t first_rows_ = 0;
  Clock::time_point began_;
  Clock::duration preparing_{};
};

}  // namespace

RunOutcome train_model(const TrainingRows& table, Task task, const DNNOptions& what,
                       const TrainOptions& options) {
  const ThreadLimit limit(options.strategy.threads());
  const GradMode gradients(true);
  Run run(table, task, what, options);
  try {
    run.prepare();
  } catch (...) {
    tell_peers_of_failure(options.strategy);
    throw;
  }
  Peers& peers = Peers::of(options.strategy);
  RunOutcome outcome;
  peers.guard([&] { outcome = run.train(peers); });
  return outcome;
}

}  // namespace tensorlite::detail
