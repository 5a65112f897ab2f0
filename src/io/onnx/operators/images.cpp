// Operators on [rows, channels, ...]: convolutions, pooling and resizing.

#include <cmath>

#include "core/functions/resample.h"
#include "core/functions/sliding.h"
#include "io/onnx/operators/operator.h"

namespace tensorlite::detail::onnx {
namespace {

using Kind = Pooling::Kind;

/// Shares `total` out between the ends, as the step's `auto_pad` says.
void share_padding(const Step& step, std::int64_t total, Sliding& sliding) {
  const std::int64_t half = total >= 0 ? total / 2 : (total - 1) / 2;
  sliding.before = step.word("auto_pad", "") == "SAME_UPPER" ? half : total - half;
  sliding.after = total - sliding.before;
}

bool keeps_size(const Step& step) { return step.word("auto_pad", "").starts_with("SAME"); }

std::int64_t entry(const Step& step, std::string_view name, std::int64_t index, std::int64_t count,
                   std::int64_t otherwise) {
  const Shape list = step.list(name);
  require(list.empty() || std::ssize(list) == count, name);
  const std::int64_t value = list.empty() ? otherwise : list[index];
  require(value >= 0 && value <= 1 << 30, name);
  return value;
}

/// `weight` is undefined for pooling.
Slidings slidings(const Step& step, const Tensor& x, const Tensor& weight) {
  const std::int64_t count = x.dim() - 2;
  Slidings axes;
  for (std::int64_t axis = 0; axis < count; ++axis) {
    Sliding s{
        weight.defined() ? weight.size(2 + axis) : entry(step, "kernel_shape", axis, count, 0),
        entry(step, "strides", axis, count, 1), entry(step, "dilations", axis, count, 1),
        entry(step, "pads", axis, 2 * count, 0), entry(step, "pads", count + axis, 2 * count, 0)};
    require(s.stride > 0, "stride");
    require(entry(step, "kernel_shape", axis, count, s.taps) == s.taps, "kernel_shape");
    if (keeps_size(step)) {
      const std::int64_t size = x.size(2 + axis);
      share_padding(
          step, std::max<std::int64_t>((size - 1) / s.stride * s.stride + s.reach() - size, 0), s);
    }
    axes.push_back(s);
  }
  return axes;
}

std::string lacks_volumes(const Plan& plan, const Step& step) {
  const int weight = step.input(1);
  std::size_t axes = std::max(step.list("kernel_shape").size(), step.list("strides").size()) + 2;
  if (weight != absent && plan.slots[weight].values.defined()) {
    axes = plan.slots[weight].values.shape().size();
  } else if (weight != absent && weight < std::ssize(plan.inputs)) {
    axes = std::max(axes, plan.inputs[weight].shape.value_or(Shape()).size());
  }
  return axes > 4 ? "along three or more axes" : "";
}

std::string lacks_rounding(const Plan& /*plan*/, const Step& step) {
  return step.integer("ceil_mode", 0) != 0 && step.word("auto_pad", "") == "VALID"
             ? "with ceil_mode and auto_pad = VALID, on which runtimes disagree"
             : "";
}

Tensor convolve(In c) {
  require(c[0].dim() <= 4, "input, which has over two axes to slide along,");
  return convolved(c[0], c[1], c.optional(2), slidings(c.step, c[0], c[1]),
                   c.step.integer("group", 1));
}

Tensor convolve_back(In c) {
  const Tensor x = c[0];
  const std::int64_t count = x.dim() - 2;
  require(count <= 2, "input, which has over two axes to slide along,");
  Slidings axes = slidings(c.step, x, c[1]);
  for (std::int64_t axis = 0; axis < count; ++axis) {
    Sliding& s = axes[axis];
    const std::int64_t added = entry(c.step, "output_padding", axis, count, 0);
    if (keeps_size(c.step) || c.step.attribute("output_shape") != nullptr) {
      const std::int64_t size = x.size(2 + axis);
      const std::int64_t wanted = entry(c.step, "output_shape", axis, count, size * s.stride);
      const std::int64_t total = (size - 1) * s.stride + added + s.reach() - wanted;
      share_padding(c.step, std::max<std::int64_t>(total, 0), s);
      s.after += std::min<std::int64_t>(total, 0);
    }
    s.after -= added;
  }
  return convolved_back(x, c[1], c.optional(2), axes, c.step.integer("group", 1));
}

Tensor pool(In c, const Tensor& x, Kind kind) {
  const bool rounds_up =
      c.step.integer("ceil_mode", 0) != 0 && c.step.word("auto_pad", "NOTSET") == "NOTSET";
  return pooled(x, slidings(c.step, x, {}),
                {kind, c.step.integer("count_include_pad", 0) != 0, rounds_up});
}

Tensor norm_pool(In c) {
  const auto p = static_cast<double>(c.step.integer("p", 2));
  return pow(pool(c, pow(abs(c[0]), p), Kind::sum), 1 / p);
}

Tensor local_response(In c) {
  const Tensor x = c[0];
  const std::int64_t size = c.step.integer("size", 0);
  const Tensor channels = moved(square(x), 1, -1);
  const Tensor sums = pooled(channels.reshape({x.size(0), -1, x.size(1)}),
                             {{size, 1, 1, (size - 1) / 2, size / 2}}, {Kind::mean});
  return x / pow(c.step.real("bias", 1) +
                     c.step.real("alpha", 1e-4) * moved(sums.reshape(channels.shape()), -1, 1),
                 c.step.real("beta", 0.75));
}

std::int64_t block_size(In c) {
  const std::int64_t block = c.step.integer("blocksize", 0);
  require(c[0].dim() == 4 && block > 0 && block < 1 << 15, "blocksize");
  return block;
}

Tensor depth_to_space(In c) {
  const Tensor x = c[0];
  const std::int64_t b = block_size(c);
  const std::int64_t depth = x.size(1) / (b * b);
  const Tensor turned =
      c.step.word("mode", "DCR") == "DCR"
          ? x.reshape({x.size(0), b, b, depth, x.size(2), x.size(3)}).permute({0, 3, 4, 1, 5, 2})
          : x.reshape({x.size(0), depth, b, b, x.size(2), x.size(3)}).permute({0, 1, 4, 2, 5, 3});
  return turned.reshape({x.size(0), depth, x.size(2) * b, x.size(3) * b});
}

Tensor space_to_depth(In c) {
  const Tensor x = c[0];
  const std::int64_t b = block_size(c);
  return x.reshape({x.size(0), x.size(1), x.size(2) / b, b, x.size(3) / b, b})
      .permute({0, 3, 5, 1, 2, 4})
      .reshape({x.size(0), x.size(1) * b * b, x.size(2) / b, x.size(3) / b});
}

/// Where output `at` of `count` lies among `length` inputs.
double place_of(const Step& step, double at, double count, double length, double scale) {
  const std::string_view mode = step.word("coordinate_transformation_mode", "");
  const double exact_count = step.attribute("whole_sizes") != nullptr ? count : scale * length;
  const double centred = (at + 0.5) / scale - 0.5;
  if (mode == "align_corners") {
    return exact_count == 1 ? 0 : at * (length - 1) / (exact_count - 1);
  }
  if (mode == "pytorch_half_pixel") {
    return count > 1 ? centred : 0;
  }
  if (mode == "half_pixel_symmetric") {
    return centred + length / 2 * (1 - count / exact_count);
  }
  return mode == "asymmetric" ? at / scale : centred;
}

double nearest(std::string_view mode, double place) {
  constexpr double slack =
      1e-9;  // So that a place on a border stays there, however it was rounded.
  return mode == "floor"               ? std::floor(place + slack)
         : mode == "ceil"              ? std::ceil(place - slack)
         : mode == "round_prefer_ceil" ? std::floor(place + 0.5 + slack)
                                       : std::ceil(place - 0.5 - slack);
}

Tensor resize_axis(const Step& step, const Tensor& x, std::int64_t axis, double count,
                   double scale) {
  require(x.size(axis) > 0 && count >= 1 && count <= 0x1p30, "scale or size");
  const std::string_view mode = step.word("mode", "nearest");
  std::vector<double> places(static_cast<std::size_t>(count));
  for (std::size_t at = 0; at < places.size(); ++at) {
    const double place =
        place_of(step, static_cast<double>(at), count, static_cast<double>(x.size(axis)), scale);
    places[at] = mode == "nearest" ? nearest(step.word("nearest_mode", ""), place) : place;
  }
  if (mode == "nearest") {
    return sampled(x, axis, places);
  }
  require(is_floating(x.dtype()), "input, which is not floating-point,");
  return filtered(x, axis, places,
                  {mode == "cubic", step.real("cubic_coeff_a", -0.75),
                   step.integer("antialias", 0) != 0 ? std::max(1 / scale, 1.0) : 1,
                   step.integer("exclude_outside", 0) != 0});
}

Tensor resize(In c) {
  Tensor x = c[0];
  const Shape named = c.step.list("axes");
  const Axes axes = named.empty() ? axes_from(0, x.dim()) : Axes(named.begin(), named.end());
  const std::vector<double> counts = c.reals(3);
  std::vector<double> scales = counts.empty() ? c.reals(2) : counts;
  require(scales.size() == axes.size() && !axes.empty(), "list of scales or sizes");
  for (std::size_t index = 0; index < counts.size(); ++index) {
    scales[index] /= static_cast<double>(x.size(axes[index]));
  }
  const std::string_view policy =
      counts.empty() ? "stretch" : c.step.word("keep_aspect_ratio_policy", "stretch");
  if (policy != "stretch") {
    std::ranges::fill(scales,
                      policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
  }
  for (std::size_t index = axes.size(); index-- > 0;) {
    const std::int64_t axis = axis_among(x.dim(), axes[index]);
    const double exact = scales[index] * static_cast<double>(x.size(axis));
    if (scales[index] != 1) {  // A scale is a float32, in which 0.7 of 10 is 7.
      x = resize_axis(c.step, x, axis,
                      std::floor(counts.empty() ? static_cast<float>(exact) : exact + 0.5),
                      scales[index]);
    }
  }
  return x;
}

#define TENSORLITE_SLIDING \
  "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations kernel_shape pads strides "

constexpr Operator image_table[] = {
    {"AveragePool", "x", TENSORLITE_SLIDING "ceil_mode count_include_pad",
     [](In c) { return pool(c, c[0], Kind::mean); }, 1, lacks_rounding},
    {"Conv", "xww", TENSORLITE_SLIDING "group", convolve, 1, lacks_volumes},
    {"ConvTranspose", "xww", TENSORLITE_SLIDING "group output_padding output_shape", convolve_back,
     1, lacks_volumes},
    {"DepthToSpace", "x", "blocksize mode=DCR|CRD", depth_to_space},
    {"GlobalAveragePool", "x", "", [](In c) { return mean(c[0], axes_from(2, c[0].dim()), true); }},
    {"GlobalMaxPool", "x", "", [](In c) { return amax(c[0], axes_from(2, c[0].dim()), true); }},
    {"LpPool", "x", TENSORLITE_SLIDING "ceil_mode p", norm_pool, 1, lacks_rounding, 2},
    {"LRN", "x", "alpha beta bias size", local_response},
    {"MaxPool", "x", TENSORLITE_SLIDING "ceil_mode storage_order",
     [](In c) { return pool(c, c[0], Kind::largest); }, 1, lacks_rounding},
    {"Resize", "xsss",
     "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic "
     "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
     "align_corners|asymmetric keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
     "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil whole_sizes",
     resize, 1, nullptr, 11},
    {"SpaceToDepth", "x", "blocksize", space_to_depth},
};

#undef TENSORLITE_SLIDING

}  // namespace

Operators image_operators() { return image_table; }

}  // namespace tensorlite::detail::onnx
