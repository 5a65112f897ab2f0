#pragma once

// Changing the size of signals, images and volumes, all as [rows, channels, ...].

#include <tensorlite/core/convolution.h>
#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <vector>

namespace tensorlite {

/// `linear` and `cubic` go along every axis, so they are also PyTorch's "bilinear" and "bicubic".
enum class Interpolation : std::uint8_t { nearest, nearest_exact, linear, cubic, area };

struct InterpolateOptions {
  /// Give one of these two, with an entry for each axis after the channels or one for all.
  Shape size{};
  std::vector<double> scale_factor{};
  Interpolation mode = Interpolation::nearest;
  /// These two are for `linear` and `cubic`. The first keeps the centres of the corner pixels, and
  /// not their outer edges, in place. The second widens the filter where the size shrinks.
  bool align_corners = false;
  bool antialias = false;
};

[[nodiscard]] Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

/// The means of `size` windows that cover each image of [rows, channels, height, width].
[[nodiscard]] Tensor adaptive_avg_pool2d(const Tensor& x, Size2d size);

}  // namespace tensorlite
