#pragma once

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
/// Any split that the rules allow is right, since a sum is completed before it is used and
/// everything that crosses stages is whole. So taking an input for rows because of its size, as is
/// done here, can only cost time. Fewer than two rows are not split.
[[nodiscard]] RowSplit split_rows(const Graph& graph, const std::vector<bool>& live,
                                  std::int64_t rows);

/// The most rows in a block of the program's RowTree. It follows from the shapes alone.
[[nodiscard]] std::int64_t block_rows_for(const Graph& graph, const RowSplit& split,
                                          std::int64_t rows);

}  // namespace tensorlite::detail
