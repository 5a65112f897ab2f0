#include "nn/channel_norms.h"

#include <tensorlite/core/ops.h>

#include "core/fail.h"
#include "core/functions/statistics.h"
#include "nn/channels.h"

namespace tensorlite::detail {

Axes all_but_channels(std::int64_t rank) {
  Axes axes{0};
  for (std::int64_t axis = 2; axis < rank; ++axis) {
    axes.push_back(axis);
  }
  return axes;
}

void require_variance(const Tensor& x) {
  if (x.numel() < 2 * x.size(1) || x.numel() == 0) {
    fail(
        "BatchNorm: a variance needs two or more values per channel, and {} has {}. "
        "Use a larger batch, or drop a short last one.",
        x, std::min<std::int64_t>(x.numel(), 1));
  }
}

BatchStatistics batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                           double epsilon) {
  require_variance(x);
  const auto spread = [&x](const Tensor& v) {
    return v.defined() ? along_channels(v, x.dim()) : v;
  };
  const Normalized result =
      normalize(x, all_but_channels(x.dim()), true, epsilon, spread(weight), spread(bias));
  const double count = static_cast<double>(x.numel()) / static_cast<double>(x.size(1));
  return {result.values, result.mean.flatten(), result.variance.flatten() * (count / (count - 1))};
}

Tensor scaled_by_variance(const Tensor& centred, const Tensor& variance, const Tensor& weight,
                          const Tensor& bias, double epsilon) {
  const Tensor inverse_deviation = rsqrt(variance + epsilon);
  const Tensor scale = weight.defined() ? inverse_deviation * weight : inverse_deviation;
  const Tensor scaled = centred * along_channels(scale, centred.dim());
  return bias.defined() ? scaled + along_channels(bias, centred.dim()) : scaled;
}

Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight, const Tensor& bias,
                  double epsilon) {
  const std::int64_t each = x.size(1) / groups;
  const std::int64_t positions = Shape(x.shape().begin() + 2, x.shape().end()).numel();
  const auto by_group = [&](const Tensor& v) {
    return v.defined() ? v.reshape({groups, each, 1}) : v;
  };
  return normalize(x.reshape({x.size(0), groups, each, positions}), {2, 3}, true, epsilon,
                   by_group(weight), by_group(bias))
      .values.reshape(x.shape());
}

}  // namespace tensorlite::detail
