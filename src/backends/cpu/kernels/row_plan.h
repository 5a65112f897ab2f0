#pragma once

// A row program as moves on one tile of rows, between the operands and slots of scratch memory.

#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/kernels/walk.h"

namespace tensorlite::detail::cpu {

/// Where values lie during a tile. All but `base` count elements of the type that is computed in.
struct Spot {
  /// The thread's slots, the tile's rows of the product, and then the inputs and the outputs.
  enum Base : int { slots, product, first_operand };

  int base = slots;
  int step = 1;  // These two are as in Rows.
  std::int64_t row_stride = 0;
  std::int64_t offset = 0;
  std::int64_t advance = 0;  // For each row before the tile.
};

struct Move {
  enum class Kind : std::uint8_t {
    read,    // From an input of any layout and dtype.
    write,   // To such an output.
    spread,  // Holds each row's number `spread_size` times.
    compute,
    reduce,
    sum_columns,
    softmax,
    draw
  };

  Kind kind = Kind::compute;
  Op op = Op::copy;
  Op inner = Op::copy;  // Unless a copy, it is done first, as `simd::loop_for_pair` has it.
  bool is_second = false;
  DType dtype = float32;   // Of the result, or of what is read or written.
  bool is_flat = true;     // The rows of all its operands follow each other.
  int operands = 1;        // Of `from`.
  int operand = 0;         // The input that is read or has the key, or the output that is written.
  int number = 0;          // Of its walk, its draw or its sum.
  std::int64_t width = 0;  // Its elements in each row.
  std::array<Spot, 3> from{};
  Spot to{};
};

/// An input that is one number, which is spread once for all tiles.
struct Constant {
  int input = 0;
  std::int64_t offset = 0;
};

/// What a product in the first place does in its own registers.
struct ProductHead {
  Activation activation = Activation::none;
  int gate = -1;    // The input.
  int output = -1;  // That it writes to, or -1 for scratch memory.
};

struct RowPlanning {
  std::int64_t rows = 0;
  std::int64_t width = 0;
  std::int64_t tile_rows = 0;
  std::int64_t slot_elements = 0;  // Of a thread's slots together.
  std::int64_t cost = 0;           // Of an element, in additions.
  std::optional<ProductHead> head;
  SmallVector<Constant, 3> constants;
  SmallVector<Move, 3> moves;
  SmallVector<Walk, 2> walks;
  SmallVector<int, 3> column_sums;  // Their outputs.
};

/// The type in which all of `spec`'s steps compute: float32, float64 or int64.
[[nodiscard]] DType arithmetic_of(const KernelSpec& spec);
/// For a row program, or for a lone elementwise op.
void plan_rows(const KernelSpec& spec, RowPlanning& plan);

}  // namespace tensorlite::detail::cpu
