#pragma once

#include <map>
#include <vector>

#include "compiler/program.h"

namespace tensorlite::detail::cuda {

/// Gradients that lie end to end, so that one sum over the replicas takes them all.
struct Bucket {
  std::vector<std::size_t> results;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
  DType dtype = float32;
  /// The number of the program's Op::all_sum that come before its own sum, which is the same for
  /// all replicas. -1: it waits for the end of the program.
  int sums_before = -1;
};

struct Buckets {
  std::vector<Bucket> list;
  std::vector<std::int64_t> offsets;  // By result; -1 for one that is no part.
  std::int64_t bytes = 0;

  Buckets() = default;
  /// From the last parameter to the first, which is the order in which the backward pass ends them.
  /// If the replicas have gradients to agree on but none to sum, one bucket has just a signal.
  Buckets(const Program& program, bool has_peers);
  /// The offsets by root, for the program of any replica.
  [[nodiscard]] std::map<int, std::int64_t> places(const Program& program) const;
};

}  // namespace tensorlite::detail::cuda
