#pragma once

#include <optional>
#include <vector>

#include "compiler/program.h"

namespace tensorlite::detail::cuda {

/// How a step goes through a value, before anybody has said where that lies.
struct TileAccess {
  int root = -1;             // -1: the numbers of random elements.
  std::int64_t offset = 0;   // From the root's first element. All of these count elements.
  Shape strides{};           // Along the step's sizes,
  std::int64_t step = 0;     // and along its depth.
  std::int64_t per_row = 0;  // 0: every block starts at the same place.
  bool is_in_parts = false;  // It goes to the blocks' parts of a sum, and not to that sum.
};

/// One op for a tile of rows, or whole if it has none. A thread makes an element at a time.
struct TileStep {
  /// What the accesses after the first, which is the result's, stand for.
  enum class Kind : std::uint8_t {
    formula,    // The operands.
    product,    // The two factors, and any bias.
    reduction,  // Its terms.
    softmax,    // The element, and its whole row.
    lookup,     // The source, which the index goes along as if it were the depth, and the index.
    scatter,    // The indices, the values, and what they are added to, if anything.
    uniform,    // The key, and the elements' numbers.
  };

  Kind kind = Kind::formula;
  Op op = Op::copy;
  DType arithmetic = float32;
  Shape sizes{};
  std::int64_t depth = 1;
  bool has_rows = false;   // The first size is for one row,
  bool sums_rows = false;  // or the depth is.
  bool is_piece = false;   // It makes only a part of its result.
  std::int64_t limit = 0;  // Of an index.
  int axis = 0;            // That a scatter's indices go along.
  std::vector<TileAccess> accesses{};
};

/// None if the kernel lacks one of the instruction's ops, dtypes or layouts.
[[nodiscard]] std::optional<std::vector<TileStep>> tile_steps(const Program& program,
                                                              const Instruction& instruction);

}  // namespace tensorlite::detail::cuda
