#pragma once

// The pooling functions of core/convolution.h as modules, and pooling over whole channels.

#include <tensorlite/core/convolution.h>
#include <tensorlite/core/interpolate.h>
#include <tensorlite/nn/module.h>

#include <cstdint>

namespace tensorlite {

namespace detail {

template <class Window, class Options, Tensor (*function)(const Tensor&, Window, const Options&)>
class Pool : public nn::Module<Pool<Window, Options, function>> {
 public:
  explicit Pool(Window window, const Options& options = {}) : window_(window), options_(options) {}
  [[nodiscard]] Tensor forward(const Tensor& x) const { return function(x, window_, options_); }

 private:
  Window window_;
  Options options_;
};

}  // namespace detail

namespace nn {

/// Each takes a window and options, as in `nn::MaxPool2d(3, {.stride = 2, .padding = 1})`.
using MaxPool1d = detail::Pool<std::int64_t, Pool1dOptions, max_pool1d>;
using MaxPool2d = detail::Pool<Size2d, Pool2dOptions, max_pool2d>;
using AvgPool1d = detail::Pool<std::int64_t, Pool1dOptions, avg_pool1d>;
using AvgPool2d = detail::Pool<Size2d, Pool2dOptions, avg_pool2d>;

/// Averages images of any size down to `size`.
class AdaptiveAvgPool2d : public Module<AdaptiveAvgPool2d> {
 public:
  explicit AdaptiveAvgPool2d(Size2d size) : size_(size) {}

  [[nodiscard]] Tensor forward(const Tensor& x) const { return adaptive_avg_pool2d(x, size_); }

 private:
  Size2d size_;
};

/// Maps [rows, channels, ...] to each channel's mean, [rows, channels].
class GlobalAvgPool : public Module<GlobalAvgPool> {
 public:
  /// With integer `lengths` [rows], only that many steps of the last axis count in each row.
  [[nodiscard]] static Tensor forward(const Tensor& x, const Tensor& lengths = {});
};

/// Maps [rows, channels, ...] to each channel's largest value, [rows, channels]. Equal values
/// share the gradient.
class GlobalMaxPool : public Module<GlobalMaxPool> {
 public:
  /// With integer `lengths` [rows], only that many steps of the last axis count in each row.
  [[nodiscard]] static Tensor forward(const Tensor& x, const Tensor& lengths = {});
};

}  // namespace nn
}  // namespace tensorlite
