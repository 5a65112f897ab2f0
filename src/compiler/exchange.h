#pragma once

#include <tensorlite/core/dtype.h>

#include <cstddef>
#include <cstdint>

namespace tensorlite::detail {

struct Addends;

/// The other processes that compute rows of the same step, as a running program meets them.
class Exchange {
 public:
  virtual ~Exchange() = default;

  /// Replaces `count` float32, float64 or int64 values with their sum over all processes, which
  /// call it in the same order. Called on the thread that runs the program.
  virtual void all_sum(std::byte* values, std::int64_t count, DType dtype) = 0;
  /// Throws Error if a process has been lost. Polled while waiting for a GPU.
  virtual void check_peers() = 0;
  /// Told by the CPU, on any of its threads and while the rest of the program runs, that entry
  /// `index` of Goals::results is complete. It may be read from now on, but not written.
  virtual void result_is_ready(std::size_t /*index*/, const Addends& /*values*/) {}
};

}  // namespace tensorlite::detail
