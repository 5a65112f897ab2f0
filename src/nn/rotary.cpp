#include <tensorlite/core/creation.h>
#include <tensorlite/nn/rotary.h>

#include <cmath>

#include "core/functions/promotion.h"

namespace tensorlite {

using detail::fail;

namespace {

/// Checks the arguments, and returns the number of pairs to turn.
std::int64_t count_pairs(const Tensor& x, std::int64_t offset, const RotaryOptions& options) {
  detail::require_floating("rotary_embedding", x);
  if (x.dim() < 2) {
    fail("rotary_embedding: {} has no positions. Give it as [..., positions, width].", x);
  }
  const std::int64_t turned = options.rotary_dim.value_or(x.size(-1));
  if (turned < 0 || turned > x.size(-1) || turned % 2 != 0) {
    fail(
        "rotary_embedding: cannot turn {} features of {} in pairs. Give an even rotary_dim, up to "
        "the width.",
        turned, x);
  }
  if (!std::isfinite(options.base) || options.base <= 0) {
    fail("rotary_embedding: the base is {}. Give a positive number, such as 10000.", options.base);
  }
  if (offset < 0) {
    fail("rotary_embedding: the offset is {}. Give the number of positions before the first.",
         offset);
  }
  return turned / 2;
}

/// [positions, pairs], in float64: float32 would lose a thousandth of a radian by position 20,000.
Tensor angles_for(const Tensor& x, std::int64_t offset, std::int64_t pairs, double base) {
  const Tensor positions = arange(offset, offset + x.size(-2), 1, float64, x.device());
  const Tensor indices = arange(0, pairs, 1, float64, x.device());
  return positions.unsqueeze(1) * exp(indices * (-std::log(base) / static_cast<double>(pairs)));
}

}  // namespace

Tensor rotary_embedding(const Tensor& x, std::int64_t offset, const RotaryOptions& options) {
  const std::int64_t pairs = count_pairs(x, offset, options);
  if (pairs == 0) {
    return x;
  }
  const Tensor angles = angles_for(x, offset, pairs, options.base);
  return detail::in_full_precision(x, [&](const Tensor& v) {
    const Tensor cosine = cos(angles).to(v.dtype());
    const Tensor sine = sin(angles).to(v.dtype());
    const std::int64_t end = 2 * pairs;
    const Tensor a = options.interleaved ? v.slice(-1, 0, end, 2) : v.slice(-1, 0, pairs);
    const Tensor b = options.interleaved ? v.slice(-1, 1, end, 2) : v.slice(-1, pairs, end);
    const std::vector<Tensor> halves{a * cosine - b * sine, a * sine + b * cosine};
    const Tensor turned = options.interleaved ? stack(halves, -1).flatten(-2) : cat(halves, -1);
    return end == v.size(-1) ? turned : cat({turned, v.slice(-1, end)}, -1);
  });
}

}  // namespace tensorlite
