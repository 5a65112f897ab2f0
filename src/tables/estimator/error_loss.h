#pragma once

#include <tensorlite/nn/losses.h>

#include <vector>

#include "tables/estimator/target.h"

namespace tensorlite::detail {

/// The loss of the Tweedie family of this `power`, of which 1 is Poisson's. It is 0 for a hit.
[[nodiscard]] double deviance(double predicted, double actual, double power);

/// A regressor's loss, for a standardised label.
class ErrorLoss {
 public:
  ErrorLoss() = default;
  ErrorLoss(const DNNOptions& options, const FittedTarget& target);

  /// `error` is by how much an answer is above the label.
  [[nodiscard]] double of(double error, double label, std::int64_t output) const;
  /// For a network's [rows, outputs].
  [[nodiscard]] Tensor of(const Tensor& output, const Tensor& labels, Reduction reduction) const;

  struct Smooth {
    double value;
    double slope;
    double curvature = 1;  ///< Or, for a loss with a corner, what it amounts to over many rows.
  };
  /// A multiple of the loss with its corner rounded off, for a method that needs curvature. `value`
  /// is an output.
  [[nodiscard]] Smooth smoothed(double value, double label, std::int64_t output) const;

 private:
  RegressionLoss loss_ = RegressionLoss::mse;
  double power_ = 0;
  std::vector<double> settings_;  // Each output's quantile, or Huber delta.
  Tensor setting_row_;
};

}  // namespace tensorlite::detail
