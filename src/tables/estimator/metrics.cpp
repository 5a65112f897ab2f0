#include "tables/estimator/metrics.h"

#include <algorithm>
#include <cmath>
#include <limits>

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

}  // namespace

Scorer::Scorer(const FittedTarget& target)
    : target_(target),
      sums_(target.scales.size(), {.covered = std::vector<double>(target.quantiles.size())}) {}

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
    sums.absolute += weight * std::abs(error);
    for (std::size_t q = 0; q < quantiles.size(); ++q) {
      const double above = predicted[t * quantiles.size() + q] - actual[t];
      sums.pinball += weight * (std::max(above, 0.0) - quantiles[q] * above);
      sums.covered[q] += above >= 0 ? weight : 0;
    }
  }
}

void Scorer::add_class(std::int64_t label, std::span<const double> probabilities, double weight) {
  correct_ += std::ranges::max_element(probabilities) - probabilities.begin() == label ? weight : 0;
  log_loss_ -= weight * std::log(std::max(label < 0 ? 0 : probabilities[label], least_probability));
  if (probabilities.size() != 2) {
    return;
  }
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

RegressionScores Scorer::of_target(std::size_t index) const {
  const Sums& sums = sums_[index];
  RegressionScores scores{.rmse = std::sqrt(sums.squared / weight_),
                          .mae = sums.absolute / weight_,
                          .r2 = 1 - ratio_or_nan(sums.squared / weight_, sums.actual.variance())};
  for (const double covered : sums.covered) {
    scores.pinball = sums.pinball / weight_ / static_cast<double>(sums.covered.size());
    scores.coverage.push_back(covered / weight_);
  }
  return scores;
}

RegressionScores Scorer::regression() const {
  const auto count = static_cast<double>(sums_.size());
  RegressionScores mean{.coverage = std::vector<double>(target_.quantiles.size())};
  for (std::size_t t = 0; t < sums_.size(); ++t) {
    const RegressionScores scores = of_target(t);
    mean.rmse += scores.rmse / count;
    mean.mae += scores.mae / count;
    mean.r2 += scores.r2 / count;
    if (scores.pinball) {
      mean.pinball = mean.pinball.value_or(0) + *scores.pinball / count;
    }
    for (std::size_t q = 0; q < mean.coverage.size(); ++q) {
      mean.coverage[q] += scores.coverage[q] / count;
    }
  }
  return mean;
}

ClassificationScores Scorer::classification() const {
  ClassificationScores scores{.accuracy = correct_ / weight_, .log_loss = log_loss_ / weight_};
  if (target_.outputs() == 2) {
    // The chance that a row of the second class outscores one of the first; ties count half.
    Tie all{};
    double area = 0;
    for (const Tie& tie : merged(ties_)) {
      area += tie.positives * (all.negatives + tie.negatives / 2);
      all.negatives += tie.negatives;
      all.positives += tie.positives;
    }
    scores.auc = ratio_or_nan(area, all.negatives * all.positives);
  }
  return scores;
}

}  // namespace tensorlite::detail
