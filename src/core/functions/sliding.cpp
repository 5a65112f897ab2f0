#include "core/functions/sliding.h"

#include <tensorlite/core/arranging.h>
#include <tensorlite/core/convolution.h>
#include <tensorlite/core/creation.h>

#include <limits>

#include "core/fail.h"
#include "core/functions/channels_last.h"
#include "core/ops/windows.h"

namespace tensorlite::detail {
namespace {

using Kind = Pooling::Kind;

void check(std::string_view op, const Tensor& x, const Slidings& axes) {
  constexpr std::int64_t most = std::int64_t{1} << 30;
  if (axes.empty() || x.dim() != std::ssize(axes) + 2 || !is_floating(x.dtype())) {
    fail("{}: the input is {}. Pass floating-point [rows, channels] and {} more axes.", op, x,
         axes.size());
  }
  for (const Sliding& s : axes) {
    if (std::min({s.taps, s.stride, s.dilation}) < 1 || std::min(s.before, s.after) < -most ||
        std::max({s.taps, s.stride, s.dilation, s.before, s.after}) > most) {
      fail("{}: the kernel size {}, stride {} and dilation {} must be from 1 to 2^30.", op, s.taps,
           s.stride, s.dilation);
    }
  }
}

/// `x` with the padding of `axes`.
Tensor padded(const Tensor& x, const Slidings& axes, double value) {
  Shape amounts;
  for (const Sliding& s : axes) {
    amounts.insert_at(0, s.after);
    amounts.insert_at(0, s.before);
  }
  const bool is_needed = std::ranges::any_of(amounts, [](std::int64_t each) { return each != 0; });
  return is_needed ? pad(x, amounts, {.value = value}) : x;
}

/// A sequence is an image one pixel high.
Slidings as_two(Slidings axes) {
  if (axes.size() == 1) {
    axes.insert_at(0, Sliding{});
  }
  return axes;
}

Tensor pooled_by_kernel(const Tensor& x, const Slidings& axes, Pooling pooling) {
  const Slidings two = as_two(axes);
  const Pool2dOptions options{Size2d{two[0].stride, two[1].stride},
                              {two[0].before, two[1].before},
                              pooling.counts_padding || pooling.kind == Kind::sum};
  const Tensor image = (pooling.kind == Kind::largest ? max_pool2d : avg_pool2d)(
      axes.size() == 1 ? x.unsqueeze(2) : x, {two[0].taps, two[1].taps}, options);
  const Tensor result = pooling.kind == Kind::sum ? image * (two[0].taps * two[1].taps) : image;
  return axes.size() == 1 ? result.squeeze(2) : result;
}

/// Along one axis that has its padding.
Tensor pooled_by_slices(const Tensor& x, std::int64_t axis, const Sliding& s, bool is_largest) {
  Tensor result;
  for (std::int64_t first = 0; first < s.reach(); first += s.dilation) {
    const Tensor tap = x.slice(axis, first, x.size(axis) - s.reach() + first + 1, s.stride);
    result = !result.defined() ? tap.clone()
             : is_largest      ? where((tap > result) | isnan(tap), tap, result)
                               : result + tap;
  }
  return result;
}

/// How many positions count in each of `outputs` windows.
Tensor counts_along(const Sliding& s, std::int64_t size, std::int64_t outputs, bool with_padding) {
  std::vector<double> counts(outputs);
  for (std::int64_t output = 0; output < outputs; ++output) {
    for (std::int64_t tap = 0; tap < s.taps; ++tap) {
      const std::int64_t at = output * s.stride - s.before + tap * s.dilation;
      counts[output] += (with_padding ? at < size + s.after : at >= 0 && at < size) ? 1 : 0;
    }
  }
  return tensor(counts);
}

}  // namespace

Tensor convolved(const Tensor& x, const Tensor& weight, const Tensor& bias, const Slidings& axes,
                 std::int64_t groups) {
  check("convolution", x, axes);
  Slidings surplus = axes;
  Shape even;
  for (Sliding& s : surplus) {
    even.push_back(std::max<std::int64_t>(std::min(s.before, s.after), 0));
    s.before -= even.back();
    s.after -= even.back();
  }
  const Tensor input = padded(x, surplus, 0);
  return axes.size() == 1
             ? conv1d(input, weight, bias, {axes[0].stride, even[0], axes[0].dilation, groups})
             : conv2d(input, weight, bias,
                      {{axes[0].stride, axes[1].stride},
                       {even[0], even[1]},
                       {axes[0].dilation, axes[1].dilation},
                       groups});
}

Tensor convolved_back(const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const Slidings& axes, std::int64_t groups) {
  check("conv_transpose", x, axes);
  if (axes.size() > 2 || weight.dim() != x.dim() || weight.dtype() != x.dtype() || groups < 1 ||
      weight.numel() == 0 || weight.size(0) != x.size(1) || x.size(1) % groups != 0 ||
      (bias.defined() && bias.shape() != Shape{weight.size(1) * groups})) {
    fail(
        "conv_transpose: the weight {} or its bias does not fit the input {} in {} group(s). They "
        "must be [in_channels, out_channels / groups, kernel...] and [out_channels].",
        weight, x, groups);
  }
  if (axes.size() == 1) {
    return convolved_back(x.unsqueeze(2), weight.unsqueeze(2), bias, as_two(axes), groups)
        .squeeze(2);
  }
  Slidings rest = axes;  // What the kernel leaves to be added.
  const auto slide = [&](int index) {
    const Sliding& s = axes[index];
    const std::int64_t whole = (x.size(2 + index) - 1) * s.stride + s.reach();
    if (x.size(2 + index) == 0 || whole - s.before - s.after < 1) {
      fail("conv_transpose: nothing is left of the result for {}. Use less padding.", x);
    }
    const bool fits = s.before >= 0 && s.before >= s.after && s.before - s.after < s.stride;
    rest[index].before = fits ? 0 : -s.before;
    rest[index].after = fits ? 0 : -s.after;
    return Slide{fits ? whole - s.before - s.after : whole, s.taps, s.stride, fits ? s.before : 0,
                 s.dilation};
  };
  const Window window{slide(0), slide(1), groups};
  const Tensor spread = apply(Op::conv_input_back, {channels_to_back(x), channels_to_back(weight)},
                              window.attributes());
  const Tensor result = padded(channels_to_front(spread), rest, 0);
  return bias.defined() ? result + bias.reshape({-1, 1, 1}) : result;
}

Tensor pooled(const Tensor& x, const Slidings& axes, Pooling pooling) {
  check("pooling", x, axes);
  bool has_kernel = axes.size() <= 2;
  bool is_even = true;
  Slidings exact = axes;  // With the padding that the last window reaches.
  Slidings bare = axes;
  for (std::int64_t index = 0; index < std::ssize(axes); ++index) {
    const Sliding& s = axes[index];
    const std::int64_t size = x.size(2 + index);
    const std::int64_t room = size + s.before + s.after - s.reach();
    const std::int64_t slack = room + (pooling.rounds_up ? s.stride - 1 : 0);
    if (size == 0 || slack < 0 || std::min(s.before, s.after) < 0) {
      fail("pooling: a window of {} does not fit {} with its padding. Use a smaller one.",
           s.reach(), x);
    }
    std::int64_t last = slack / s.stride * s.stride;
    last -= pooling.rounds_up && last >= size + s.before ? s.stride : 0;
    exact[index].after = s.after + last - room;
    bare[index].before = 0;
    has_kernel = has_kernel && s.dilation == 1;
    is_even = is_even && s.before == s.after && 2 * s.before <= s.taps && last <= room &&
              room - last < s.stride;
  }
  if (has_kernel && is_even) {
    return pooled_by_kernel(x, axes, pooling);
  }
  const bool is_largest = pooling.kind == Kind::largest;
  Tensor result = padded(x, exact, is_largest ? -std::numeric_limits<double>::infinity() : 0);
  if (has_kernel) {
    result = pooled_by_kernel(result, bare, {is_largest ? Kind::largest : Kind::sum});
  }
  Tensor counts = ones({}, float64);
  for (std::int64_t index = 0; index < std::ssize(axes); ++index) {
    result = has_kernel ? result : pooled_by_slices(result, 2 + index, axes[index], is_largest);
    if (pooling.kind == Kind::mean) {
      counts = counts.unsqueeze(-1) * counts_along(axes[index], x.size(2 + index),
                                                   result.size(2 + index), pooling.counts_padding);
    }
  }
  return pooling.kind == Kind::mean ? result / counts.to(x.dtype()).to(x.device()) : result;
}

}  // namespace tensorlite::detail
