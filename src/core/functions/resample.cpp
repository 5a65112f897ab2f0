#include "core/functions/resample.h"

#include <tensorlite/core/arranging.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/interpolate.h>
#include <tensorlite/core/ops.h>

#include <cmath>

#include "core/fail.h"
#include "core/functions/promotion.h"

namespace tensorlite {

using detail::fail;

namespace {

/// An output is the weighted mean of the inputs from `first` on.
struct Taps {
  std::int64_t first = 0;
  std::vector<double> weights;
};

Tensor weighted(const Tensor& x, std::int64_t axis, const std::vector<Taps>& outputs) {
  const std::int64_t count = std::ssize(outputs);
  std::int64_t most = 1;
  for (const Taps& taps : outputs) {
    most = std::max(most, std::ssize(taps.weights));
  }
  std::vector<std::int64_t> positions(most * count);
  std::vector<double> weights(most * count);
  for (std::int64_t output = 0; output < count; ++output) {
    const Taps& taps = outputs[output];
    double total = 0;
    for (const double weight : taps.weights) {
      total += weight;
    }
    for (std::int64_t tap = 0; tap < most; ++tap) {
      const bool is_used = tap < std::ssize(taps.weights);
      positions[tap * count + output] =
          std::clamp<std::int64_t>(taps.first + (is_used ? tap : 0), 0, x.size(axis) - 1);
      weights[tap * count + output] = is_used ? taps.weights[tap] / total : 0;
    }
  }
  Shape parted = x.shape();
  parted[axis] = count;
  parted.insert_at(axis, most);
  Shape spread{most, count};
  spread.resize(x.dim() - axis + 1, 1);
  return detail::in_full_precision(x, [&](const Tensor& v) {
    return sum(index_select(v, axis, tensor(positions).to(v.device())).reshape(parted) *
                   tensor(weights, spread).to(v.dtype()).to(v.device()),
               axis);
  });
}

double response(const detail::Filter& filter, double distance) {
  const double d = std::abs(distance) / filter.stretch;
  const double a = filter.cubic_factor;
  if (!filter.is_cubic) {
    return 1 - d;
  }
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

Tensor averaged(const Tensor& x, std::int64_t axis, std::int64_t count) {
  const std::int64_t length = x.size(axis);
  if (length % count == 0) {
    Shape parted = x.shape();
    parted[axis] = length / count;
    parted.insert_at(axis, count);
    return mean(x.reshape(parted), axis + 1);
  }
  std::vector<Taps> outputs(count);
  for (std::int64_t output = 0; output < count; ++output) {
    const std::int64_t first = output * length / count;
    outputs[output] = {first,
                       std::vector<double>(((output + 1) * length + count - 1) / count - first, 1)};
  }
  return weighted(x, axis, outputs);
}

/// `ratio` is how many inputs an output spans.
Tensor resized(const Tensor& x, std::int64_t axis, std::int64_t count, double ratio,
               const InterpolateOptions& options) {
  if (options.mode == Interpolation::area) {
    return averaged(x, axis, count);
  }
  if (options.align_corners) {
    ratio = count > 1 ? static_cast<double>(x.size(axis) - 1) / static_cast<double>(count - 1) : 0;
  }
  const bool is_nearest = options.mode < Interpolation::linear;
  const double centre = options.mode == Interpolation::nearest || options.align_corners ? 0 : 0.5;
  std::vector<double> places(count);
  for (std::int64_t output = 0; output < count; ++output) {
    const double at = static_cast<double>(output) + centre;
    // In float32, so that a place on the border of two pixels falls as it does in PyTorch.
    places[output] = is_nearest ? std::floor(static_cast<float>(at) * static_cast<float>(ratio))
                                : at * ratio - centre;
  }
  const bool smooths = options.antialias;
  return is_nearest
             ? detail::sampled(x, axis, places)
             : detail::filtered(x, axis, places,
                                {options.mode == Interpolation::cubic, smooths ? -0.5 : -0.75,
                                 smooths ? std::max(ratio, 1.0) : 1, smooths});
}

}  // namespace

Tensor detail::filtered(const Tensor& x, std::int64_t axis, const std::vector<double>& places,
                        const Filter& filter) {
  const double reach = (filter.is_cubic ? 2 : 1) * filter.stretch;
  std::vector<Taps> outputs;
  for (const double place : places) {
    Taps& taps = outputs.emplace_back();
    taps.first = static_cast<std::int64_t>(std::floor(place - reach)) + 1;
    for (std::int64_t at = taps.first; static_cast<double>(at) < place + reach; ++at) {
      const bool counts = !filter.excludes_outside || (at >= 0 && at < x.size(axis));
      taps.weights.push_back(counts ? response(filter, static_cast<double>(at) - place) : 0);
    }
  }
  return weighted(x, axis, outputs);
}

Tensor detail::sampled(const Tensor& x, std::int64_t axis, const std::vector<double>& places) {
  const std::int64_t length = x.size(axis);
  const std::int64_t times = std::ssize(places) / length;
  bool is_regular = times > 0 && times * length == std::ssize(places);
  std::vector<std::int64_t> positions;
  for (const double place : places) {
    const auto at = static_cast<std::int64_t>(std::clamp<double>(place, 0, length - 1));
    is_regular = is_regular && at == std::ssize(positions) / times;
    positions.push_back(at);
  }
  return is_regular ? repeat_interleave(x, times, axis)
                    : index_select(x, axis, tensor(positions).to(x.device()));
}

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  const std::int64_t given = std::ssize(options.size) + std::ssize(options.scale_factor);
  if (x.dim() < 3 || options.size.empty() == options.scale_factor.empty() ||
      (given != 1 && given != x.dim() - 2)) {
    fail(
        "interpolate: the input is {}. Pass [rows, channels, ...], and either a size or a "
        "scale_factor for the axes after the channels.",
        x);
  }
  const bool blends = options.mode == Interpolation::linear || options.mode == Interpolation::cubic;
  if (!blends && (options.align_corners || options.antialias)) {
    fail("interpolate: align_corners and antialias are for the modes linear and cubic alone.");
  }
  if (options.mode >= Interpolation::linear) {
    detail::require_floating("interpolate", x);
  }
  Tensor result = x;
  for (std::int64_t axis = x.dim() - 1; axis >= 2; --axis) {
    const std::int64_t entry = given == 1 ? 0 : axis - 2;
    const auto length = static_cast<double>(x.size(axis));
    const double count = options.size.empty() ? std::floor(length * options.scale_factor[entry])
                                              : static_cast<double>(options.size[entry]);
    if (length == 0 || !(count >= 1 && count <= 0x1p30)) {
      fail("interpolate: cannot resize axis {} of {} to {}. Both sizes must be from 1 to 2^30.",
           axis, x, count);
    }
    result =
        resized(result, axis, static_cast<std::int64_t>(count),
                options.size.empty() ? 1 / options.scale_factor[entry] : length / count, options);
  }
  return result;
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2d size) {
  if (x.dim() != 4 || !is_floating(x.dtype()) ||
      std::min({x.size(2), x.size(3), size.height, size.width}) < 1) {
    fail(
        "adaptive_avg_pool2d: cannot pool {} to {} by {}. Pass floating-point [rows, channels, "
        "height, width], and positive sizes.",
        x, size.height, size.width);
  }
  return size.height * size.width == 1 ? mean(x, {2, 3}, true)
                                       : averaged(averaged(x, 2, size.height), 3, size.width);
}

}  // namespace tensorlite
