#pragma once

// Convolution and pooling of [rows, channels, length] and [rows, channels, height, width].
//
// Results are row-major. Within a Trainer's program, images keep their channels last from one layer
// to the next, so a network converts nothing between its layers.

#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <optional>

namespace tensorlite {

/// A size along both axes of an image: one number, or `{height, width}`.
struct Size2d {
  Size2d(std::int64_t both) : height(both), width(both) {}
  Size2d(std::int64_t vertical, std::int64_t horizontal) : height(vertical), width(horizontal) {}

  std::int64_t height;
  std::int64_t width;
};

struct Conv1dOptions {
  std::int64_t stride = 1;
  std::int64_t padding = 0;  ///< Zeros at each end.
  std::int64_t dilation = 1;
  std::int64_t groups = 1;
};

struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;  ///< Zeros on each side.
  Size2d dilation = 1;
  std::int64_t groups = 1;
};

/// `weight` is [out_channels, in_channels / groups, kernel...]; `bias` is [out_channels] or
/// undefined. Throws Error for a kernel that is larger than the padded input.
[[nodiscard]] Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                            const Conv1dOptions& options = {});
[[nodiscard]] Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                            const Conv2dOptions& options = {});

struct Pool1dOptions {
  std::optional<std::int64_t> stride{};  ///< Default: the window's size.
  std::int64_t padding = 0;              ///< At most half the window.
  bool count_include_pad = true;         ///< Whether an average counts the padding as zeros.
};

struct Pool2dOptions {
  std::optional<Size2d> stride{};  ///< Default: the window's size.
  Size2d padding = 0;              ///< At most half the window.
  bool count_include_pad = true;   ///< Whether an average counts the padding as zeros.
};

/// NaN wins, and the first of equal values gets the gradient.
[[nodiscard]] Tensor max_pool1d(const Tensor& x, std::int64_t window,
                                const Pool1dOptions& options = {});
[[nodiscard]] Tensor max_pool2d(const Tensor& x, Size2d window, const Pool2dOptions& options = {});
[[nodiscard]] Tensor avg_pool1d(const Tensor& x, std::int64_t window,
                                const Pool1dOptions& options = {});
[[nodiscard]] Tensor avg_pool2d(const Tensor& x, Size2d window, const Pool2dOptions& options = {});

}  // namespace tensorlite
