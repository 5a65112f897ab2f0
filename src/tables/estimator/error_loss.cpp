#include "tables/estimator/error_loss.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include <cmath>

namespace tensorlite::detail {
namespace {

ErrorLoss::Smooth huber(double error, double delta) {
  const double slope = std::clamp(error, -delta, delta);
  return {slope * (error - slope / 2), slope};
}

}  // namespace

ErrorLoss::ErrorLoss(const DNNOptions& options, const FittedTarget& target) : loss_(options.loss) {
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

double ErrorLoss::of(double error, std::int64_t output) const {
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
  const Tensor error = output - labels;
  Tensor losses;
  if (loss_ == RegressionLoss::huber) {
    const Tensor slope = clamp(error, -setting_row_, setting_row_);
    losses = slope * (error - slope * 0.5);
  } else {
    losses = relu(error) - setting_row_ * error;
  }
  return reduction == Reduction::mean ? mean(losses) : losses;
}

ErrorLoss::Smooth ErrorLoss::smoothed(double error, std::int64_t output) const {
  constexpr double corner = 0.02;
  if (loss_ == RegressionLoss::mse) {
    return {error * error / 2, error};
  }
  if (loss_ == RegressionLoss::huber) {
    return huber(error, settings_[output]);
  }
  const Smooth rounded = huber(error, corner);
  const double tilt = 1 - 2 * settings_[output];
  return {rounded.value / corner + tilt * error, rounded.slope / corner + tilt};
}

}  // namespace tensorlite::detail
