#include "backends/cpu/merged_rows.h"

#include <algorithm>

#include "backends/cpu/isa.h"
#include "backends/cpu/parts.h"

namespace tensorlite::detail::cpu {

void MergedRows::merge(std::span<const std::int64_t> listed, const std::byte* listed_values,
                       DType dtype, std::int64_t width, RowRange within) {
  const FlushDenormals flush;
  order_.clear();
  order_.reserve(listed.size());
  for (std::int64_t position = 0; position < std::ssize(listed); ++position) {
    if (const std::int64_t row = listed[position]; row >= within.first && row < within.end()) {
      order_.emplace_back(row - within.first, position);
    }
  }
  std::sort(order_.begin(), order_.end());
  const std::int64_t row_bytes = width * element_size(dtype);
  rows.clear();
  rows.reserve(listed.size());
  values.reserve(std::ssize(listed) * row_bytes);
  std::byte* sum = nullptr;
  for (const auto& [row, position] : order_) {
    if (rows.empty() || rows.back() != row) {
      sum = values.data() + std::ssize(rows) * row_bytes;
      rows.push_back(row);
      std::fill_n(sum, row_bytes, std::byte{0});
    }
    add_halves(dtype, sum, listed_values + position * row_bytes, sum, width);
  }
}

}  // namespace tensorlite::detail::cpu
