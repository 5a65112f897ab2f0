#pragma once

// Adding up the parts of a sum over rows, wherever they were computed.

#include <tensorlite/core/dtype.h>

#include <span>

#include "core/row_tree.h"

namespace tensorlite::detail::cpu {

/// The sum of a subtree's two halves, of float32, float64 or int64. `out` may be either of them.
/// Denormals have to be flushed.
void add_halves(DType dtype, const std::byte* left, const std::byte* right, std::byte* out,
                std::int64_t count);

/// Writes some `elements` of the sum over `subtree` to `out`, which may be where one of the parts
/// has them. `parts` are in order, and some of them make up the subtree.
void add_parts(std::span<const Part> parts, RowRange subtree, DType dtype, RowRange elements,
               std::byte* out);

/// The same for parts that make up the whole tree.
inline void add_parts(std::span<const Part> parts, DType dtype, RowRange elements, std::byte* out) {
  add_parts(parts, {0, parts.back().rows.end()}, dtype, elements, out);
}

}  // namespace tensorlite::detail::cpu
