#pragma once

// What the attention kernels are given. `core/ops/attention.h` says what they compute.

#include <cstdint>

namespace tensorlite::detail::cuda {

inline constexpr int attention_threads = 256;

struct AttentionTask {
  static constexpr int leading_axes = 3;

  /// Its strides are those of the leading axes, the positions and the last axis.
  struct Operand {
    const void* data;
    std::int64_t strides[leading_axes + 2];
  };

  Operand query, key, value, mask, bias, output, gradient;
  const float *scale, *fill, *dropped, *kept_scale;
  const std::uint64_t* seed;
  float* statistics;
  void* results[3];

  int sizes[leading_axes];  // Of the queries. The last is the heads'.
  int group;                // The heads that share one of the keys.
  int queries, keys;
  std::int64_t query_offset;
  /// Weight i is number `first + i / run * whole_run + i % run` of dropout's draw.
  std::int64_t first, run, whole_run;
};

}  // namespace tensorlite::detail::cuda
