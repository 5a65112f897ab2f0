#include <tensorlite/core/ops.h>

#include <algorithm>

#include "core/functions/promotion.h"

namespace tensorlite {

using detail::apply;
using detail::Attributes;
using detail::checked_axis;
using detail::fail;
using detail::in_full_precision;
using detail::layout_of;
using detail::Op;

namespace {

/// A tensor without axes counts as having one of size 1.
int reduced_axis(std::string_view op, const Tensor& x, std::int64_t axis) {
  return checked_axis(op, layout_of(x), axis, std::max(layout_of(x).rank(), 1));
}

Attributes reduction(std::string_view op, const Tensor& x, const Axes& axes, bool keepdim) {
  Attributes attributes{keepdim ? 1 : 0};
  for (const std::int64_t axis : axes) {
    const int position = reduced_axis(op, x, axis);
    if (x.dim() > 0) {
      attributes.push_back(position);
    }
  }
  for (int axis = 0; axes.empty() && axis < x.dim(); ++axis) {
    attributes.push_back(axis);
  }
  std::sort(attributes.begin() + 1, attributes.end());
  if (std::adjacent_find(attributes.begin() + 1, attributes.end()) != attributes.end()) {
    fail("{}: {} names an axis of {} twice. Name each once.", op, Shape(axes.begin(), axes.end()),
         x);
  }
  return attributes;
}

Tensor reduce(Op op, const Tensor& x, const Axes& axes, bool keepdim) {
  return apply(op, {x}, reduction(detail::name_of(op), x, axes, keepdim));
}

/// How many elements go into each result.
double reduced_count(std::string_view op, const Tensor& x, const Axes& axes) {
  detail::require_floating(op, x);
  const Attributes attributes = reduction(op, x, axes, false);
  double count = 1;
  for (std::size_t index = 1; index < attributes.size(); ++index) {
    count *= static_cast<double>(x.shape()[attributes[index]]);
  }
  return count;
}

Tensor widened(const Tensor& x) { return is_floating(x.dtype()) ? x : x.to(int64); }

/// The square root, with a gradient of 0 at 0.
Tensor root(const Tensor& x) {
  const Tensor is_zero = x == 0;
  return where(is_zero, 0, sqrt(where(is_zero, 1, x)));
}

Tensor position(Op op, const Tensor& x, const Axes& axis, bool keepdim) {
  if (axis.size() > 1) {
    fail("{}: cannot give one position along {} axes of {}. Name one axis, or none.",
         detail::name_of(op), axis.size(), x);
  }
  if (!axis.empty() && x.dim() > 0) {
    return reduce(op, x, axis, keepdim);
  }
  static_cast<void>(reduction(detail::name_of(op), x, axis, keepdim));
  Shape ones;
  ones.resize(keepdim ? x.shape().size() : 0, 1);
  return reduce(op, x.detach().flatten(), 0, false).reshape(ones);
}

Tensor along_last_axis(Op op, const Tensor& x, std::int64_t axis) {
  detail::require_floating(detail::name_of(op), x);
  const bool is_last = reduced_axis(detail::name_of(op), x, axis) == x.dim() - 1;
  return in_full_precision(x, [&](const Tensor& v) {
    if (v.dim() == 0) {
      return apply(op, {v.flatten()}).reshape({});
    }
    return is_last ? apply(op, {v})
                   : apply(op, {v.transpose(axis, -1)}).transpose(axis, -1).contiguous();
  });
}

/// Powers of two that bring values whose squares would overflow, or vanish, to where they do not.
struct Rescaling {
  double above;
  double down;
  double below;
};

/// The factor for each result, with the axes kept. It changes no bit of an ordinary one.
Tensor rescaling(const Tensor& v, const Axes& axes, double count, Rescaling by) {
  const auto number = [&](double value) { return detail::literal(value, v.dtype()); };
  const Tensor size = sum(abs(v.detach()), axes, true);
  const Tensor up =
      by.below > 0 ? where(size < by.below * count, number(1 / by.down), 1) : number(1);
  return where(size > by.above * count, number(by.down), up);
}

/// The root of the sum of squares, about the mean if `centres`, over `divisor`.
Tensor root_of_squares(std::string_view op, const Tensor& x, const Axes& axes, bool keepdim,
                       bool centres, double divisor) {
  const double count = reduced_count(op, x, axes);
  return in_full_precision(x, [&](const Tensor& v) {
    const Tensor factor = rescaling(v, axes, count,
                                    v.dtype() == float64 ? Rescaling{0x1p400, 0x1p-600, 0x1p-400}
                                                         : Rescaling{0x1p40, 0x1p-74, 0x1p-34});
    const Tensor scaled = v * factor;
    const Tensor squares =
        sum(square(centres ? scaled - mean(scaled, axes, true) : scaled), axes, keepdim);
    return root(centres ? squares / divisor : squares) / factor.reshape(squares.shape());
  });
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keepdim) {
  return reduce(Op::sum, widened(x), axes, keepdim);
}

Tensor prod(const Tensor& x, const Axes& axes, bool keepdim) {
  return reduce(Op::prod, widened(x), axes, keepdim);
}

Tensor amax(const Tensor& x, const Axes& axes, bool keepdim) {
  return reduce(Op::amax, x, axes, keepdim);
}

Tensor amin(const Tensor& x, const Axes& axes, bool keepdim) {
  return reduce(Op::amin, x, axes, keepdim);
}

Tensor argmax(const Tensor& x, const Axes& axis, bool keepdim) {
  return position(Op::argmax, x, axis, keepdim);
}

Tensor argmin(const Tensor& x, const Axes& axis, bool keepdim) {
  return position(Op::argmin, x, axis, keepdim);
}

// Counting, unlike an extreme, is defined for an empty axis and can be split over rows.
Tensor any(const Tensor& x, const Axes& axes, bool keepdim) {
  return apply(Op::sum, {x.to(boolean).to(int64)}, reduction("any", x, axes, keepdim)) > 0;
}

Tensor all(const Tensor& x, const Axes& axes, bool keepdim) {
  return apply(Op::sum, {logical_not(x).to(int64)}, reduction("all", x, axes, keepdim)) == 0;
}

Tensor mean(const Tensor& x, const Axes& axes, bool keepdim) {
  const double count = reduced_count("mean", x, axes);
  return in_full_precision(x, [&](const Tensor& v) { return sum(v, axes, keepdim) / count; });
}

Tensor var(const Tensor& x, const Axes& axes, bool keepdim, double correction) {
  const double count = reduced_count("var", x, axes);
  return in_full_precision(x, [&](const Tensor& v) {
    // Only so far that the factor's square, which the gradient passes through, is a number too.
    const Tensor factor =
        rescaling(v, axes, count, {v.dtype() == float64 ? 0x1p480 : 0x1p50, 0x1p-32, 0});
    const Tensor scaled = v * factor;
    const Tensor squares = sum(square(scaled - mean(scaled, axes, true)), axes, keepdim);
    return squares / std::max(count - correction, 0.0) / square(factor).reshape(squares.shape());
  });
}

Tensor stddev(const Tensor& x, const Axes& axes, bool keepdim, double correction) {
  const double divisor = std::max(reduced_count("stddev", x, axes) - correction, 0.0);
  return root_of_squares("stddev", x, axes, keepdim, true, divisor);
}

Tensor norm(const Tensor& x, const Axes& axes, bool keepdim) {
  return root_of_squares("norm", x, axes, keepdim, false, 1);
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdim) {
  return in_full_precision(x, [&](const Tensor& v) {
    if (reduced_count("logsumexp", v, axes) == 0) {
      return log(sum(v, axes, keepdim));
    }
    const Tensor top = amax(v.detach(), axes, true);
    const Tensor shift = where(isinf(top), 0, top);
    const Tensor total = log(sum(exp(v - shift), axes, keepdim));
    return total + shift.reshape(total.shape());
  });
}

Tensor cumsum(const Tensor& x, std::int64_t axis) {
  const int position = reduced_axis("cumsum", x, axis);
  return x.dim() == 0 ? widened(x).clone() : apply(Op::cumsum, {widened(x)}, {position, 0});
}

// Each pass doubles how far back the products reach. Nothing is divided, so zeros do no harm.
Tensor cumprod(const Tensor& x, std::int64_t axis) {
  const int position = reduced_axis("cumprod", x, axis);
  Tensor products = x.dtype() == bfloat16 ? x.to(float32) : widened(x).clone();
  for (std::int64_t gap = 1; x.dim() > 0 && gap < x.size(position); gap *= 2) {
    products = cat({products.slice(position, 0, gap),
                    products.slice(position, gap) * products.slice(position, 0, -gap)},
                   position);
  }
  return x.dtype() == bfloat16 ? products.to(bfloat16) : products;
}

Tensor softmax(const Tensor& x, std::int64_t axis) { return along_last_axis(Op::softmax, x, axis); }

Tensor log_softmax(const Tensor& x, std::int64_t axis) {
  return along_last_axis(Op::log_softmax, x, axis);
}

}  // namespace tensorlite
