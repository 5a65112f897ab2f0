// The commands that train a model.

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>

#include "compare/contest.h"
#include "doubts.h"
#include "pictures.h"
#include "problem.h"
#include "progress.h"
#include "report_json.h"
#include "scores.h"

namespace tensorlite::cli {
namespace {

/// What a page shows of the test rows.
std::optional<Table> pictured_rows(const Problem& problem, const Arguments& arguments) {
  constexpr std::int64_t most_rows = 100'000;
  return problem.test && !arguments.report.empty() ? std::optional(problem.test->sample(most_rows))
                                                   : std::nullopt;
}

TrainResult train_with_progress(Estimator& model, const TableStream& table, TrainOptions options,
                                Pictures& pictures, const std::string& saved_in = {}) {
  ProgressDisplay display(options.strategy.is_chief());
  options.on_progress = [&](const TrainProgress& progress) {
    pictures.after_step(progress);
    return display.update(progress);
  };
  options.keep_stopped_model = false;
  TrainResult result = model.train(table, options);
  if (result.stopped && options.strategy.name() == "parameter-server" &&
      !options.strategy.is_chief()) {
    throw Error("this worker or the chief was interrupted. See the chief's output.");
  }
  if (result.stopped) {
    throw Error("interrupted at step " + std::to_string(result.steps) +
                (!saved_in.empty() ? " of a fold. The model in " + saved_in +
                                         " is finished; only its scores are lost."
                 : options.model_dir.empty()
                     ? ". Nothing was kept, since there is no --model-dir."
                     : ". The checkpoint is saved; repeat the command with --resume to go on."));
  }
  return result;
}

Json cluster_json(const std::optional<ClusterReport>& cluster) {
  if (!cluster) {
    return {};
  }
  return {{"workers", cluster->workers},
          {"servers", cluster->servers},
          {"compression", cluster->compression},
          {"asynchronous", cluster->asynchronous},
          {"bytes_sent", cluster->bytes_sent},
          {"bytes_received", cluster->bytes_received},
          {"mean_staleness", cluster->mean_staleness},
          {"max_staleness", cluster->max_staleness},
          {"seconds_waited", cluster->seconds_waited}};
}

void print_cluster(const Json& cluster) {
  std::cout << "Cluster: workers " << cluster["workers"] << ", servers " << cluster["servers"]
            << ", compression " << cluster["compression"].get<std::string>() << ", "
            << rounded(cluster["bytes_sent"].get<double>() / 1e6, 3) << " MB sent by the chief";
  if (cluster["asynchronous"].get<bool>()) {
    std::cout << ", asynchronous with a staleness of " << rounded(cluster["mean_staleness"], 2)
              << " (at most " << cluster["max_staleness"] << ')';
  }
  std::cout << '\n';
}

void print_summary(const Json& report, const StepReport& speed, const Arguments& arguments) {
  if (!report["metrics"].is_null()) {
    std::cout << (arguments.folds > 0 ? std::to_string(arguments.folds) + " folds, " : "Test, ")
              << report["test_rows"] << (report["test_rows"] == 1 ? " row: " : " rows: ");
    print_scores(report);
  }
  std::cout << "Trained a " << report["task"].get<std::string>() << " model on "
            << report["train_rows"] << " rows: " << report["steps"] << " steps in "
            << rounded(report["seconds"], 3) << " s, " << rounded(report["examples_per_s"], 3)
            << " examples/s\n"
            << "Strategy: " << report["strategy"].get<std::string>() << ", " << report["replicas"]
            << (report["replicas"] == 1 ? " replica" : " replicas") << '\n'
            << to_string(speed);
  if (!report["cluster"].is_null()) {
    print_cluster(report["cluster"]);
  }
  std::cout << (arguments.model_dir.empty() ? "The model was not saved; --model-dir keeps it."
                                            : "Saved in " + arguments.model_dir)
            << (report["learnt_rows"] > report["train_rows"]
                    ? ", after a last fit on all " + report["learnt_rows"].dump() + " rows"
                    : "")
            << '\n';
}

/// A model, with the rows that it was trained on and those that it is to be scored on.
template <class Model>
struct Trial {
  /// `saved_in` has the model whose fold this is, if that has been saved.
  Trial(const Problem& whole, Pictures& pictures, const std::string& saved_in = {})
      : problem(whole), model(whole.make<Model>()) {
    result = train_with_progress(model, problem.train, problem.training, pictures, saved_in);
    model = model.before_test_rows();
    problem.hold_out(result.split);
  }

  [[nodiscard]] Json scores(bool with_importance, const std::string& label) const {
    const Strategy& strategy = problem.training.strategy;
    // A parameter server's workers may be gone by now, so there the chief scores alone.
    const bool is_shared = strategy.name() == "multi-worker";
    if (!problem.test || !(is_shared || strategy.is_chief())) {
      return {{"rows", 0}, {"metrics", nullptr}, {"errors", nullptr}, {"baselines", nullptr}};
    }
    const auto labelled = [&](const std::string& warning) {
      problem.training.on_warning(label + warning);
    };
    return score(model, *problem.test,
                 {labelled, is_shared ? std::optional(strategy) : std::nullopt},
                 with_importance && strategy.is_chief());
  }

  Problem problem;
  Model model;
  TrainResult result;
};

/// Each fold's rows, found before any of them trains.
std::vector<Problem> folds_of(const Problem& problem, std::int64_t folds) {
  std::vector<Problem> all(folds, problem);
  SplitOptions split = problem.split();
  split.folds = folds;
  for (Problem& own : all) {
    own.hold_out(split);
    if (!own.test || own.train.rows() == 0) {
      throw Error("the rows are too few, or their groups or times are, for " +
                  std::to_string(folds) + " folds. Give fewer.");
    }
    own.training.tensorboard = split.fold++ == 0 ? own.training.tensorboard : "";
    own.training.checkpoint_every = 0;
    own.training.resume = own.training.overwrite = false;
  }
  return all;
}

template <class Model>
void train_and_test(const Arguments& arguments, Problem whole, const char* task) {
  const bool is_saved = !arguments.model_dir.empty();
  whole.training.on_warning =
      [given = std::make_shared<std::set<std::string>>()](const std::string& warning) {
        if (given->insert(warning).second) {  // Folds give the same ones.
          warn(warning);
        }
      };
  Problem kept = whole;
  kept.training.model_dir = arguments.model_dir;
  kept.training.learns_test_rows = is_saved;
  std::vector<Problem> problems =
      arguments.folds > 0 ? folds_of(whole, arguments.folds) : std::vector{kept};
  Pictures pictures(arguments);
  std::optional<TrainResult> of_all_rows;
  if (arguments.folds > 0 && is_saved) {  // First, so that a bad folder costs no time.
    of_all_rows = Trial<Model>(kept, pictures).result;
    problems[0].training.tensorboard.clear();
  }
  const Trial<Model> trial(problems[0], pictures, of_all_rows ? arguments.model_dir : "");
  std::vector<Json> all_scores{
      trial.scores(arguments.importance, arguments.folds > 0 ? "Fold 1: " : "")};
  for (std::size_t fold = 1; fold < problems.size(); ++fold) {
    all_scores.push_back(Trial<Model>(problems[fold], pictures, arguments.model_dir)
                             .scores(false, "Fold " + std::to_string(fold + 1) + ": "));
  }
  if (!whole.training.strategy.is_chief()) {
    return;
  }
  const Model& model = trial.model;
  const Problem& problem = trial.problem;
  const TrainResult& result = of_all_rows ? *of_all_rows : trial.result;
  Json scores = arguments.folds > 0 ? pooled(all_scores) : all_scores[0];
  Json report = {{"task", task},
                 {"train_rows", result.rows},
                 {"test_rows", scores["rows"]},
                 {"learnt_rows", result.learnt_rows},
                 {"steps", result.steps},
                 {"seconds", result.seconds},
                 {"examples_per_s", result.examples_per_s},
                 {"train_loss", result.loss},
                 {"strategy", result.strategy},
                 {"replicas", result.replicas},
                 {"rows_per_replica", result.rows_per_replica},
                 {"notes", result.notes},
                 {"cluster", cluster_json(result.cluster)}};
  scores.erase("rows");
  report.update(scores);
  report.update(report_json(result));
  warn_of_doubts(model, problem, arguments, scores);
  for (const std::string& note : result.notes) {
    std::cerr << "note: " << note << '\n';
  }
  pictures.add_profile(report);
  arguments.json ? print_json(report) : print_summary(report, result, arguments);
  pictures.finish(model, result, pictured_rows(problem, arguments));
}

template <class Rows>
Measured measure(const Rows& table, const Problem& problem, ComparisonPage* page) {
  Estimator model = problem.task == Task::regression ? Estimator(problem.make<DNNRegressor>())
                                                     : Estimator(problem.make<DNNClassifier>());
  const TrainResult result = model.train(table, problem.training);
  if (page != nullptr) {
    page->offer(model, result);
  }
  return {result, result.steps, result.examples_per_s * result.seconds, result.seconds,
          result.loss};
}

}  // namespace

void train(const Arguments& arguments) {
  const ThreadLimit limit(arguments.threads);
  if (arguments.training.strategy.is_chief()) {
    check_picture_files(arguments);
  }
  const Problem problem = read_problem(arguments);
  if (arguments.importance && !problem.test && arguments.folds == 0 &&
      (arguments.test_fraction == 0 || problem.train.rows() < 2)) {
    throw UsageError("--importance needs test rows. Give --test, or a --test-fraction above 0.");
  }
  if (problem.task == Task::regression) {
    train_and_test<DNNRegressor>(arguments, problem, "regression");
  } else {
    train_and_test<DNNClassifier>(arguments, problem, "classification");
  }
}

void compare(const Arguments& arguments, Contest contest) {
  constexpr std::int64_t usual_steps = 500;
  constexpr std::int64_t sweep_rows = 20'000;  // Each of its runs fits the features again.
  const ThreadLimit limit(arguments.threads);
  check_picture_files(arguments);
  Problem problem = read_problem(arguments);
  problem.hold_out(problem.split());
  problem.training.test_fraction = 0;
  const Table sample = problem.train.sample(sweep_rows);
  contest.most_rows = arguments.sweeps ? sample.rows() : 0;
  contest.launcher = std::filesystem::read_symlink("/proc/self/exe");
  for (const std::string& file : arguments.inputs()) {
    if (!file.empty() &&
        (file.starts_with("/dev/std") || !std::filesystem::is_regular_file(file))) {
      contest.why_no_cluster = "other processes cannot read " + file + " again. Give a file.";
    }
  }
  WarningCallback first_warnings = warn;
  ComparisonPage page;
  contest.train = [&](const Strategy& strategy, const std::optional<ModelSize>& size) {
    Problem run = problem;
    DNNOptions& model = run.model;
    TrainOptions& options = run.training;
    options.validation.reset();
    options.strategy = strategy;
    options.on_warning = std::exchange(first_warnings, nullptr);
    if (size) {
      model.hidden_units.assign(model.hidden_units.size(), size->width);
      options.batch_size = size->batch_size;
      options.steps = size->steps;
      options.epochs.reset();
    } else if (!options.epochs && !options.steps) {
      options.steps = usual_steps;
    }
    return size ? measure(sample, run, nullptr) : measure(problem.train, run, &page);
  };
  if (const std::optional<Comparison> comparison = compare(contest)) {
    print(*comparison, arguments.json);
    page.save(arguments, *comparison, pictured_rows(problem, arguments));
  }
}

}  // namespace tensorlite::cli
