#include <tensorlite/nn/activations.h>

#include <numbers>

#include "core/functions/promotion.h"

namespace tensorlite {

Tensor gelu_tanh(const Tensor& x) {
  // (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel for a negative u.
  constexpr double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return detail::in_full_precision(
      x, [](const Tensor& v) { return v * sigmoid(v * (slope + 0.044715 * slope * square(v))); });
}

}  // namespace tensorlite
