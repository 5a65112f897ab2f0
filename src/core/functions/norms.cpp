#include <tensorlite/core/linalg.h>
#include <tensorlite/core/ops.h>

#include <array>
#include <cmath>

#include "core/fail.h"
#include "core/functions/promotion.h"
#include "core/ops/op.h"

namespace tensorlite {

using detail::fail;

namespace {

/// Of values that are not negative, with a gradient of 0 at 0.
Tensor power(const Tensor& x, double exponent) {
  const Tensor is_zero = x == 0;
  return where(is_zero, std::pow(0.0, exponent), pow(where(is_zero, 1, x), exponent));
}

}  // namespace

Tensor vector_norm(const Tensor& x, double p, const Axes& axes, bool keepdim) {
  detail::require_floating("vector_norm", x);
  if (std::isnan(p)) {
    fail("vector_norm: p is NaN. Give a number, such as 1 or 2.");
  }
  if (p == 2) {
    return norm(x, axes, keepdim);
  }
  return detail::in_full_precision(x, [&](const Tensor& v) {
    const Tensor sizes = abs(v);
    if (p == 0 || p == 1 || v.numel() == 0) {
      return sum(p == 0 ? sign(sizes) : sizes, axes, keepdim);
    }
    const auto extreme = p > 0 ? amax : amin;
    if (std::isinf(p)) {
      return extreme(sizes, axes, keepdim);
    }
    // The powers of values near 1 neither overflow nor vanish.
    const Tensor top = extreme(sizes.detach(), axes, true);
    const Tensor unit = where((top > 0) & isfinite(top), top, 1);
    const Tensor root = power(sum(power(sizes / unit, p), axes, keepdim), 1 / p);
    return root * unit.reshape(root.shape());
  });
}

Tensor cdist(const Tensor& a, const Tensor& b, double p) {
  if (a.dim() < 2 || b.dim() < 2 || a.size(-1) != b.size(-1) || !(p >= 0)) {
    fail(
        "cdist: cannot measure from {} to {} with p = {}. Give [..., rows, width] of one width, "
        "and a p that is not negative.",
        a, b, p);
  }
  return vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1);
}

Tensor normalize(const Tensor& x, double p, std::int64_t axis, double epsilon) {
  return x / clamp_min(vector_norm(x, p, axis, true), epsilon);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, std::int64_t axis, double epsilon) {
  const Shape shape = detail::broadcast_shape(
      "cosine_similarity", std::array{&detail::layout_of(a), &detail::layout_of(b)});
  return sum(
      normalize(a.expand(shape), 2, axis, epsilon) * normalize(b.expand(shape), 2, axis, epsilon),
      axis);
}

}  // namespace tensorlite
