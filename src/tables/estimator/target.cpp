#include "tables/estimator/target.h"

#include <cmath>

#include "core/fail.h"
#include "tables/cells/cells.h"

namespace tensorlite::detail {
namespace {

/// One target's values, in order, with the weight of all up to each.
class Distribution {
 public:
  Distribution(const Examples& sample, std::size_t target) {
    const std::size_t targets = sample.targets.size() / sample.table.rows();
    for (std::int64_t row = 0; row < sample.table.rows(); ++row) {
      entries_.emplace_back(sample.targets[row * targets + target], sample.weight(row));
    }
    std::ranges::sort(entries_);
    for (std::size_t i = 1; i < entries_.size(); ++i) {
      entries_[i].second += entries_[i - 1].second;
    }
  }

  [[nodiscard]] double quantile(double share) const {
    return std::ranges::lower_bound(entries_, share * entries_.back().second, {}, &Entry::second)
        ->first;
  }

 private:
  using Entry = std::pair<double, double>;
  std::vector<Entry> entries_;
};

void divide_odds(std::span<double> probabilities, std::span<const double> divisors) {
  double total = 0;
  for (std::size_t c = 0; c < probabilities.size(); ++c) {
    probabilities[c] /= divisors[c];
    total += probabilities[c];
  }
  for (double& probability : probabilities) {
    probability /= total;
  }
}

}  // namespace

void softmax_in_place(std::span<double> logits) {
  const double largest = *std::ranges::max_element(logits);
  double total = 0;
  for (double& x : logits) {
    x = x == largest ? 1 : std::exp(x - largest);
    total += x;
  }
  for (double& x : logits) {
    x /= total;
  }
}

std::int64_t FittedTarget::central(std::size_t target) const {
  const auto nearest =
      std::ranges::min_element(quantiles, {}, [](double q) { return std::abs(q - 0.5); });
  return static_cast<std::int64_t>(target) * per_target() + (nearest - quantiles.begin());
}

void FittedTarget::make_answers(std::span<double> values, Reach reach) const {
  const std::int64_t width = outputs();
  if (is_class()) {
    for (std::size_t first = 0; first < values.size(); first += width) {
      softmax_in_place(values.subspan(first, width));
    }
    return;
  }
  for (std::int64_t k = 0; k < width && (power > 0 || reach == Reach::training_range); ++k) {
    const TargetScale& scale = scale_of(k);
    const double low = scale.standardised(scale.minimum);
    const double high = scale.standardised(scale.maximum);
    for (std::size_t i = k; i < values.size(); i += width) {
      values[i] = std::clamp(power > 0 ? std::exp(values[i]) : values[i], low, high);
    }
  }
}

void FittedTarget::finish(std::span<double> answers) const {
  if (is_class()) {
    for (std::size_t first = 0; !class_weights.empty() && first < answers.size();
         first += classes.size()) {
      divide_odds(answers.subspan(first, classes.size()), class_weights);
    }
    std::ranges::transform(answers, answers.begin(), [](double p) { return std::min(p, 1.0); });
    return;
  }
  for (std::int64_t k = 0, width = outputs(); k < width; ++k) {
    const TargetScale& scale = scale_of(k);
    const bool follows_another = k % per_target() > 0;
    for (std::size_t i = k; i < answers.size(); i += width) {
      const double y = scale.predicted(answers[i]);
      answers[i] = follows_another ? std::max(y, answers[i - 1]) : y;
    }
  }
}

std::int64_t FittedTarget::decide(std::span<const double> probabilities) const {
  if (threshold) {
    return probabilities[1] >= *threshold ? 1 : 0;
  }
  const auto worth = [&](std::int64_t c) {
    return probabilities[c] * (class_weights.empty() ? 1 : class_weights[c]);
  };
  std::int64_t best = 0;
  for (std::int64_t c = 1; c < std::ssize(probabilities); ++c) {
    best = worth(c) > worth(best) ? c : best;
  }
  return best;
}

void FittedTarget::set_threshold(std::optional<double> probability) {
  if (probability && classes.size() != 2) {
    fail(
        "a threshold is for two classes, but there are {}: {}. Leave it out, or weigh the classes.",
        classes.size(), shown(classes));
  }
  threshold = probability;
}

std::vector<TargetScale> fit_scales(const Examples& sample, const ExampleFacts& facts,
                                    const DNNOptions& options) {
  std::vector<TargetScale> scales;
  const RegressionLoss loss = options.loss;
  for (const Moments& moments : facts.targets) {
    TargetScale scale{moments.mean, std::sqrt(moments.variance()), moments.minimum, moments.maximum,
                      moments.minimum >= 0};
    if (power_of(options) > 0) {
      Moments rates;
      for (std::int64_t row = 0; row < sample.table.rows(); ++row) {
        rates.add(sample.targets[row * facts.targets.size() + scales.size()], sample.weight(row));
      }
      scale = {0, rates.mean, 0, options.exposure_column.empty() ? moments.maximum : rates.maximum,
               true};
    } else if (loss != RegressionLoss::mse) {
      const Distribution values(sample, scales.size());
      const double interquartile = values.quantile(0.75) - values.quantile(0.25);
      scale.centre = values.quantile(0.5);
      scale.scale = interquartile > 0 ? interquartile : scale.scale;
    }
    scales.push_back(scale);
  }
  return scales;
}

std::vector<double> fit_constant(const FittedTarget& target, const Examples& sample,
                                 const ExampleFacts& facts) {
  std::vector<double> constant(target.outputs(), target.power > 0 ? 1 : 0);  // The mean or median.
  if (target.is_class()) {
    std::ranges::transform(facts.class_weights, constant.begin(),
                           [&](double weight) { return weight / facts.weight; });
  }
  for (std::size_t t = 0; t < target.scales.size() && !target.quantiles.empty(); ++t) {
    const Distribution values(sample, t);
    std::ranges::transform(
        target.quantiles, constant.begin() + static_cast<std::int64_t>(t) * target.per_target(),
        [&](double share) { return target.scales[t].standardised(values.quantile(share)); });
  }
  return constant;
}

}  // namespace tensorlite::detail
