#pragma once

#include <tensorlite/train/estimator.h>

#include <span>
#include <vector>

#include "tables/estimator/standard_error.h"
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

  enum class Figure : std::uint8_t { score, error };
  [[nodiscard]] RegressionScores of_target(std::size_t index, Figure figure = Figure::score) const;
  /// The mean over the targets.
  [[nodiscard]] RegressionScores regression(Figure figure = Figure::score) const;
  [[nodiscard]] ClassificationScores classification(Figure figure = Figure::score) const;
  /// The one that says most: the log loss, the pinball loss of quantiles, the deviance, or else the
  /// RMSE.
  [[nodiscard]] double main_score() const;

 private:
  struct Sums {
    Moments actual{};
    double squared = 0;
    Mean absolute{};
    Mean pinball{};
    Mean deviance{};
    std::vector<Mean> covered{};
    /// The squared error, the square of the target, the target and 1, all standardised.
    Scatter<4> scatter{};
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
  [[nodiscard]] double auc(Figure figure) const;

  const FittedTarget& target_;
  double weight_ = 0;
  std::vector<Sums> sums_;
  Mean correct_;
  Mean log_loss_;
  Mean precision_;
  Mean recall_;
  Tie squared_weights_{};  // Of all the rows of each class.
  std::vector<Tie> ties_;
  bool rounds_scores_ = false;
};

}  // namespace tensorlite::detail
