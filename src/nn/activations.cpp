#include <tensorlite/core/creation.h>
#include <tensorlite/nn/activations.h>

#include <numbers>

#include "core/functions/promotion.h"
#include "nn/channels.h"

namespace tensorlite {

Tensor gelu_tanh(const Tensor& x) {
  // (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel for a negative u.
  constexpr double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return detail::in_full_precision(
      x, [](const Tensor& v) { return v * sigmoid(v * (slope + 0.044715 * slope * square(v))); });
}

nn::PReLU::PReLU(std::int64_t slopes, double initial)
    : weight(full({slopes}, initial).set_requires_grad()) {}

Tensor nn::PReLU::forward(const Tensor& x) const {
  const bool is_shared = weight.numel() == 1;
  if (!is_shared && (x.dim() < 2 || x.size(1) != weight.numel())) {
    detail::fail("PReLU: the input is {}. Pass [rows, {}, ...].", x, weight.numel());
  }
  return where(x > 0, x, x * (is_shared ? weight[0] : detail::along_channels(weight, x.dim())));
}

}  // namespace tensorlite
