#pragma once

#include <tensorlite/core/dtype.h>

#include <span>
#include <vector>

#include "core/memory.h"
#include "core/row_tree.h"

namespace tensorlite::detail::cpu {

/// A gradient given as rows of a table, with each row once and in rising order. The values for one
/// row are added in the order of the batch.
class MergedRows {
 public:
  /// Takes only the table's rows `within`, and counts them from the first of those.
  void merge(std::span<const std::int64_t> listed, const std::byte* listed_values, DType dtype,
             std::int64_t width, RowRange within);

  std::vector<std::int64_t> rows;
  Block values;

 private:
  std::vector<std::pair<std::int64_t, std::int64_t>> order_;
};

}  // namespace tensorlite::detail::cpu
