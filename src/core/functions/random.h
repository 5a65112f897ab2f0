#pragma once

#include <tensorlite/core/tensor.h>

namespace tensorlite::detail {

/// The operand that keys the calling thread's next draw.
[[nodiscard]] Tensor next_draw_key();
/// What `rand` gives in float32 for that key.
[[nodiscard]] Tensor draw_uniform(const Tensor& key, const Shape& shape, Device device);
/// What dropout multiplies the elements that it keeps by.
[[nodiscard]] inline double kept_scale(double p) { return p < 1 ? 1 / (1 - p) : 0; }

}  // namespace tensorlite::detail
