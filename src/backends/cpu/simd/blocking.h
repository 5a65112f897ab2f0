#pragma once

// The sizes in which products are cut to fit the caches. None of them changes a result.

#include <cstdint>

#include "backends/cpu/caches.h"
#include "core/memory.h"

namespace tensorlite::detail::cpu::blocking {

inline constexpr std::int64_t line_floats = cache_line / sizeof(float);

/// A whole number of panels of any instruction set.
inline constexpr std::int64_t widest_panel = 64;

/// The most terms that a tile takes before its sums go back to c.
inline constexpr std::int64_t dense_depth = 512;
/// The rows of a that are fetched at a time.
inline constexpr std::int64_t dense_rows = 48;

/// The rows of a transposed a that are packed at a time, if c has more columns than the other.
inline constexpr std::int64_t packed_rows = 1008;
inline constexpr std::int64_t columns_without_packing = 32;
/// Keeps those rows out of each other's cache sets.
inline constexpr std::int64_t packed_row_stride = dense_depth + line_floats;

/// A packed block of b takes half of the second-level cache.
[[nodiscard]] inline std::int64_t block_floats() { return caches().second / 2 / 4; }

/// The columns of such a block.
[[nodiscard]] inline std::int64_t block_columns(std::int64_t depth) {
  return std::max<std::int64_t>(block_floats() / depth / widest_panel, 1) * widest_panel;
}

/// The size of the fewest, nearly equal blocks of at most `most` that make up `size`.
[[nodiscard]] constexpr std::int64_t even_block(std::int64_t size, std::int64_t most,
                                                std::int64_t multiple = 1) {
  return size <= most ? size : round_up(ceil_div(size, ceil_div(size, most)), multiple);
}

}  // namespace tensorlite::detail::cpu::blocking
