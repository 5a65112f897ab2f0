#pragma once

// A recording on its way to a back end: what is computed, in which order, fused how, and over
// which rows.

#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <vector>

#include "core/graph.h"
#include "core/row_tree.h"

namespace tensorlite::detail {

/// In what form the caller can take a result.
enum class ResultUse : std::uint8_t {
  whole,
  parts,     // Of a sum over rows, which it adds up itself.
  own_rows,  // Without those of other processes.
};

/// What a program is run for.
struct Goals {
  std::vector<int> kept;     // Results that outlive the run, written to memory that it is given.
  std::vector<int> results;  // Contiguous values that are read in place just after the run.
  /// For one GPU's share of a step: which results are its part of a sum over all of them.
  std::vector<bool> is_part{};
  std::vector<ResultUse> uses{};  // By result. Empty: all `whole`.

  [[nodiscard]] ResultUse use_of(std::size_t result) const {
    return uses.empty() ? ResultUse::whole : uses[result];
  }
};

/// Whether each value is needed for `goals`, for a change in place or by another replica. An op
/// that runs gives all its results.
[[nodiscard]] std::vector<bool> find_live(const Graph& graph, const Goals& goals);

/// Where a node runs. Odd stages run on some of the rows at a time; even ones run whole.
struct Placement {
  int stage = 0;
  RowPlan plan;  // For an odd stage.

  [[nodiscard]] bool by_rows() const { return stage % 2 == 1; }
  [[nodiscard]] bool is_partial() const { return by_rows() && plan.output == no_axis; }
  [[nodiscard]] int output_axis() const { return by_rows() ? plan.output : no_axis; }
  [[nodiscard]] int input_axis(std::size_t input) const {
    return by_rows() ? plan.inputs[input] : no_axis;
  }
};

/// How the work is shared out. Each replica takes a run of the process's rows, a tile at a time.
struct Schedule {
  std::int64_t rows = 0;
  std::vector<Placement> placements;  // By value.
  Piece piece{};                      // The process's.
  std::int64_t tile_rows = 0;         // The most.
  int replicas = 1;
  int threads = 1;

  [[nodiscard]] RowTree tree() const { return {rows, piece.block_rows}; }
  [[nodiscard]] RowRange own() const { return rows_of(piece, rows); }
  [[nodiscard]] bool is_shared() const { return piece.count > 1; }
  /// Without a sum over the rows, they can be cut anywhere.
  [[nodiscard]] bool has_sums() const;
  [[nodiscard]] std::vector<RowRange> rows_by_replica() const;
};

/// A value as an instruction reads it.
struct Use {
  int value = 0;
  int axis = no_axis;

  friend bool operator==(Use, Use) = default;
};

/// One op of a row program. Operand i is input i of the instruction, and ~i the result of step i.
struct RowStep {
  /// It gives a number for each of the program's elements, for each row, or for each column.
  enum class Extent : std::uint8_t { elements, rows, columns };

  Op op = Op::copy;
  SmallVector<int, 3> operands;
  DType dtype = float32;  // Of its result.
  Extent extent = Extent::elements;
  int value = -1;
};

/// The unit of fusion: an optional product, then elementwise steps, draws and reductions, on a
/// matrix that is taken a few rows at a time. Values of any shape count as that matrix, or as one
/// of its rows or columns, in row-major order.
struct RowProgram {
  std::int64_t size = 0;       // The matrix's elements.
  std::int64_t width = 0;      // The length of its rows, or 0 if any will do.
  std::vector<RowStep> steps;  // A product comes first, and reads the first inputs.
  std::vector<int> results;    // By output: the step that gives it.
  std::vector<Use> shapes;     // By input: the value to whose shape it is broadcast.

  [[nodiscard]] bool has_product() const {
    return !steps.empty() && kind_of(steps[0].op) == OpKind::product;
  }
};

/// One kernel's worth of nodes: a row program, or else one op that is not elementwise.
struct Instruction {
  Op op = Op::copy;  // For a row program, that of its first step.
  Attributes attributes;
  std::vector<Use> inputs;
  std::vector<Use> outputs;
  RowProgram rows;
};

struct Stage {
  bool by_rows = false;
  std::vector<Instruction> instructions;
};

struct Program {
  Graph graph;
  Goals goals;
  /// The recording's inputs, and then those that the passes have added.
  int recorded_inputs = 0;
  std::vector<Tensor> constants{};
  Schedule schedule{};
  /// By value, on the CPU: how a sum over the batch's rows is cut, even where it runs whole. It
  /// then has the same order. Any other value has a plan without inputs.
  std::vector<RowPlan> row_sums{};
  std::vector<Stage> stages{};  // Changes in place come last, in a stage of their own.
  std::int64_t first_row = 0;   // Of the batch, if this is a share of it. For messages.
  bool has_mixed_precision = false;

  /// Whether the replicas' and tiles' parts of `value` are added up.
  [[nodiscard]] bool is_partial(int value) const { return schedule.placements[value].is_partial(); }
  [[nodiscard]] bool sums_rows(int value) const {
    return !row_sums.empty() && !row_sums[value].inputs.empty();
  }
  /// Whether `use` reads only rows that the same tile has made, or that it is given in an input.
  [[nodiscard]] bool stays_in_tile(Use use) const;
  /// An instruction's arithmetic on all the rows.
  [[nodiscard]] double arithmetic(const Instruction& instruction) const;
};

}  // namespace tensorlite::detail
