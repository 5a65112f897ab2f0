#pragma once

// The code of one kernel that takes a tile of rows through a whole stage of narrow layers, forward
// and backward, in shared memory. Each block interprets the same list of steps.

#include <cuda_runtime_api.h>
#include <tensorlite/core/dtype.h>

#include <cstddef>
#include <cstdint>

#include "backends/cuda/fault.h"

namespace tensorlite::detail::cuda {

inline constexpr int tile_threads = 256;
inline constexpr int most_tile_registers = 48;

/// An array with the step's three indices.
struct alignas(16) TileOperand {
  std::uint64_t address = 0;  // Or an offset in shared memory.
  int strides[3] = {};
  int bytes_per_block = 0;
  DType dtype = float32;
  bool is_shared = false;
};

/// One op of a chain. Registers are the step's inputs, then the links' results.
struct TileLink {
  Op op = Op::copy;
  std::uint8_t operands[3] = {};
  bool is_boolean = false;
};

/// Operand 0 is the output. Unless said otherwise it has the indices (i, j), and k is summed over.
struct alignas(16) TileStep {
  enum class Kind : std::uint8_t {
    load,         // Copies (i, j) to shared memory, without waiting.
    chain,        // Over (i, j, k).
    product,      // a * b, plus a bias, through ReLU or a gate.
    sum,          //
    softmax,      // The input has (i, j, k) = (row, 0, column).
    log_softmax,  //
    lookup,       // (source, index): the source at k = the index, which is below `limit`.
    scatter,      // (index, values, base or nothing): adds the values whose index is i or j.
    uniform,      // (key): operand 2's strides give each element's number. Over (i, j, k).
  };
  Kind kind = Kind::chain;
  Op op = Op::copy;  // For faults, and Op::amax for a `sum` that keeps the largest.
  bool is_integer = false;
  bool waits = false;  // For the block's earlier steps.
  bool has_bias = false;
  bool has_relu = false;
  bool has_gate = false;
  bool is_checked = false;  // A part of a gradient, which has to be finite when all are added.
  int sizes[3] = {1, 1, 1};
  int rows_index =
      -1;  // The index whose size is for one row, and is multiplied by the tile's rows.
  int scatter_index = 0;
  int limit = 0;
  std::int16_t first_operand = 0;
  std::int16_t operand_count = 0;
  std::int16_t first_link = 0;
  std::int16_t link_count = 0;
};

struct TileLaunch {
  /// The steps, operands and links, which each block first copies to the start of shared memory.
  const std::byte* code = nullptr;
  int code_bytes = 0;
  int operands_offset = 0;
  int links_offset = 0;
  int first_last_step = 0;  // From here on, steps are run by the block that ends last.
  int step_count = 0;
  int rows = 0;
  int tile_rows = 0;
  unsigned* ended = nullptr;  // Counts blocks, and is 0 between launches.
  Status* status = nullptr;
  float largest_part = 0;  // For steps that are checked. 0: none is.
};

/// Lets the kernel have that much shared memory on the current device.
void allow_tile_memory(int bytes);
void launch_tiles(const TileLaunch& tiles, int blocks, int shared_bytes, cudaStream_t stream);

/// Adds up `count` values that each of `parts` blocks has left, `spacing` bytes apart.
struct PartSum {
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  std::int64_t spacing = 0;
  int count = 0;
  bool is_integer = false;
};
void launch_part_sums(const PartSum* sums, int sum_count, int largest_count, int parts,
                      cudaStream_t stream);

}  // namespace tensorlite::detail::cuda
