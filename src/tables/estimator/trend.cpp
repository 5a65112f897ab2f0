#include "tables/estimator/trend.h"

#include <algorithm>
#include <cmath>

#include "data/shuffle.h"

namespace tensorlite::detail {
namespace {

constexpr std::int64_t most_trend_rows = 1000;
/// Of the training range: the part at its end whose rows are moved back.
constexpr double newest_share = 0.25;

/// [rows, outputs]: how much higher the answers for the newest rows are than `lag` before.
std::vector<double> rises_over(double lag, const FittedModel& model, const TrainingSet& set,
                               const Slot& lateness) {
  const FittedFeature& fitted = model.encoder.features()[lateness.feature];
  const double span = fitted.maximum - fitted.minimum;
  const double earliest = std::max(fitted.maximum - newest_share * span, fitted.minimum + lag);
  const std::vector<double> times = times_of(set, lateness);
  const Permutation order(std::ssize(times), hash_text("trend"));
  EncodedRows pairs{.slots = set.held.encoded.slots};
  for (std::int64_t place = 0; place < std::ssize(times) && pairs.rows < 2 * most_trend_rows;
       ++place) {
    if (const std::int64_t row = order(place); times[row] >= earliest) {
      for (const double time : {times[row], times[row] - lag}) {
        pairs.values.insert(pairs.values.end(), set.held.encoded.row(row),
                            set.held.encoded.row(row + 1));
        model.encoder.set_time(lateness, time, &pairs.values[pairs.rows++ * pairs.slots]);
      }
    }
  }
  const std::vector<double> answers = model.blended(pairs, {0, pairs.rows});
  const std::int64_t outputs = model.target.outputs();
  std::vector<double> rises(answers.size() / 2);
  for (std::int64_t i = 0; i < std::ssize(rises); ++i) {
    const std::int64_t now = i + i / outputs * outputs;
    rises[i] = answers[now] - answers[now + outputs];
  }
  return rises;
}

std::vector<double> means_by_output(const std::vector<double>& values, std::size_t outputs) {
  std::vector<double> means(outputs);
  for (std::size_t i = 0; i < values.size(); ++i) {
    means[i % outputs] +=
        values[i] * static_cast<double>(outputs) / static_cast<double>(values.size());
  }
  return means;
}

/// By output, for the whole width of the training range.
std::vector<double> slopes_over(double lag, const FittedModel& model, const TrainingSet& set,
                                const Slot& lateness) {
  const FittedFeature& fitted = model.encoder.features()[lateness.feature];
  std::vector<double> slopes =
      means_by_output(rises_over(lag, model, set, lateness), model.target.outputs());
  for (double& slope : slopes) {
    slope *= (fitted.maximum - fitted.minimum) / lag;
  }
  return slopes;
}

/// The gentler of two slopes, or none if they disagree: a step or a hump is no trend.
double safer(double one, double other) {
  return one * other <= 0 ? 0 : std::abs(one) < std::abs(other) ? one : other;
}

}  // namespace

std::vector<double> times_of(const TrainingSet& set, const Slot& lateness) {
  const FittedFeature& fitted = set.model.encoder.features()[lateness.feature];
  const Column column = as_input(set.table, fitted.feature.column);
  std::vector<double> times(column.size());
  std::ranges::transform(column.numbers(), times.begin(),
                         [&](double time) { return std::isnan(time) ? fitted.median : time; });
  return times;
}

std::vector<double> changes_in_a_period(const FittedModel& model, const TrainingSet& set,
                                        const Slot& lateness) {
  const double period = model.encoder.features()[lateness.feature].period.value_or(0);
  std::vector<double> rises = rises_over(period, model, set, lateness);
  const std::vector<double> usual = means_by_output(rises, model.target.outputs());
  for (std::size_t i = 0; i < rises.size(); ++i) {
    rises[i] = std::abs(rises[i] - usual[i % usual.size()]);
  }
  return means_by_output(rises, usual.size());
}

std::vector<Trend> fit_trends(const FittedModel& model, const TrainingSet& set) {
  std::vector<Trend> trends;
  for (std::int64_t index = 0; index < std::ssize(model.encoder.slots()); ++index) {
    const Slot& slot = model.encoder.slots()[index];
    if (slot.kind != Slot::Kind::lateness) {
      continue;
    }
    const FittedFeature& fitted = model.encoder.features()[slot.feature];
    if (const double period = fitted.period.value_or(0); period > 0) {
      trends.push_back({index, slopes_over(period, model, set, slot)});
      continue;
    }
    const double span = fitted.maximum - fitted.minimum;
    std::vector<double> slopes = slopes_over(span / 2, model, set, slot);
    std::ranges::transform(slopes, slopes_over(span / 4, model, set, slot), slopes.begin(), safer);
    trends.push_back({index, std::move(slopes)});
  }
  return trends;
}

}  // namespace tensorlite::detail
