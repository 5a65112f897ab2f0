#include <tensorlite/autograd/autograd.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/nn/normalization.h>

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "core/functions/statistics.h"
#include "nn/channel_norms.h"
#include "nn/channels.h"
#include "nn/lengths.h"

namespace tensorlite::nn {
namespace {

using detail::along_channels;
using detail::fail;

void require_epsilon(std::string_view layer, double epsilon) {
  if (!std::isfinite(epsilon) || epsilon < 0) {
    fail("{}: epsilon is {}. Give a small number that is not negative.", layer, epsilon);
  }
}

void require_sizes(std::string_view layer, const Shape& shape) {
  if (shape.empty() || *std::min_element(shape.begin(), shape.end()) < 1) {
    fail("{}: cannot normalise over the shape {}. Give one or more positive sizes.", layer, shape);
  }
}

/// The last axes of `x`, which have to be of `shape`.
Axes last_axes(std::string_view layer, const Tensor& x, const Shape& shape) {
  const std::int64_t first = x.dim() - std::ssize(shape);
  if (first < 0 || !is_floating(x.dtype()) ||
      !std::equal(shape.begin(), shape.end(), x.shape().begin() + first)) {
    fail("{}: the input is {}. Pass a floating-point tensor whose last sizes are {}.", layer, x,
         shape);
  }
  Axes axes;
  for (std::int64_t axis = first; axis < x.dim(); ++axis) {
    axes.push_back(axis);
  }
  return axes;
}

void require_channels(std::string_view layer, const Tensor& x, std::int64_t channels) {
  if (x.dim() < 2 || x.size(1) != channels || !is_floating(x.dtype())) {
    fail("{}: the input is {}. Pass a floating-point tensor of shape [rows, {}, ...].", layer, x,
         channels);
  }
}

}  // namespace

LayerNorm::LayerNorm(const Shape& shape, const LayerNormOptions& options)
    : shape_(shape), epsilon_(options.epsilon) {
  require_sizes("LayerNorm", shape);
  require_epsilon("LayerNorm", options.epsilon);
  if (options.affine) {
    weight = ones(shape).set_requires_grad();
    bias = options.bias ? zeros(shape).set_requires_grad() : Tensor();
  }
}

Tensor LayerNorm::forward(const Tensor& x) const {
  return detail::normalize(x, last_axes("LayerNorm", x, shape_), true, epsilon_, weight, bias)
      .values;
}

RMSNorm::RMSNorm(const Shape& shape, const RMSNormOptions& options)
    : shape_(shape), epsilon_(options.epsilon) {
  require_sizes("RMSNorm", shape);
  require_epsilon("RMSNorm", options.epsilon.value_or(0));
  if (options.affine) {
    weight = ones(shape).set_requires_grad();
  }
}

Tensor RMSNorm::forward(const Tensor& x) const {
  const Axes axes = last_axes("RMSNorm", x, shape_);
  const double gap = x.dtype() == float64 ? 0x1p-52 : 0x1p-23;  // bfloat16 is computed in float32.
  return detail::normalize(x, axes, false, epsilon_.value_or(gap), weight, {}).values;
}

GroupNorm::GroupNorm(std::int64_t groups, std::int64_t channels, const GroupNormOptions& options)
    : groups_(groups), channels_(channels), epsilon_(options.epsilon) {
  if (groups < 1 || channels < 1 || channels % groups != 0) {
    fail("GroupNorm: cannot put {} channels into {} equal groups. Give a count that divides them.",
         channels, groups);
  }
  require_epsilon("GroupNorm", options.epsilon);
  if (options.affine) {
    weight = ones({channels}).set_requires_grad();
    bias = zeros({channels}).set_requires_grad();
  }
}

Tensor GroupNorm::forward(const Tensor& x) const {
  require_channels("GroupNorm", x, channels_);
  return detail::group_norm(x, groups_, weight, bias, epsilon_);
}

InstanceNorm2d::InstanceNorm2d(std::int64_t channels, const InstanceNormOptions& options)
    : channels_(channels), epsilon_(options.epsilon) {
  require_sizes("InstanceNorm2d", {channels});
  require_epsilon("InstanceNorm2d", options.epsilon);
  if (options.affine) {
    weight = ones({channels}).set_requires_grad();
    bias = zeros({channels}).set_requires_grad();
  }
}

Tensor InstanceNorm2d::forward(const Tensor& x) const {
  require_channels("InstanceNorm2d", x, channels_);
  return detail::group_norm(x, channels_, weight, bias, epsilon_);
}

BatchNorm::BatchNorm(std::int64_t channels, const BatchNormOptions& options)
    : channels_(channels), options_(options) {
  if (channels < 1) {
    fail("BatchNorm: cannot normalise {} channels. Give a positive count.", channels);
  }
  require_epsilon("BatchNorm", options.epsilon);
  if (const double share = options.momentum.value_or(0);
      std::isnan(share) || share < 0 || share > 1) {
    fail("BatchNorm: the momentum is {}. Give one from 0 to 1.", share);
  }
  if (options.affine) {
    weight = ones({channels}).set_requires_grad();
    bias = zeros({channels}).set_requires_grad();
  }
  if (options.track_running_stats) {
    running_mean = zeros({channels});
    running_var = ones({channels});
    num_batches_tracked = zeros({}, int64);
  }
}

Tensor BatchNorm::forward(const Tensor& x, const Tensor& lengths) const {
  const std::int64_t rank = x.dim();
  require_channels("BatchNorm", x, channels_);
  const bool uses_running = options_.track_running_stats && !is_training();
  const std::int64_t count = x.numel() / channels_;
  if (!uses_running) {
    detail::require_variance(x);
  }
  const bool is_lone_sequence = !uses_running && count == x.size(-1);
  const detail::Padding padding(detail::LengthUser::batch_norm, x, lengths,
                                is_lone_sequence ? 2 : 1);
  const auto centre = [&](const Tensor& average) {
    return padding.fill(x - along_channels(average, rank), 0);
  };
  const auto normalise = [&](const Tensor& centred, const Tensor& variance) {
    return padding.fill(
        detail::scaled_by_variance(centred, variance, weight, bias, options_.epsilon), 0);
  };
  if (uses_running) {
    return normalise(centre(running_mean), running_var);
  }

  if (!padding.lengths().defined()) {
    const detail::BatchStatistics result = detail::batch_norm(x, weight, bias, options_.epsilon);
    track(result.mean, result.unbiased_variance);
    return result.values;
  }
  const Axes axes = detail::all_but_channels(rank);
  const std::int64_t per_step = count / (x.size(0) * x.size(-1));
  const Tensor counted =
      (sum(padding.lengths()) * per_step).to(x.dtype() == float64 ? float64 : float32);
  const Tensor batch_mean = sum(padding.fill(x, 0), axes) / counted;
  const Tensor centred = centre(batch_mean);
  const Tensor batch_variance = sum(square(centred), axes) / counted;
  Tensor result = normalise(centred, batch_variance);
  track(batch_mean, batch_variance.detach() * (counted / (counted - 1)));
  return result;
}

// Nothing here reads a value on the host, so a Trainer's step stays one recording.
void BatchNorm::track(const Tensor& batch_mean, const Tensor& unbiased_variance) const {
  if (!options_.track_running_stats) {
    return;
  }
  const auto guard = no_grad();
  const Tensor batches = num_batches_tracked + 1;
  const auto blend = [&](const Tensor& running, const Tensor& newest) {
    return options_.momentum ? running * (1 - *options_.momentum) + newest * *options_.momentum
                             : (running * num_batches_tracked + newest) / batches;
  };
  const Tensor next_mean = blend(running_mean, batch_mean);
  const Tensor next_variance = blend(running_var, unbiased_variance);
  running_mean.copy_(next_mean);
  running_var.copy_(next_variance);
  num_batches_tracked.copy_(batches);
}

}  // namespace tensorlite::nn
