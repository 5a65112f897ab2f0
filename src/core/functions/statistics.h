#pragma once

// The ops behind the normalising layers and cross-entropy. Their callers check the shapes.

#include <tensorlite/core/tensor.h>

namespace tensorlite::detail {

struct Normalized {
  Tensor values;
  Tensor mean;      // These two keep the axes, and are off the tape. There is no mean unless it was
  Tensor variance;  // subtracted. The variance is the biased one.
};

/// `x` over its deviation along `axes`, which rise, after taking away the mean if `centres`; times
/// `weight` and plus `bias`, which broadcast to `x` or are undefined.
[[nodiscard]] Normalized normalize(const Tensor& x, const Axes& axes, bool centres, double epsilon,
                                   const Tensor& weight, const Tensor& bias);

/// Minus the log of the softmax of `logits` [..., classes] at `labels` [...].
[[nodiscard]] Tensor cross_entropy_by_row(const Tensor& logits, const Tensor& labels);

}  // namespace tensorlite::detail
