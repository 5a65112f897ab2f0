#pragma once

#include <tensorlite/train/estimator.h>

#include <span>
#include <vector>

#include "tables/estimator/target.h"

namespace tensorlite::detail {

/// What a probability of 0 counts as in a log loss.
inline constexpr double least_probability = 1e-15;

/// Adds up one predictor's scores over any number of examples, in bounded memory.
class Scorer {
 public:
  /// It refers to `target`.
  explicit Scorer(const FittedTarget& target);

  /// `predictions` is [rows, outputs], for some of the examples from `first` on.
  void add(const Examples& examples, std::span<const double> predictions, std::int64_t first = 0);

  [[nodiscard]] RegressionScores of_target(std::size_t index) const;
  /// The mean over the targets.
  [[nodiscard]] RegressionScores regression() const;
  [[nodiscard]] ClassificationScores classification() const;

 private:
  struct Sums {
    Moments actual{};
    double squared = 0;
    double absolute = 0;
    double pinball = 0;
    std::vector<double> covered{};
  };
  /// The weight of each class's rows at one probability of the second.
  struct Tie {
    double score;
    double negatives;
    double positives;
  };

  void add_numbers(const double* actual, const double* predicted, double weight);
  void add_class(std::int64_t label, std::span<const double> probabilities, double weight);
  [[nodiscard]] static std::vector<Tie> merged(std::vector<Tie> ties);

  const FittedTarget& target_;
  double weight_ = 0;
  std::vector<Sums> sums_;
  double correct_ = 0;
  double log_loss_ = 0;
  std::vector<Tie> ties_;
  bool rounds_scores_ = false;
};

}  // namespace tensorlite::detail
