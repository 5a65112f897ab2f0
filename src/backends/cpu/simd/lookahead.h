#pragma once

#include <algorithm>
#include <array>

#include "backends/cpu/simd/blocking.h"
#include "backends/cpu/simd/matrix.h"

namespace tensorlite::detail::cpu {

/// Brings matrices that are needed next into the second-level cache, a few lines at a time, while
/// a kernel is busy with its arithmetic.
class Lookahead {
 public:
  /// Takes up to four. One that is absent or has no adjacent elements is left out.
  void add(Matrix<const float> matrix, std::int64_t rows, std::int64_t columns) {
    if (matrix.column_stride != 1) {
      matrix = matrix.transposed();
      std::swap(rows, columns);
    }
    if (matrix.data == nullptr || matrix.column_stride != 1 || rows <= 0 || columns <= 0) {
      return;
    }
    const auto address = reinterpret_cast<std::uintptr_t>(matrix.data);
    const bool is_aligned = (address | matrix.row_stride * sizeof(float)) % cache_line == 0;
    const std::int64_t lines = ceil_div(columns, blocking::line_floats) + (is_aligned ? 0 : 1);
    regions_[count_++] = {reinterpret_cast<const char*>(matrix.data), matrix.row_stride * 4, rows,
                          lines * cache_line};
    lines_ += rows * lines;
  }

  /// Shares the lines among so many calls of `fetch`, with at most `most` to a call.
  void spread(std::int64_t calls, std::int64_t most) {
    per_call_ = std::min(ceil_div(lines_, std::max<std::int64_t>(calls, 1)), most);
  }

  [[gnu::always_inline]] void fetch() {
    for (std::int64_t left = per_call_; left > 0 && current_ < count_; --left) {
      Region& region = regions_[current_];
      __builtin_prefetch(region.row + offset_, 0, 2);
      offset_ += cache_line;
      if (offset_ == region.row_bytes) {
        offset_ = 0;
        region.row += region.stride_bytes;
        current_ += --region.rows == 0 ? 1 : 0;
      }
    }
  }

 private:
  struct Region {
    const char* row;
    std::int64_t stride_bytes;
    std::int64_t rows;
    std::int64_t row_bytes;
  };

  std::array<Region, 4> regions_;  // NOLINT(cppcoreguidelines-pro-type-member-init): by `add`.
  int count_ = 0;
  int current_ = 0;
  std::int64_t offset_ = 0;
  std::int64_t lines_ = 0;
  std::int64_t per_call_ = 0;
};

}  // namespace tensorlite::detail::cpu
