#pragma once

// Every way of splitting gives each row a key, and holds out the rows with the highest keys. Rows
// with equal keys stay together.

#include <vector>

#include "tables/table_data.h"

namespace tensorlite::detail {

/// The column that `by` names, or "". Throws Error if it names several.
[[nodiscard]] const std::string& split_column(const SplitBy& by);

[[nodiscard]] std::vector<double> split_keys(const Table& table, const SplitBy& by,
                                             std::uint64_t seed);

/// For each row, whether it is among those.
struct Sides {
  std::vector<bool> train;
  std::vector<bool> test;
};

/// Of the `rows` rows in `parts`, which need only the split's column. Beyond a million rows, a
/// split by time or group meets the fraction only roughly.
[[nodiscard]] Sides sides_of(const EachPart& parts, std::int64_t rows, const SplitOptions& options);

}  // namespace tensorlite::detail
