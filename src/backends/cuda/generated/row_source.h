#pragma once

// Writes the kernel of a row program.

#include <vector>

#include "backends/cuda/generated/generated_kernel.h"
#include "compiler/program.h"

namespace tensorlite::detail::cuda {

/// A row program without its product, and with its softmaxes written out.
struct RowGraph {
  struct Term {
    /// Op::input, Op::uniform, an elementwise op, or a reduction along rows or down columns.
    Op op = Op::input;
    SmallVector<int, 3> operands{};  // Earlier terms. For the first two ops, the kernel's input.
    DType dtype = float32;
    RowStep::Extent extent = RowStep::Extent::elements;
  };

  std::int64_t size = 0;
  std::int64_t width = 0;
  DType arithmetic = float32;
  std::vector<Layout> inputs;  // Each is broadcast to the shape that it is used in.
  std::vector<Term> terms;
  std::vector<int> results;
};

/// Its parameters are the inputs, the results, the status, `rows`, and for each draw the number of
/// its first element. A block takes `block_rows` at a time. Each along the grid's first axis leaves
/// a part of every column sum, `part_elements` after the last.
struct RowKernelSource {
  KernelSource source;
  std::int64_t rows = 0;
  std::int64_t block_rows = 0;
  unsigned column_blocks = 1;  // The grid's second axis.
  std::int64_t part_elements = 0;
};

[[nodiscard]] RowKernelSource write_row_kernel(const RowGraph& graph);

}  // namespace tensorlite::detail::cuda
