#include <tensorlite/autograd/autograd.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/nn/normalization.h>

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "core/functions/statistics.h"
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

Tensor reshaped(const Tensor& parameter, const Shape& shape) {
  return parameter.defined() ? parameter.reshape(shape) : parameter;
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
  const std::int64_t each = channels_ / groups_;
  const std::int64_t positions = Shape(x.shape().begin() + 2, x.shape().end()).numel();
  const Shape by_group{groups_, each, 1};
  return detail::normalize(x.reshape({x.size(0), groups_, each, positions}), {2, 3}, true, epsilon_,
                           reshaped(weight, by_group), reshaped(bias, by_group))
      .values.reshape(x.shape());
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
  if (!uses_running && count < 2) {
    fail(
        "BatchNorm: a variance needs two or more values per channel, and {} has {}. "
        "Use a larger batch, or drop a short last one.",
        x, count);
  }
  const bool is_lone_sequence = !uses_running && count == x.size(-1);
  const detail::Padding padding(detail::LengthUser::batch_norm, x, lengths,
                                is_lone_sequence ? 2 : 1);
  const auto centre = [&](const Tensor& average) {
    return padding.fill(x - along_channels(average, rank), 0);
  };
  const auto normalise = [&](const Tensor& centred, const Tensor& variance) {
    const Tensor inverse_deviation = rsqrt(variance + options_.epsilon);
    const Tensor scale = weight.defined() ? inverse_deviation * weight : inverse_deviation;
    const Tensor scaled = centred * along_channels(scale, rank);
    return padding.fill(bias.defined() ? scaled + along_channels(bias, rank) : scaled, 0);
  };
  if (uses_running) {
    return normalise(centre(running_mean), running_var);
  }

  Axes axes{0};
  for (std::int64_t axis = 2; axis < rank; ++axis) {
    axes.push_back(axis);
  }
  if (!padding.lengths().defined()) {
    const auto spread = [rank](const Tensor& v) {
      return v.defined() ? along_channels(v, rank) : v;
    };
    const detail::Normalized result =
        detail::normalize(x, axes, true, options_.epsilon, spread(weight), spread(bias));
    const auto all = static_cast<double>(count);
    track(result.mean.flatten(), result.variance.flatten() * (all / (all - 1)));
    return result.values;
  }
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
