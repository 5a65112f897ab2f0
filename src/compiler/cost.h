#pragma once

#include "compiler/row_split.h"

namespace tensorlite::detail {

/// A program's cost, estimated from its shapes alone.
class Cost {
 public:
  Cost(const Graph& graph, const std::vector<bool>& live, const RowSplit& split, std::int64_t rows);

  /// With the rows on `replicas`, of which none has more than this `share` of the batch. Threads
  /// beyond those work inside ops.
  [[nodiscard]] double microseconds(int replicas, int threads, double share) const;
  /// How many times as long `replicas` take on fewer `threads` as one on each would.
  [[nodiscard]] double crowding(int replicas, int threads) const;
  /// The most rows that a replica with `rows` of them takes at a time, to stay within its cache.
  [[nodiscard]] std::int64_t tile_rows(std::int64_t rows) const;

 private:
  [[nodiscard]] double update_microseconds(int threads) const;

  struct Work {
    double microseconds;
    double bytes;  // Of its operands and output.
    bool by_rows;
  };

  std::vector<Work> work_;
  double row_bytes_ = 0;     // Of all values with rows, for one row.
  double shared_bytes_ = 0;  // Of what each replica reads whole.
  double summed_bytes_ = 0;  // Of the sums that each replica has a part of.
  int row_stages_ = 0;
};

}  // namespace tensorlite::detail
