#pragma once

// What the kernels of a lone elementwise op are given. They are built with the library, so ops that
// run one at a time never wait for a compiler.

#include <tensorlite/core/dtype.h>

#include <cstddef>

#include "backends/cuda/fault.h"
#include "backends/cuda/kernels/grid.h"

namespace tensorlite::detail::cuda {

/// Divides numbers below 2^31 by multiplying (Granlund and Montgomery).
struct Divisor {
  std::uint32_t value = 1;
  std::uint32_t multiplier = 1;
  std::uint32_t shift = 0;

  static Divisor of(std::uint32_t value) {
    std::uint32_t shift = 0;
    while ((std::uint64_t{1} << shift) < value) {
      ++shift;
    }
    const std::uint64_t excess = (std::uint64_t{1} << shift) - value;
    return {value, static_cast<std::uint32_t>((excess << 32) / value + 1), shift};
  }
  [[nodiscard]] constexpr std::uint32_t divide(std::uint32_t n) const {
    return (static_cast<std::uint32_t>(std::uint64_t{n} * multiplier >> 32) + n) >> shift;
  }
};

/// An elementwise op over a box whose offsets fit 32 bits. Axis 0 is the innermost. The box is cut
/// into tiles: runs along axis 0 for a thread, or squares across axes 0 and 1 for a transposition.
struct Pointwise {
  static constexpr int most_axes = 5;
  static constexpr int float_run = 4;  // The other types have runs of 1.
  static constexpr int square = 32;

  struct Operand {
    std::byte* data;
    std::int32_t strides[most_axes];
    DType dtype;
    bool has_vectors;  // Each whole run is contiguous, and aligned to its size.
  };
  Status* status;
  bool unless_faulty;
  int rank;
  std::uint32_t tiles;
  Divisor tiles_along[most_axes];
  std::int32_t sizes[2];
  Op op;
  int input_count;  // The other operands are zeros.
  Operand output;
  Operand inputs[3];
};

/// `arithmetic` is float32, float64 or int64.
void launch_pointwise(const Pointwise& task, DType arithmetic, const Queue& queue);
/// Copies 4-byte elements, which are contiguous along axis 1 in the input and axis 0 in the output.
void launch_transposition(const Pointwise& task, const Queue& queue);

}  // namespace tensorlite::detail::cuda
