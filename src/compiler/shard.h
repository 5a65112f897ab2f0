#pragma once

#include <vector>

#include "compiler/row_split.h"

namespace tensorlite::detail {

struct Shard {
  Graph graph;
  Goals goals;
  std::vector<int> inputs_read_whole;  // By Node::input. Of the others, only the share's rows are.
};

/// For GPUs, and for workers that compress, neither of which follow the RowTree: the program of one
/// of several, which computes the rows of `share`. The one that `is_first`
/// counts what all of them compute.
///
/// Values with rows shrink to the share. Where a sum over rows, or all rows, are needed,
/// Op::all_sum brings them; every share has the same of these, in the same order. Kept values are
/// whole. A result that is a sum over rows is left as a part, for the caller to add up.
[[nodiscard]] Shard shard(const Graph& graph, const std::vector<bool>& live, const Goals& goals,
                          const RowSplit& split, std::int64_t rows, RowRange share, bool is_first);

}  // namespace tensorlite::detail
