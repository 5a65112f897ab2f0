#pragma once

#include <tensorlite/train/estimator.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tables/estimator/examples.h"

namespace tensorlite::detail {

/// How one numeric target is standardised.
struct TargetScale {
  double centre = 0;
  double scale = 0;  ///< 0 if it never varied.
  double minimum = 0;
  double maximum = 0;
  bool is_never_negative = false;

  [[nodiscard]] double standardised(double y) const { return scale > 0 ? (y - centre) / scale : 0; }
  [[nodiscard]] double lowest() const {
    return is_never_negative ? 0 : -std::numeric_limits<double>::infinity();
  }
  [[nodiscard]] double predicted(double output) const {
    return std::max(centre + scale * output, lowest());
  }
};

/// What a model's outputs stand for: the classes, or target after target, each with its quantiles.
struct FittedTarget {
  FittedTarget() = default;
  /// With no classes or scales yet.
  FittedTarget(Task kind, const DNNOptions& options)
      : task(kind),
        quantiles(options.loss == RegressionLoss::quantile ? options.quantiles
                                                           : std::vector<double>()),
        power(power_of(options)) {}

  [[nodiscard]] bool is_class() const { return task == Task::classification; }
  [[nodiscard]] std::int64_t per_target() const {
    return std::max<std::int64_t>(1, std::ssize(quantiles));
  }
  [[nodiscard]] std::int64_t outputs() const {
    return is_class() ? std::ssize(classes) : std::ssize(scales) * per_target();
  }
  [[nodiscard]] const TargetScale& scale_of(std::int64_t output) const {
    return scales[output / per_target()];
  }
  /// The output that best stands for a target.
  [[nodiscard]] std::int64_t central(std::size_t target) const;

  /// What one output of a regressor should be in each row.
  struct Labels {
    const double* first;
    std::int64_t stride;
    TargetScale scale;

    double operator()(std::int64_t row) const { return scale.standardised(first[row * stride]); }
  };
  [[nodiscard]] Labels labels(const std::vector<double>& targets, std::int64_t output) const {
    return {targets.data() + output / per_target(), std::ssize(scales), scale_of(output)};
  }

  /// Turns a part's [rows, outputs] into its answers: probabilities, or standardised predictions.
  /// Those of networks and trees stay within the training range, since they know nothing beyond.
  enum class Reach : std::uint8_t { training_range, any };
  void make_answers(std::span<double> values, Reach reach) const;
  /// Turns blended answers into predictions, for one unit of any exposure.
  void finish(std::span<double> answers) const;
  /// The class to predict for one row's finished probabilities.
  [[nodiscard]] std::int64_t decide(std::span<const double> probabilities) const;
  /// Throws Error if there is one, unless there are two classes.
  void set_threshold(std::optional<double> probability);

  Task task = Task::regression;
  std::vector<double> quantiles;
  double power = 0;  ///< As `power_of` gives it. Above 0, an output is the logarithm of an answer.
  std::vector<TargetScale> scales;
  std::vector<std::string> classes;
  /// By which training multiplied the classes' odds, and `finish` divides them. Empty for none.
  std::vector<double> class_weights;
  std::optional<double> threshold;
};

/// Turns one row's logits into probabilities.
void softmax_in_place(std::span<double> logits);

/// From a sample of the rows and the facts about all: by mean and deviation for the squared error,
/// by the mean alone for a product of effects, and for the others so that outliers play no part.
[[nodiscard]] std::vector<TargetScale> fit_scales(const Examples& sample, const ExampleFacts& facts,
                                                  const DNNOptions& options);
/// The answer that is best without looking at a row.
[[nodiscard]] std::vector<double> fit_constant(const FittedTarget& target, const Examples& sample,
                                               const ExampleFacts& facts);

}  // namespace tensorlite::detail
