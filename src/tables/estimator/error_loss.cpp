#include "tables/estimator/error_loss.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include <cmath>

namespace tensorlite::detail {
namespace {

/// A logarithm beyond this is no answer, and its power might overflow.
constexpr double wildest_log = 30;

ErrorLoss::Smooth huber(double error, double delta) {
  const double slope = std::clamp(error, -delta, delta);
  return {slope * (error - slope / 2), slope};
}

}  // namespace

double deviance(double predicted, double actual, double power) {
  const double mean = std::max(predicted, 1e-30);
  if (power == 1) {
    return 2 * ((actual > 0 ? actual * std::log(actual / mean) : 0) - actual + mean);
  }
  return 2 * (std::pow(actual, 2 - power) / ((1 - power) * (2 - power)) +
              std::pow(mean, 1 - power) * (mean / (2 - power) - actual / (1 - power)));
}

ErrorLoss::ErrorLoss(const DNNOptions& options, const FittedTarget& target)
    : loss_(options.loss), power_(target.power) {
  for (std::int64_t k = 0; k < target.outputs() && !target.is_class(); ++k) {
    const double scale = target.scale_of(k).scale;
    settings_.push_back(loss_ == RegressionLoss::quantile
                            ? target.quantiles[k % target.per_target()]
                        : loss_ == RegressionLoss::mae     ? 0.5
                        : options.huber_delta && scale > 0 ? *options.huber_delta / scale
                                                           : 1);
  }
  setting_row_ = tensor(settings_).to(float32);
}

double ErrorLoss::of(double error, double label, std::int64_t output) const {
  if (power_ > 0) {
    return deviance(label + error, label, power_);
  }
  switch (loss_) {
    case RegressionLoss::mae:
      return std::abs(error);
    case RegressionLoss::huber:
      return huber(error, settings_[output]).value;
    case RegressionLoss::quantile:
      return std::max(error, 0.0) - settings_[output] * error;
    default:
      return error * error;
  }
}

Tensor ErrorLoss::of(const Tensor& output, const Tensor& labels, Reduction reduction) const {
  if (loss_ == RegressionLoss::mse) {
    return mse_loss(output, labels, {reduction});
  }
  if (loss_ == RegressionLoss::mae) {
    return mae_loss(output, labels, {reduction});
  }
  Tensor losses;
  if (power_ > 0) {  // Half the deviance, but for a term that the output has no part in.
    const Tensor z = clamp(output, -wildest_log, wildest_log);
    losses = power_ == 1 ? exp(z) - labels * z
                         : exp(z * (2 - power_)) / (2 - power_) +
                               labels * exp(z * (1 - power_)) / (power_ - 1);
  } else if (const Tensor error = output - labels; loss_ == RegressionLoss::huber) {
    const Tensor slope = clamp(error, -setting_row_, setting_row_);
    losses = slope * (error - slope * 0.5);
  } else {
    losses = relu(error) - setting_row_ * error;
  }
  return reduction == Reduction::mean ? mean(losses) : losses;
}

ErrorLoss::Smooth ErrorLoss::smoothed(double value, double label, std::int64_t output) const {
  constexpr double corner = 0.02;
  if (power_ > 0) {
    const double z = std::clamp(value, -wildest_log, wildest_log);
    const double rising = std::exp((2 - power_) * z);
    const double falling = label * std::exp((1 - power_) * z);
    return {deviance(std::exp(z), label, power_) / 2, rising - falling,
            (2 - power_) * rising + (power_ - 1) * falling};
  }
  const double error = value - label;
  if (loss_ == RegressionLoss::mse) {
    return {error * error / 2, error};
  }
  if (loss_ == RegressionLoss::huber) {
    return huber(error, settings_[output]);
  }
  const Smooth rounded = huber(error, corner);
  const double tilt = 1 - 2 * settings_[output];
  return {rounded.value / corner + tilt * error, rounded.slope / corner + tilt, 2};
}

}  // namespace tensorlite::detail
