#pragma once

#include <tensorlite/nn/losses.h>

#include <vector>

#include "tables/estimator/target.h"

namespace tensorlite::detail {

/// A regressor's loss, as a function of an output's standardised error.
class ErrorLoss {
 public:
  ErrorLoss() = default;
  ErrorLoss(const DNNOptions& options, const FittedTarget& target);

  [[nodiscard]] double of(double error, std::int64_t output) const;
  /// For [rows, outputs].
  [[nodiscard]] Tensor of(const Tensor& output, const Tensor& labels, Reduction reduction) const;

  struct Smooth {
    double value;
    double slope;
  };
  /// A multiple of the loss with its corner rounded off, for a method that needs curvature.
  [[nodiscard]] Smooth smoothed(double error, std::int64_t output) const;

 private:
  RegressionLoss loss_ = RegressionLoss::mse;
  std::vector<double> settings_;  // Each output's quantile, or Huber delta.
  Tensor setting_row_;
};

}  // namespace tensorlite::detail
