#pragma once

#include <vector>

#include "compiler/row_split.h"

namespace tensorlite::detail {

/// The rows of a batch that one process or one GPU computes.
struct Share {
  std::int64_t first = 0;
  std::int64_t rows = 0;
  bool is_first = true;  // True for one of the shares, which counts what all of them compute.
  /// By input: it has values only in the rows of this process, as a sharded Dataset's batch does.
  std::vector<bool> own_rows_only{};
  /// A result with rows, such as a sparse gradient's values, is not gathered. It is left as a part:
  /// this share's rows among zeros.
  bool spreads_results = false;

  /// Piece `index` of `count` that differ by at most a row.
  [[nodiscard]] Share piece(int index, int count) const;
};

struct Shard {
  Graph graph;
  Goals goals;
};

/// The program of one of several replicas that have no memory in common.
///
/// Values with rows shrink to the share. Where a sum over rows, or all rows, are needed,
/// Op::all_sum brings them; every share has the same of these, in the same order. Kept values are
/// whole. A result that is a sum over rows is left as a part, for the caller to add up.
[[nodiscard]] Shard shard(const Graph& graph, const std::vector<bool>& live, const Goals& goals,
                          const RowSplit& split, std::int64_t rows, const Share& share);

}  // namespace tensorlite::detail
