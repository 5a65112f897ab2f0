#include "doubts.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace tensorlite::cli {
namespace {

using Hashes = std::vector<std::size_t>;

/// Of a sample: enough rows to judge by, and few enough cells to hold.
std::int64_t sample_rows(const TableStream& table) {
  return std::clamp<std::int64_t>(1'000'000 / std::ssize(table.sample(0).columns()), 100, 10'000);
}

Hashes hashes_of(const Column& column) {
  Hashes hashes(column.size());
  if (column.kind() != ColumnKind::categorical) {
    std::ranges::transform(column.numbers(), hashes.begin(),
                           [](double x) { return std::isnan(x) ? 1 : std::hash<double>()(x); });
    return hashes;
  }
  std::ranges::transform(column.codes(), hashes.begin(), [&](std::int32_t code) {
    return code < 0 ? 1 : std::hash<std::string>()(column.categories()[code]);
  });
  return hashes;
}

Hashes hashes_of(const Table& table, const std::vector<ColumnFormat>& columns) {
  Hashes rows(table.rows());
  for (const ColumnFormat& column : columns) {
    std::ranges::transform(
        rows, hashes_of(table.column(column.name)), rows.begin(),
        [](std::size_t row, std::size_t cell) { return row * 1'000'003 + cell; });
  }
  return rows;
}

std::unordered_map<std::size_t, double> counts_of(const Hashes& hashes) {
  std::unordered_map<std::size_t, double> counts;
  for (const std::size_t hash : hashes) {
    ++counts[hash];
  }
  return counts;
}

/// That two rows agree in all the `columns`, if those had nothing to do with each other.
double chance_of_agreeing(const Table& table, const std::vector<ColumnFormat>& columns) {
  const auto rows = static_cast<double>(table.rows());
  double chance = 1;
  for (const ColumnFormat& column : columns) {
    double pairs = 0;
    for (const auto& entry : counts_of(hashes_of(table.column(column.name)))) {
      pairs += entry.second * (entry.second - 1);
    }
    chance *= pairs / (rows * (rows - 1));
  }
  return chance;
}

/// Some test rows with the same inputs, and the training rows that have those too.
struct Twins {
  std::unordered_map<std::size_t, double> tested{};   ///< By the hash of their targets.
  std::unordered_map<std::size_t, double> trained{};  ///< Only for those targets.
  double all_trained = 0;
};

/// Inputs of a few values repeat by themselves, which is no fault of the test. Such rows disagree
/// on the target about as often as any two do, where copies of a row do not.
void warn_of_repeats(const Estimator& model, const Problem& problem, const Table& test) {
  const TableStream& training = problem.train;
  constexpr double least_share = 0.05;
  constexpr double least_rows = 5;
  const std::vector<ColumnFormat> inputs = model.csv_for_predict().formats;
  std::vector<ColumnFormat> targets;
  targets.reserve(problem.model.targets.size());
  for (const std::string& name : problem.model.targets) {
    targets.push_back({.name = name});
  }
  std::unordered_map<std::size_t, Twins> by_inputs;
  const Hashes test_targets = hashes_of(test, targets);
  const Hashes test_inputs = hashes_of(test, inputs);
  for (std::size_t row = 0; row < test_inputs.size(); ++row) {
    ++by_inputs[test_inputs[row]].tested[test_targets[row]];
  }
  training.for_each([&](const Table& part) {
    const Hashes own_targets = hashes_of(part, targets);
    const Hashes own_inputs = hashes_of(part, inputs);
    for (std::size_t row = 0; row < own_inputs.size(); ++row) {
      if (const auto found = by_inputs.find(own_inputs[row]); found != by_inputs.end()) {
        Twins& twins = found->second;
        ++twins.all_trained;
        if (twins.tested.contains(own_targets[row])) {
          ++twins.trained[own_targets[row]];
        }
      }
    }
  });
  double with_twins = 0;
  double repeats = 0;
  double agreeing = 0;
  for (const auto& entry : by_inputs) {
    const Twins& twins = entry.second;
    for (const auto& target : twins.tested) {
      with_twins += twins.all_trained > 0 ? target.second : 0;
    }
    for (const auto& target : twins.trained) {
      repeats += twins.tested.at(target.first);
      agreeing += twins.tested.at(target.first) * target.second / twins.all_trained;
    }
  }
  const double share = repeats / static_cast<double>(test.rows());
  if (repeats >= least_rows && share >= least_share &&
      1 - agreeing / with_twins < (1 - chance_of_agreeing(test, targets)) / 2 &&
      share > 2 * static_cast<double>(training.rows()) * chance_of_agreeing(test, inputs)) {
    warn(rounded(100 * share, 2) +
         "% of the test rows repeat a training row, so the scores may be too good. Remove the "
         "duplicates, or keep rows that belong together on one side (--split-by-group).");
  }
}

void warn_of_dates(const Estimator& model, const Arguments& arguments) {
  const SplitBy& by = arguments.training.validation_by;
  const std::vector<ColumnFormat> inputs = model.csv_for_predict().formats;
  const auto dates = std::ranges::find(inputs, ColumnKind::date, &ColumnFormat::kind);
  if (dates != inputs.end() && arguments.test.empty() && by.time.empty() && by.group.empty()) {
    warn("the rows are dated by '" + dates->name +
         "', but were split at random. If the model is for later dates, the scores are too good: "
         "hold out the latest rows (--split-by-time).");
  }
}

template <class Model>
void warn_of_overfitting(const Model& model, const Problem& problem, const Json& scores) {
  const Table sample = problem.train.sample(sample_rows(problem.train));
  if (!has_a_whole_row(sample, problem.model.targets)) {
    return;
  }
  const auto own = model.evaluate(sample);
  std::string name = "rmse";
  double trained = 0;
  if constexpr (std::is_same_v<Model, DNNClassifier>) {
    name = "log_loss";
    trained = own.log_loss;
  } else {
    trained = own.rmse;
  }
  const double tested = scores["metrics"][name];
  const bool is_beaten = tested > scores["baselines"]["linear"][name];
  // A model that is nearly perfect on both may well be many times better on its own rows.
  const bool has_room = tested > 0.25 * scores["baselines"]["constant"][name].get<double>();
  if (has_room && trained < (is_beaten ? 0.7 : 0.3) * tested) {
    warn("the model has overfitted: its " + name + " is " + rounded(trained, 3) +
         " on the training rows and " + rounded(tested, 3) +
         " on the test rows. Leave out --epochs and --steps, so that the run chooses its length.");
  }
}

template <class Model>
void warn_of_all(const Model& model, const Problem& problem, const Arguments& arguments,
                 const Json& scores) {
  if (!problem.test) {
    return;
  }
  warn_of_repeats(model, problem, problem.test->sample(sample_rows(*problem.test)));
  warn_of_dates(model, arguments);
  if (problem.training.epochs || problem.training.steps) {
    warn_of_overfitting(model, problem, scores);
  }
}

}  // namespace

void warn_of_doubts(const DNNRegressor& model, const Problem& problem, const Arguments& arguments,
                    const Json& scores) {
  warn_of_all(model, problem, arguments, scores);
}

void warn_of_doubts(const DNNClassifier& model, const Problem& problem, const Arguments& arguments,
                    const Json& scores) {
  warn_of_all(model, problem, arguments, scores);
}

}  // namespace tensorlite::cli
