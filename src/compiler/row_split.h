#pragma once

#include <string_view>
#include <vector>

#include "compiler/program.h"

namespace tensorlite::detail {

struct RowSplit {
  std::vector<Placement> placements;
  /// The nodes that had rows to split, but whose row rule needs all of them at once.
  std::vector<int> gathered;
};

/// Places each live node in the earliest stage in which it can run, on a share of the `rows` if
/// its row rule allows that.
///
/// Any split that the rules allow computes the same values, since a sum is completed before it
/// is used and everything that crosses stages is whole. So taking an input for rows because of
/// its size, as is done here, can cost time but never change a result.
[[nodiscard]] RowSplit split_rows(const Graph& graph, const std::vector<bool>& live,
                                  std::int64_t rows);

}  // namespace tensorlite::detail
