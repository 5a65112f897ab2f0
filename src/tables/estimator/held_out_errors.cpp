#include "tables/estimator/held_out_errors.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "data/shuffle.h"
#include "tables/estimator/trend.h"

namespace tensorlite::detail {
namespace {

constexpr std::size_t most_drifts = 3;

Examples examples_of(const FittedModel& model, const Table& table) {
  return ExampleSelector(model.options, model.target.classes).select(table);
}

/// Rows drawn at random say nothing of how the data moves on. So quick trees predict half of the
/// newest tenth twice: from the older rows alone, and from those and the other half. Gives
/// what the first way adds to the errors of each target, in units of the second way's.
std::vector<double> drift_by_trees(const TrainingSet& set, const Trend& trend) {
  constexpr std::size_t least_rows = 20;
  const Slot& lateness = set.model.encoder.slots()[trend.slot];
  const FittedFeature& fitted = set.model.encoder.features()[lateness.feature];
  const std::vector<double> times = times_of(set, lateness);
  std::vector<double> sorted = times;
  std::ranges::sort(sorted);
  const auto first_new = std::ranges::lower_bound(sorted, sorted[sorted.size() * 9 / 10]);
  if (first_new == sorted.begin()) {
    return {};
  }
  const double cut = *(first_new - 1);
  std::vector<std::int64_t> order = all_rows(std::ssize(times));
  shuffle_rows(order, hash_text("drift"));
  Fold ahead;
  Fold among;
  bool is_predicted = false;
  for (const std::int64_t row : order) {
    if (times[row] <= cut) {
      ahead.training.push_back(row);
    } else if (is_predicted = !is_predicted; is_predicted) {
      among.validation.push_back(row);
      continue;
    }
    among.training.push_back(row);
  }
  ahead.validation = among.validation;
  const std::vector<double> errors =
      ahead.validation.size() < least_rows ? std::vector<double>() : rough_outcomes(set, ahead);
  if (errors.empty()) {
    return {};
  }
  const std::vector<double> usual_errors = rough_outcomes(set, among);
  std::vector<double> factors;
  for (std::size_t target = 0; target < set.model.target.scales.size(); ++target) {
    const std::int64_t output = set.model.target.central(target);
    double sum = 0;
    double usual_sum = 0;
    for (std::size_t i = 0; i < ahead.validation.size(); ++i) {
      const double late = (times[ahead.validation[i]] - cut) / (fitted.maximum - fitted.minimum);
      sum += std::abs(errors[i * trend.slopes.size() + output] + trend.slopes[output] * late);
      usual_sum += std::abs(usual_errors[i * trend.slopes.size() + output]);
    }
    factors.push_back(usual_sum > 0 && sum > usual_sum ? std::sqrt(std::pow(sum / usual_sum, 2) - 1)
                                                       : 0);
  }
  return factors;
}

/// The same for a time with seasons, where the model goes by the period before.
std::vector<double> drift_by_seasons(const TrainingSet& set, const FittedModel& model,
                                     const Trend& trend, std::span<const double> errors) {
  const std::vector<double> changes =
      changes_in_a_period(model, set, model.encoder.slots()[trend.slot]);
  std::vector<double> factors;
  for (std::size_t target = 0; target < model.target.scales.size(); ++target) {
    double sum = 0;
    double rows = 0;
    for (std::size_t i = model.target.central(target); i < errors.size(); i += changes.size()) {
      sum += std::abs(errors[i]);
      ++rows;
    }
    factors.push_back(sum > 0 ? changes[model.target.central(target)] * rows / sum : 0);
  }
  return factors;
}

/// As in a random walk, the `drift` at the lateness `first` grows with the root of the time.
Spread::Term widening(double drift, double first) {
  constexpr double widest = 10;
  constexpr int doublings = 6;
  Spread::Term term{.edges = {std::numeric_limits<float>::min()}, .factors = {1}};
  for (int step = 0; step <= doublings; ++step) {
    const double times = std::exp2(step);
    term.factors.push_back(std::hypot(1, std::min(drift, widest) * std::sqrt(times)));
    term.edges.push_back(first * times * std::numbers::sqrt2);
  }
  term.edges.pop_back();
  return term;
}

std::vector<Spread::Term> drift_of(const TrainingSet& set, const FittedModel& model,
                                   const Trend& trend, std::span<const double> errors) {
  constexpr double middle_of_newest = 0.05;
  const FittedFeature& fitted = model.encoder.features()[model.encoder.slots()[trend.slot].feature];
  const double period = fitted.period.value_or(0) / (fitted.maximum - fitted.minimum);
  std::vector<Spread::Term> terms;
  for (const double drift :
       period > 0 ? drift_by_seasons(set, model, trend, errors) : drift_by_trees(set, trend)) {
    terms.push_back(widening(drift, period > 0 ? period : middle_of_newest));
  }
  return terms;
}

}  // namespace

HeldOutErrors::HeldOutErrors(const Stage& stage, const Blend& blend, const FittedModel& model)
    : time_column_(stage.options().validation_by.time) {
  const TrainingSet& set = stage.set();
  if (model.target.is_class() || stage.recipe().has_fixed_length()) {
    return;
  }
  if (set.validation) {
    add(model, *set.validation);
  } else {
    const std::vector<Fold>& folds = stage.recipe().folds();
    const std::vector<std::int64_t> rows =
        time_column_.empty() ? validation_rows_of(folds) : folds[0].validation;
    const std::int64_t outputs = model.target.outputs();
    std::vector<double> answers(rows.size() * outputs);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      for (std::int64_t k = 0; k < outputs; ++k) {
        answers[i * outputs + k] = blend.outcomes[i * outputs + k] + set.label(rows[i], k);
      }
      model.finish(set.held.encoded.row(rows[i]), std::span(answers).subspan(i * outputs, outputs));
    }
    parts_.push_back({examples_of(model, set.table.take(rows)), std::move(answers)});
  }
  for (const Trend& trend : model.trends) {
    if (time_column_.empty() && !stage.options().validation && drifts_.size() < most_drifts) {
      drifts_[model.column_of(trend)] = drift_of(set, model, trend, blend.outcomes);
    }
  }
}

void HeldOutErrors::add(const FittedModel& model, const Table& table) {
  if (!model.target.is_class()) {
    Examples examples = examples_of(model, model.with_own_names(table, nullptr));
    std::vector<double> predictions = model.predict(examples.table);
    parts_.push_back({std::move(examples), std::move(predictions)});
  }
}

std::vector<Calibration> HeldOutErrors::calibrations(const FittedModel& model) const {
  std::vector<EncodedRows> encoded;
  encoded.reserve(parts_.size());
  for (const Rows& part : parts_) {
    encoded.push_back(model.encoder.encode(part.examples.table));
  }
  const std::size_t targets = parts_.empty() ? 0 : model.target.scales.size();
  std::vector<Calibration> all;
  for (std::size_t target = 0; target < targets; ++target) {
    std::vector<HeldOutRow> rows;
    for (std::size_t p = 0; p < parts_.size(); ++p) {
      for (std::int64_t row = 0; row < encoded[p].rows; ++row) {
        const double prediction =
            parts_[p].predictions[row * model.target.outputs() + model.target.central(target)];
        rows.push_back({encoded[p].row(row), prediction,
                        std::abs(prediction - parts_[p].examples.targets[row * targets + target])});
      }
    }
    Calibration& calibration = all.emplace_back(calibrate(model.encoder, rows, time_column_));
    for (const Trend& trend : model.trends) {
      if (const auto found = drifts_.find(model.column_of(trend));
          found != drifts_.end() && !found->second.empty()) {
        calibration.spread.terms.emplace_back(found->second[target]).slot = trend.slot;
      }
    }
  }
  return all;
}

}  // namespace tensorlite::detail
