#pragma once

// Convolution and pooling of [rows, channels, length] and [rows, channels, height, width].
//
// Results are row-major. Within a Trainer's program, images keep their channels last from one layer
// to the next, so a network converts nothing between its layers.

#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <optional>

namespace tensorlite {

namespace detail {
/// Throws Error unless it is "same" or "valid".
[[nodiscard]] bool names_same_padding(const char* name);
}  // namespace detail

/// A size along both axes of an image: one number, or `{height, width}`.
struct Size2d {
  Size2d(std::int64_t both) : height(both), width(both) {}
  Size2d(std::int64_t vertical, std::int64_t horizontal) : height(vertical), width(horizontal) {}

  std::int64_t height;
  std::int64_t width;
};

/// The zeros at each end of a sequence: a number, or "same" for as many as keep its length. If that
/// takes an odd number, the end gets one more than the start. "valid" is 0.
struct Padding1d {
  Padding1d(std::int64_t each) : zeros(each) {}
  template <std::size_t Size>
  Padding1d(const char (&name)[Size]) : is_same(detail::names_same_padding(name)) {}
  operator std::int64_t() const { return zeros; }

  std::int64_t zeros = 0;
  bool is_same = false;
};

/// The same on each side of an image, where it may also be `{height, width}`.
struct Padding2d : Size2d {
  using Size2d::Size2d;
  Padding2d(Size2d size) : Size2d(size) {}
  template <std::size_t Size>
  Padding2d(const char (&name)[Size]) : Size2d(0), is_same(detail::names_same_padding(name)) {}

  bool is_same = false;
};

struct Conv1dOptions {
  std::int64_t stride = 1;
  Padding1d padding = 0;
  std::int64_t dilation = 1;
  std::int64_t groups = 1;
};

struct Conv2dOptions {
  Size2d stride = 1;
  Padding2d padding = 0;
  Size2d dilation = 1;
  std::int64_t groups = 1;
};

/// `weight` is [out_channels, in_channels / groups, kernel...]; `bias` is [out_channels] or
/// undefined. Throws Error for a kernel that is larger than the padded input.
[[nodiscard]] Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                            const Conv1dOptions& options = {});
[[nodiscard]] Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                            const Conv2dOptions& options = {});

struct ConvTranspose2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;         ///< What is cut from each side of the result.
  Size2d output_padding = 0;  ///< What is given back at its ends.
  Size2d dilation = 1;
  std::int64_t groups = 1;
};

/// The transpose of `conv2d`, which enlarges an image by its stride. `weight` is [in_channels,
/// out_channels / groups, kernel height, kernel width].
[[nodiscard]] Tensor conv_transpose2d(const Tensor& x, const Tensor& weight,
                                      const Tensor& bias = {},
                                      const ConvTranspose2dOptions& options = {});

struct Pool1dOptions {
  std::optional<std::int64_t> stride{};  ///< Default: the window's size.
  std::int64_t padding = 0;              ///< At most half the window.
  bool count_include_pad = true;         ///< Whether an average counts the padding as zeros.
  bool ceil_mode = false;                ///< Keeps a last window that reaches beyond the end.
};

struct Pool2dOptions {
  std::optional<Size2d> stride{};  ///< Default: the window's size.
  Size2d padding = 0;              ///< At most half the window.
  bool count_include_pad = true;   ///< Whether an average counts the padding as zeros.
  bool ceil_mode = false;          ///< Keeps a last window that reaches beyond the end.
};

/// NaN wins, and the first of equal values gets the gradient.
[[nodiscard]] Tensor max_pool1d(const Tensor& x, std::int64_t window,
                                const Pool1dOptions& options = {});
[[nodiscard]] Tensor max_pool2d(const Tensor& x, Size2d window, const Pool2dOptions& options = {});
[[nodiscard]] Tensor avg_pool1d(const Tensor& x, std::int64_t window,
                                const Pool1dOptions& options = {});
[[nodiscard]] Tensor avg_pool2d(const Tensor& x, Size2d window, const Pool2dOptions& options = {});

}  // namespace tensorlite
