#include <tensorlite/core/ops.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/convolution.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>

#include "core/fail.h"
#include "nn/lengths.h"

namespace tensorlite::nn {
namespace {

using detail::fail;

Shape sizes_of(Size2d size) { return {size.height, size.width}; }

void require_at_least(std::string_view layer, std::string_view what, const Shape& sizes,
                      std::int64_t least) {
  if (*std::min_element(sizes.begin(), sizes.end()) < least) {
    fail("{}: the {} is {}. Give sizes of {} or more.", layer, what, sizes, least);
  }
  if (*std::max_element(sizes.begin(), sizes.end()) > (1 << 30)) {
    fail("{}: the {} is {}. Give sizes of at most 2^30.", layer, what, sizes);
  }
}

Shape weight_shape(std::string_view layer, std::int64_t in_channels, std::int64_t out_channels,
                   std::int64_t groups, const Shape& kernel) {
  if (in_channels < 1 || out_channels < 1) {
    fail("{}: cannot map {} channels to {}. Give positive counts.", layer, in_channels,
         out_channels);
  }
  if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
    fail("{}: cannot map {} channels to {} in {} groups. Give a count that divides both.", layer,
         in_channels, out_channels, groups);
  }
  require_at_least(layer, "kernel", kernel, 1);
  Shape shape{out_channels, in_channels / groups};
  for (const std::int64_t size : kernel) {
    shape.push_back(size);
  }
  return shape;
}

void initialise(const Shape& shape, std::int64_t biases, Tensor& weight, Tensor& bias) {
  const std::int64_t inputs = Shape(shape.begin() + 1, shape.end()).numel();
  const double bound = 1 / std::sqrt(static_cast<double>(inputs));
  weight = detail::lazy_uniform(shape, -bound, bound).set_requires_grad();
  if (biases > 0) {
    bias = detail::lazy_uniform({biases}, -bound, bound).set_requires_grad();
  }
}

void require_input(std::string_view layer, const Tensor& x, const Tensor& weight,
                   std::int64_t groups, std::string_view axes) {
  const std::int64_t channels = weight.size(1) * groups;
  if (x.dim() != weight.dim() || x.size(1) != channels || x.dtype() != weight.dtype()) {
    fail("{}: the input is {} and the weight is {}. Pass {}[rows, {}, {}].", layer, x, weight,
         weight.dtype(), channels, axes);
  }
}

}  // namespace

Conv1d::Conv1d(std::int64_t in_channels, std::int64_t out_channels, std::int64_t kernel,
               const Conv1dLayerOptions& options)
    : options_{options.stride, options.padding, options.dilation, options.groups} {
  require_at_least("Conv1d", "stride", {options.stride}, 1);
  require_at_least("Conv1d", "padding", {options.padding.zeros}, 0);
  require_at_least("Conv1d", "dilation", {options.dilation}, 1);
  initialise(weight_shape("Conv1d", in_channels, out_channels, options.groups, {kernel}),
             options.bias ? out_channels : 0, weight, bias);
}

Tensor Conv1d::forward(const Tensor& x, const Tensor& lengths) const {
  require_input("Conv1d", x, weight, options_.groups, "steps");
  if (!lengths.defined()) {
    return conv1d(x, weight, bias, options_);
  }
  // Zeros beyond a row's length are the padding that it would get alone.
  const detail::Padding padding(detail::LengthUser::conv1d, x, lengths, shortest_input());
  const Tensor result = conv1d(padding.fill(x, 0), weight, bias, options_);
  return where(detail::within_lengths(result, shortened(padding.lengths())), result, 0);
}

Tensor Conv1d::output_lengths(const Tensor& lengths) const {
  if (lengths.dim() != 1 || !detail::is_index(lengths.dtype())) {
    fail("Conv1d: the lengths are {}. Give one integer for each row.", lengths);
  }
  return shortened(detail::checked_lengths(
      lengths.to(int64),
      {detail::LengthUser::conv1d, shortest_input(), std::numeric_limits<std::int64_t>::max()}));
}

std::int64_t Conv1d::shortest_input() const {
  return options_.padding.is_same
             ? 1
             : options_.dilation * (weight.size(2) - 1) + 1 - 2 * options_.padding;
}

Tensor Conv1d::shortened(const Tensor& lengths) const {
  return floor_divide(lengths - shortest_input(), options_.stride) + 1;
}

Conv2d::Conv2d(std::int64_t in_channels, std::int64_t out_channels, Size2d kernel,
               const Conv2dLayerOptions& options)
    : options_{options.stride, options.padding, options.dilation, options.groups} {
  require_at_least("Conv2d", "stride", sizes_of(options.stride), 1);
  require_at_least("Conv2d", "padding", sizes_of(options.padding), 0);
  require_at_least("Conv2d", "dilation", sizes_of(options.dilation), 1);
  initialise(weight_shape("Conv2d", in_channels, out_channels, options.groups, sizes_of(kernel)),
             options.bias ? out_channels : 0, weight, bias);
}

Tensor Conv2d::forward(const Tensor& x) const {
  require_input("Conv2d", x, weight, options_.groups, "height, width");
  return conv2d(x, weight, bias, options_);
}

ConvTranspose2d::ConvTranspose2d(std::int64_t in_channels, std::int64_t out_channels, Size2d kernel,
                                 const ConvTranspose2dLayerOptions& options)
    : options_{options.stride, options.padding, options.output_padding, options.dilation,
               options.groups} {
  Shape shape =
      weight_shape("ConvTranspose2d", in_channels, out_channels, options.groups, sizes_of(kernel));
  shape[0] = in_channels;
  shape[1] = out_channels / options.groups;
  initialise(shape, options.bias ? out_channels : 0, weight, bias);
}

}  // namespace tensorlite::nn
