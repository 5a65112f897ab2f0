#include "backends/cpu/kernel_spec.h"

namespace tensorlite::detail::cpu {
namespace {

Shape tile_shape(const Program& program, Use use, std::int64_t rows) {
  Shape shape = program.graph[use.value].layout.shape;
  if (use.axis != no_axis) {
    shape[use.axis] = shape[use.axis] / program.schedule.rows * rows;
  }
  return shape;
}

/// A draw in a row program is cut along its first axis, if at all.
DrawStart start_of(const Program& program, int value) {
  const Node& node = program.graph[value];
  const std::int64_t size = node.layout.numel();
  const bool is_share = node.attributes[RandomAttributes::axis] == 0;
  return {is_share ? node.attributes[RandomAttributes::first] * (size / node.layout.shape[0]) : 0,
          program.schedule.placements[value].by_rows() ? size / program.schedule.rows : 0};
}

void add_row_program(const Program& program, const RowProgram& fused, std::int64_t rows,
                     KernelSpec& spec) {
  spec.rows = &fused;
  spec.rows_size = rows > 0 ? fused.size / program.schedule.rows * rows : fused.size;
  for (std::size_t index = 0; index < spec.inputs.size(); ++index) {
    Layout& layout = spec.inputs[index];
    const Shape shape = tile_shape(program, fused.shapes[index], rows);
    if (shape != layout.shape) {
      layout.strides = broadcast_strides(layout, shape);
      layout.shape = shape;
    }
  }
  for (const RowStep& step : fused.steps) {
    if (step.op == Op::uniform) {
      spec.draws.push_back(start_of(program, step.value));
    }
  }
  if (const int first = fused.steps[0].value; fused.has_product()) {
    spec.product_shape =
        tile_shape(program, {first, program.schedule.placements[first].output_axis()}, rows);
  }
}

}  // namespace

Operands::Operands(const Instruction& instruction)
    : inputs(instruction.inputs), outputs(instruction.outputs) {
  if (instruction.op == Op::assign) {
    outputs = inputs.first(1);
    inputs = inputs.subspan(1);
  }
}

KernelSpec spec_for(const Program& program, const MemoryMap& map, const Instruction& instruction,
                    std::int64_t rows, const Tiling& tiling) {
  const Schedule& schedule = program.schedule;
  const Operands operands(instruction);
  KernelSpec spec;
  spec.op = instruction.op == Op::assign ? Op::copy : instruction.op;
  spec.attributes = instruction.attributes;
  spec.uses_bfloat16_units = program.has_mixed_precision;
  for (const Use use : operands.inputs) {
    spec.inputs.push_back(map.layout(use, rows));
  }
  const Use output = operands.outputs[0];
  spec.output = map.layout(output, rows);
  for (const Use use : operands.outputs.subspan(1)) {
    spec.later.push_back(map.layout(use, rows));
  }
  spec.threads = rows > 0 ? tiling.threads_per_replica : schedule.threads;
  spec.tiled = rows > 0 && tiling.has_several_tiles();
  for (const Use use : operands.inputs) {
    spec.row_axes.push_back(use.axis);
  }
  for (const Use use : instruction.outputs) {
    if (program.sums_rows(use.value)) {
      spec.sums_rows = true;
      spec.tree = {rows > 0 ? rows : schedule.rows, schedule.piece.block_rows};
      spec.row_axes = program.row_sums[use.value].inputs;
    }
  }
  spec.output_axis = output.axis;
  if (output.axis != no_axis) {
    spec.whole_size = program.graph[output.value].layout.shape[output.axis];
    spec.size_per_row = spec.whole_size / schedule.rows;
  }
  if (!instruction.rows.steps.empty()) {
    add_row_program(program, instruction.rows, rows, spec);
  }
  return spec;
}

}  // namespace tensorlite::detail::cpu
