// The shape rules and row rules of the window and sequence ops, whose callers check the operands.

#include "core/ops/rules.h"
#include "core/ops/sequences.h"
#include "core/ops/windows.h"

namespace tensorlite::detail {

void shapes::window(Op op, const Attributes& attributes, Layouts inputs, Layout& output) {
  const Window window = Window::from(attributes);
  const Shape& first = inputs[0]->shape;
  if (op == Op::conv_weight_back) {
    output.shape = {first[3], inputs[1]->shape[3] / window.groups, window.down.taps,
                    window.across.taps};
    output.dtype = arithmetic_dtype(inputs[0]->dtype);
  } else if (op == Op::conv || op == Op::max_pool || op == Op::avg_pool) {
    output.shape = {first[0], window.down.outputs(), window.across.outputs(),
                    op == Op::conv ? inputs[1]->shape[0] : first[3]};
  } else {
    output.shape = {first[0], window.down.size, window.across.size,
                    op == Op::conv_input_back ? inputs[1]->shape[3] * window.groups : first[3]};
  }
}

void shapes::recurrence(Op op, const Attributes& /*attributes*/, Layouts inputs, Layout& output) {
  const Shape& first = inputs[0]->shape;
  const std::int64_t width = inputs[1]->shape[1];
  output.shape = op == Op::recurrence ? Shape{first[0], first[1], width}
                                      : Shape{first[0], first[1] - 1, 4 * width};
}

void later_shapes::recurrence(const OpCall& call, LaterLayouts& later) {
  const Shape& first = call.output.shape;
  const std::int64_t width = call.inputs[1]->shape[1];
  later.resize(2, contiguous_layout({first[0], width}, call.output.dtype));
  if (call.op == Op::recurrence) {
    const std::int64_t slots = RecurrenceAttributes::from(call.attributes).slots();
    later.push_back(contiguous_layout({first[0], first[1] + 1, slots * width}, call.output.dtype));
  }
}

void shapes::ctc(Op /*op*/, const Attributes& /*attributes*/, Layouts inputs, Layout& output) {
  output.shape = {inputs[0]->shape[0]};
}

void later_shapes::ctc(const OpCall& call, LaterLayouts& later) {
  const Shape& shape = call.inputs[0]->shape;
  later.push_back(contiguous_layout({shape[0], call.attributes[1] != 0 ? shape[1] : 0, shape[2]},
                                    call.output.dtype));
}

std::optional<RowPlan> rows::samples(const OpCall& call, int input, int axis) {
  RowPlan plan{{}, call.op == Op::conv_weight_back ? no_axis : 0};
  plan.inputs.resize(call.inputs.size(), 0);
  const bool has_bias =
      (call.op == Op::conv && call.inputs.size() == 3) || call.op == Op::recurrence;
  if (has_bias) {
    plan.inputs[2] = no_axis;
  }
  if (has_bias || call.op == Op::conv || call.op == Op::conv_input_back ||
      call.op == Op::recurrence_back) {
    plan.inputs[1] = no_axis;  // The weight.
  }
  return axis == 0 && input >= 0 && plan.inputs[input] == 0 ? std::optional(plan) : std::nullopt;
}

}  // namespace tensorlite::detail
