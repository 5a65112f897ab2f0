#include "tables/estimator/metrics.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tables/estimator/error_loss.h"

namespace tensorlite::detail {
namespace {

/// Beyond this many rows, the AUC takes probabilities whose odds are within 0.1% as tied.
constexpr std::size_t most_ties = 250'000;

double ratio_or_nan(double above, double below) {
  return below > 0 ? above / below : std::numeric_limits<double>::quiet_NaN();
}

double rounded_log_odds(double probability) {
  return std::round(1000 * std::clamp(std::log(probability / (1 - probability)), -40.0, 40.0));
}

double unit_of(const TargetScale& scale) { return scale.scale > 0 ? scale.scale : 1; }

double figure_of(const Mean& mean, Scorer::Figure figure) {
  return figure == Scorer::Figure::score ? mean.value() : mean.error();
}

double share_of(const Mean& mean, Scorer::Figure figure) {
  return figure == Scorer::Figure::score ? mean.value() : mean.share_error();
}

}  // namespace

Scorer::Scorer(const FittedTarget& target)
    : target_(target),
      sums_(target.scales.size(), {.covered = std::vector<Mean>(target.quantiles.size())}) {}

void Scorer::add(const Examples& examples, std::span<const double> predictions,
                 std::int64_t first) {
  const std::int64_t outputs = target_.outputs();
  for (std::int64_t row = first; row < first + std::ssize(predictions) / outputs; ++row) {
    const std::span<const double> own = predictions.subspan((row - first) * outputs, outputs);
    weight_ += examples.weight(row);
    if (target_.is_class()) {
      add_class(static_cast<std::int64_t>(examples.targets[row]), own, examples.weight(row));
    } else {
      add_numbers(&examples.targets[row * sums_.size()], own.data(), examples.weight(row));
    }
  }
}

void Scorer::add_numbers(const double* actual, const double* predicted, double weight) {
  const std::vector<double>& quantiles = target_.quantiles;
  for (std::size_t t = 0; t < sums_.size(); ++t) {
    Sums& sums = sums_[t];
    const double error = predicted[target_.central(t)] - actual[t];
    sums.actual.add(actual[t], weight);
    sums.squared += weight * error * error;
    sums.absolute.add(std::abs(error), weight);
    const double unit = unit_of(target_.scales[t]);
    const double offset = (actual[t] - target_.scales[t].centre) / unit;
    sums.scatter.add({(error / unit) * (error / unit), offset * offset, offset, 1}, weight);
    double pinball = 0;
    for (std::size_t q = 0; q < quantiles.size(); ++q) {
      const double above = predicted[t * quantiles.size() + q] - actual[t];
      pinball +=
          (std::max(above, 0.0) - quantiles[q] * above) / static_cast<double>(quantiles.size());
      sums.covered[q].add(above >= 0 ? 1 : 0, weight);
    }
    sums.pinball.add(pinball, weight);
    if (target_.power > 0) {
      sums.deviance.add(deviance(predicted[t], actual[t], target_.power), weight);
    }
  }
}

void Scorer::add_class(std::int64_t label, std::span<const double> probabilities, double weight) {
  const std::int64_t chosen = target_.decide(probabilities);
  const double is_right = chosen == label ? 1 : 0;
  correct_.add(is_right, weight);
  log_loss_.add(-std::log(std::max(label < 0 ? 0 : probabilities[label], least_probability)),
                weight);
  if (probabilities.size() != 2) {
    return;
  }
  if (chosen == 1) {
    precision_.add(is_right, weight);
  }
  if (label == 1) {
    recall_.add(is_right, weight);
  }
  squared_weights_.negatives += label == 0 ? weight * weight : 0;
  squared_weights_.positives += label == 1 ? weight * weight : 0;
  if (ties_.size() == most_ties) {
    for (Tie& tie : ties_) {
      tie.score = rounds_scores_ ? tie.score : rounded_log_odds(tie.score);
    }
    rounds_scores_ = true;
    ties_ = merged(std::move(ties_));
  }
  ties_.push_back({rounds_scores_ ? rounded_log_odds(probabilities[1]) : probabilities[1],
                   label == 0 ? weight : 0, label == 1 ? weight : 0});
}

std::vector<Scorer::Tie> Scorer::merged(std::vector<Tie> ties) {
  std::erase_if(ties, [](const Tie& tie) { return std::isnan(tie.score); });
  std::ranges::sort(ties, {}, &Tie::score);
  std::size_t count = 0;
  for (const Tie& tie : ties) {
    if (count > 0 && ties[count - 1].score == tie.score) {
      ties[count - 1].negatives += tie.negatives;
      ties[count - 1].positives += tie.positives;
    } else {
      ties[count++] = tie;
    }
  }
  ties.resize(count);
  return ties;
}

RegressionScores Scorer::of_target(std::size_t index, Figure figure) const {
  const Sums& sums = sums_[index];
  const double rmse = std::sqrt(sums.squared / weight_);
  const double unexplained = ratio_or_nan(sums.squared / weight_, sums.actual.variance());
  RegressionScores scores{
      .rmse = rmse, .mae = figure_of(sums.absolute, figure), .r2 = 1 - unexplained};
  if (figure == Figure::error) {  // To first order, as the two are no means.
    const double unit = unit_of(target_.scales[index]);
    const double size = rmse / unit;
    const double shift = (sums.actual.mean - target_.scales[index].centre) / unit;
    scores.rmse = unit * sums.scatter.error({1, 0, 0, -size * size}) / (size > 0 ? 2 * size : 1);
    scores.r2 = ratio_or_nan(sums.scatter.error({1, -unexplained, 2 * unexplained * shift,
                                                 -unexplained * shift * shift}),
                             sums.actual.variance() / unit / unit);
  }
  if (target_.power > 0) {
    scores.deviance = figure_of(sums.deviance, figure);
  }
  for (const Mean& covered : sums.covered) {
    scores.pinball = figure_of(sums.pinball, figure);
    scores.coverage.push_back(share_of(covered, figure));
  }
  return scores;
}

RegressionScores Scorer::regression(Figure figure) const {
  const auto count = static_cast<double>(sums_.size());
  RegressionScores mean{.coverage = std::vector<double>(target_.quantiles.size())};
  for (std::size_t t = 0; t < sums_.size(); ++t) {
    const RegressionScores scores = of_target(t, figure);
    mean.rmse += scores.rmse / count;
    mean.mae += scores.mae / count;
    mean.r2 += scores.r2 / count;
    if (scores.pinball) {
      mean.pinball = mean.pinball.value_or(0) + *scores.pinball / count;
    }
    if (scores.deviance) {
      mean.deviance = mean.deviance.value_or(0) + *scores.deviance / count;
    }
    for (std::size_t q = 0; q < mean.coverage.size(); ++q) {
      mean.coverage[q] += scores.coverage[q] / count;
    }
  }
  return mean;
}

/// The chance that a row of the second class outscores one of the first; ties count half. Its error
/// is DeLong's, from how that chance varies among the rows of each class.
double Scorer::auc(Figure figure) const {
  const std::vector<Tie> ties = merged(ties_);
  Tie all{};
  double area = 0;
  for (const Tie& tie : ties) {
    area += tie.positives * (all.negatives + tie.negatives / 2);
    all.negatives += tie.negatives;
    all.positives += tie.positives;
  }
  const double chance = ratio_or_nan(area, all.negatives * all.positives);
  if (figure == Figure::score || std::isnan(chance)) {
    return chance;
  }
  Tie below{};
  Tie variance{};
  for (const Tie& tie : ties) {
    const double of_positive = (below.negatives + tie.negatives / 2) / all.negatives - chance;
    const double of_negative = 1 - (below.positives + tie.positives / 2) / all.positives - chance;
    variance.positives += tie.positives / all.positives * of_positive * of_positive;
    variance.negatives += tie.negatives / all.negatives * of_negative * of_negative;
    below.negatives += tie.negatives;
    below.positives += tie.positives;
  }
  return std::sqrt(variance.positives * squared_weights_.positives / all.positives / all.positives +
                   variance.negatives * squared_weights_.negatives / all.negatives / all.negatives);
}

ClassificationScores Scorer::classification(Figure figure) const {
  ClassificationScores scores{.accuracy = share_of(correct_, figure),
                              .log_loss = figure_of(log_loss_, figure)};
  if (target_.outputs() == 2) {
    scores.auc = auc(figure);
    scores.precision = share_of(precision_, figure);
    scores.recall = share_of(recall_, figure);
  }
  return scores;
}

double Scorer::main_score() const {
  if (target_.is_class()) {
    return log_loss_.value();
  }
  const RegressionScores scores = regression();
  return scores.pinball.value_or(scores.deviance.value_or(scores.rmse));
}

}  // namespace tensorlite::detail
