#include <tensorlite/core/convolution.h>
#include <tensorlite/core/ops.h>

#include "core/functions/channels_last.h"
#include "core/functions/promotion.h"
#include "core/functions/sliding.h"
#include "core/ops/windows.h"

namespace tensorlite {

using detail::apply;
using detail::channels_to_back;
using detail::channels_to_front;
using detail::fail;
using detail::Op;
using detail::Slide;
using detail::Window;

namespace {

void check_input(std::string_view op, const Tensor& x, std::int64_t rank) {
  if (x.dim() != rank || !is_floating(x.dtype())) {
    fail("{}: the input is {}. Pass a floating-point tensor of [rows, channels, {}].", op, x,
         rank == 3 ? "length" : "height, width");
  }
}

void check_slide(std::string_view op, const Tensor& x, const Slide& slide) {
  constexpr std::int64_t most = std::int64_t{1} << 30;
  if (std::min({slide.taps, slide.stride, slide.dilation}) < 1 || slide.padding < 0 ||
      std::max({slide.taps, slide.stride, slide.dilation, slide.padding}) > most) {
    fail(
        "{}: the kernel size {}, stride {} and dilation {} must be from 1 to 2^30, and the padding "
        "{} from 0.",
        op, slide.taps, slide.stride, slide.dilation, slide.padding);
  }
  if (slide.size == 0) {
    fail("{}: the input {} is empty. Give each row at least one position.", op, x);
  }
  if (slide.reach() > slide.size + 2 * slide.padding) {
    fail(
        "{}: the kernel spans {} positions, which is larger than the {} of the input {} with its "
        "padding. Use a smaller kernel, more padding or a longer input.",
        op, slide.reach(), slide.size + 2 * slide.padding, x);
  }
}

/// A sequence is an image one pixel high.
Tensor as_image(const Tensor& x) {
  const Tensor image = channels_to_back(x);
  return x.dim() == 3 ? image.unsqueeze(1) : image;
}

Tensor from_image(const Tensor& image, std::int64_t rank) {
  return channels_to_front(rank == 3 ? image.squeeze(1) : image);
}

Tensor convolve_same(std::string_view op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const Conv2dOptions& options) {
  if (options.stride.height != 1 || options.stride.width != 1) {
    fail("{}: the padding \"same\" needs a stride of 1. Give the padding as a number.", op);
  }
  detail::Slidings axes;
  for (std::int64_t axis = 2; axis < x.dim(); ++axis) {
    const std::int64_t dilation = axis == 2 ? options.dilation.height : options.dilation.width;
    const std::int64_t total = dilation * (weight.size(axis) - 1);
    axes.push_back({weight.size(axis), 1, dilation, total / 2, total - total / 2});
  }
  return convolved(x, weight, bias, axes, options.groups);
}

Tensor convolve(std::string_view op, std::int64_t rank, const Tensor& x, const Tensor& weight,
                const Tensor& bias, const Conv2dOptions& options) {
  check_input(op, x, rank);
  const std::int64_t groups = options.groups;
  if (weight.dim() != rank || weight.dtype() != x.dtype() || groups < 1 || weight.numel() == 0 ||
      x.size(1) != weight.size(1) * groups || weight.size(0) % groups != 0) {
    fail(
        "{}: the weight {} does not fit the input {} in {} group(s). It must be [out_channels, "
        "in_channels / groups, kernel...] in the input's dtype, and groups must divide both "
        "counts.",
        op, weight, x, groups);
  }
  if (bias.defined() && (bias.shape() != Shape{weight.size(0)} || bias.dtype() != x.dtype())) {
    fail(
        "{}: the bias {} does not fit the weight {}. Give it that dtype and one element per output "
        "channel.",
        op, bias, weight);
  }
  if (options.padding.is_same) {
    return convolve_same(op, x, weight, bias, options);
  }
  const Window window{rank == 3 ? Slide{1}
                                : Slide{x.size(2), weight.size(2), options.stride.height,
                                        options.padding.height, options.dilation.height},
                      {x.size(-1), weight.size(-1), options.stride.width, options.padding.width,
                       options.dilation.width},
                      groups};
  check_slide(op, x, window.down);
  check_slide(op, x, window.across);

  const auto is_plain = [](const Slide& s) {
    return s.taps == 1 && s.stride == 1 && s.padding == 0;
  };
  if (groups == 1 && is_plain(window.down) && is_plain(window.across)) {
    return channels_to_front(linear(channels_to_back(x), weight.flatten(1), bias));
  }
  const std::array inputs{as_image(x), as_image(weight), bias};
  return from_image(
      apply(Op::conv, detail::Tensors(inputs).first(bias.defined() ? 3 : 2), window.attributes()),
      rank);
}

Tensor pool(std::string_view op, Op kind, std::int64_t rank, const Tensor& x, Size2d size,
            const Pool2dOptions& options) {
  check_input(op, x, rank);
  const Size2d stride = options.stride.value_or(size);
  const Window window{
      rank == 3 ? Slide{1} : Slide{x.size(2), size.height, stride.height, options.padding.height},
      {x.size(-1), size.width, stride.width, options.padding.width},
      1,
      options.count_include_pad};
  for (const Slide& slide : {window.down, window.across}) {
    // A window that is rounded up may be larger than the input.
    check_slide(op, x,
                {options.ceil_mode ? slide.size + slide.stride - 1 : slide.size, slide.taps,
                 slide.stride, slide.padding});
    if (2 * slide.padding > slide.taps) {
      fail("{}: the padding {} is more than half the window of {}. Use less.", op, slide.padding,
           slide.taps);
    }
  }
  if (options.ceil_mode) {
    using Kind = detail::Pooling::Kind;
    detail::Slidings axes;
    for (const Slide& s : {window.down, window.across}) {
      axes.push_back({s.taps, s.stride, 1, s.padding, s.padding});
    }
    return detail::pooled(
        x, {axes.end() - (rank - 2), axes.end()},
        {kind == Op::max_pool ? Kind::largest : Kind::mean, options.count_include_pad, true});
  }
  return from_image(apply(kind, {as_image(x)}, window.attributes()), rank);
}

Pool2dOptions widened(const Pool1dOptions& options, std::int64_t window) {
  return {options.stride.value_or(window), options.padding, options.count_include_pad,
          options.ceil_mode};
}

}  // namespace

bool detail::names_same_padding(const char* name) {
  const std::string_view given = name;
  if (given != "same" && given != "valid") {
    fail(R"(There is no padding "{}". Give "same", "valid" or a number.)", given);
  }
  return given == "same";
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv1dOptions& options) {
  return convolve(
      "conv1d", 3, x, weight, bias,
      {options.stride, options.padding.is_same ? Padding2d("same") : options.padding.zeros,
       options.dilation, options.groups});
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv2dOptions& options) {
  return convolve("conv2d", 4, x, weight, bias, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dOptions& options) {
  check_input("conv_transpose2d", x, 4);
  detail::Slidings axes;
  for (const auto side : {&Size2d::height, &Size2d::width}) {
    const std::int64_t cut = options.padding.*side;
    const std::int64_t added = options.output_padding.*side;
    if (weight.dim() != 4 || cut < 0 || added < 0 ||
        added >= std::max(options.stride.*side, options.dilation.*side)) {
      fail(
          "conv_transpose2d: the weight is {}, the padding {} and output_padding {}. Give four "
          "axes, no negative padding, and an output_padding below the stride or the dilation.",
          weight, cut, added);
    }
    axes.push_back({weight.size(2 + std::ssize(axes)), options.stride.*side, options.dilation.*side,
                    cut, cut - added});
  }
  return convolved_back(x, weight, bias, axes, options.groups);
}

Tensor max_pool1d(const Tensor& x, std::int64_t window, const Pool1dOptions& options) {
  return pool("max_pool1d", Op::max_pool, 3, x, window, widened(options, window));
}

Tensor max_pool2d(const Tensor& x, Size2d window, const Pool2dOptions& options) {
  return pool("max_pool2d", Op::max_pool, 4, x, window, options);
}

Tensor avg_pool1d(const Tensor& x, std::int64_t window, const Pool1dOptions& options) {
  return pool("avg_pool1d", Op::avg_pool, 3, x, window, widened(options, window));
}

Tensor avg_pool2d(const Tensor& x, Size2d window, const Pool2dOptions& options) {
  return pool("avg_pool2d", Op::avg_pool, 4, x, window, options);
}

}  // namespace tensorlite
