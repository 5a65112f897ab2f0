#pragma once

#include "backends/cpu/kernels/kernel.h"

namespace tensorlite::detail::cpu {

/// Where the elements of a kernel's `shape` lie in the whole batch's draw.
struct DrawPlace {
  Shape strides;
  DrawStart start;
};

/// For an op with RandomAttributes. `shape` has the axes that its output may be cut along.
[[nodiscard]] DrawPlace place_draw(const KernelSpec& spec, Shape shape);

/// The vector code counts in 32 bits, so each 2^32 elements of a float32 draw have their own key.
inline constexpr std::int64_t draw_period = std::int64_t{1} << 32;

/// The elements of a float32 draw from number `first` on.
void fill_uniform(std::uint64_t key, std::int64_t first, float* out, std::int64_t count);

}  // namespace tensorlite::detail::cpu
