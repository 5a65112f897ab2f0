#pragma once

#include <tensorlite/core/dtype.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/row_tree.h"

namespace tensorlite::detail {

/// The other processes that compute rows of the same step, as a running program meets them.
class Exchange {
 public:
  virtual ~Exchange() = default;

  /// Sums `count` float32, float64 or int64 values over all processes, which call it in the same
  /// order. `values` has an array for each of this process's subtrees, end to end, and the sums
  /// replace the first. With a null `cut`, each has one. Called on the thread that runs the
  /// program.
  virtual void sum(const Cut* cut, std::byte* values, std::int64_t count, DType dtype) = 0;
  /// Throws Error if a process has been lost. Polled while waiting for a GPU.
  virtual void check_peers() = 0;
  /// Told by the CPU, on any of its threads and while the rest of the program runs, that its parts
  /// of entry `index` of Goals::results are complete. They may be read from now on, but not
  /// written.
  virtual void result_is_ready(std::size_t index, std::span<const Part> parts) = 0;
};

}  // namespace tensorlite::detail
