#pragma once

// The order in which the columns of a matrix are summed, alone or in a row program: down each block
// of rows, then over the blocks pairwise. It follows from the number of rows alone.

#include <algorithm>

#include "backends/cpu/simd/loop.h"
#include "core/memory.h"

namespace tensorlite::detail::cpu::column_sums {

inline constexpr std::int64_t block_rows = 32;

/// The elements that the blocks' sums take.
[[nodiscard]] constexpr std::int64_t size(std::int64_t rows, std::int64_t width) {
  return ceil_div(rows, block_rows) * width;
}

/// Takes in `rows` rows from number `first` on. Those of one block have to come in order.
/// `add_rows(in, totals, rows, width, adds)` sums rows in order, onto the totals if `adds`.
template <class T, class AddRows>
void add(Rows<T> in, std::int64_t first, std::int64_t rows, std::int64_t width, T* blocks,
         AddRows add_rows) {
  for (std::int64_t row = first; row < first + rows;) {
    const std::int64_t count = std::min(first + rows - row, block_rows - row % block_rows);
    add_rows(Rows<T>{in.data + (row - first) * in.row_stride, in.row_stride},
             blocks + row / block_rows * width, count, width, row % block_rows != 0);
    row += count;
  }
}

/// Leaves the sums of all `rows` rows in the first block.
template <class T, class AddRows>
void fold(std::int64_t rows, std::int64_t width, T* blocks, AddRows add_rows) {
  const std::int64_t count = ceil_div(rows, block_rows);
  for (std::int64_t gap = 1; gap < count; gap *= 2) {
    for (std::int64_t block = 0; block + gap < count; block += 2 * gap) {
      add_rows(Rows<T>{blocks + (block + gap) * width}, blocks + block * width, 1, width, true);
    }
  }
}

}  // namespace tensorlite::detail::cpu::column_sums
