// The shape rules and row rules of the window and sequence ops, whose callers check the operands.

#include "core/ops/rnn.h"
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
  } else if (op == Op::conv || op == Op::max_pool || op == Op::avg_pool) {
    output.shape = {first[0], window.down.outputs(), window.across.outputs(),
                    op == Op::conv ? inputs[1]->shape[0] : first[3]};
  } else {
    output.shape = {first[0], window.down.size, window.across.size,
                    op == Op::conv_input_back ? inputs[1]->shape[3] * window.groups : first[3]};
  }
}

void shapes::recurrence(Op op, const Attributes& attributes, Layouts inputs, Layout& output) {
  const auto settings = RecurrenceAttributes::from(attributes);
  const Shape& first = inputs[0]->shape;
  const std::int64_t width = inputs[1]->shape[1];
  if (op == Op::recurrence) {
    output.shape = {first[0], first[1] + 1, settings.slots() * width};
  } else if (settings.gives_first_states) {
    output.shape = {first[0], 2 * width};
  } else {
    output.shape = {first[0], first[1] - 1, 4 * width};
  }
}

void shapes::rnn(Op op, const Attributes& attributes, Layouts inputs, Layout& output) {
  const auto settings = RnnAttributes::from(attributes);
  const Shape& x = inputs[RnnInput::x]->shape;
  output.shape = op == Op::rnn_weight_back
                     ? inputs[RnnInput::weights]->shape
                     : Shape{x[0], settings.values(op, x) + settings.reserve_room(x)};
}

void shapes::ctc(Op /*op*/, const Attributes& /*attributes*/, Layouts inputs, Layout& output) {
  output.shape = inputs[0]->shape;
  ++output.shape[1];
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
  const bool can_be_summed = plan.output == 0 || call.output.dtype != bfloat16;
  return axis == 0 && input >= 0 && plan.inputs[input] == 0 && can_be_summed ? std::optional(plan)
                                                                             : std::nullopt;
}

std::optional<RowPlan> rows::rnn(const OpCall& call, int input, int axis) {
  RowPlan plan{{}, call.op == Op::rnn_weight_back ? no_axis : 0};
  plan.inputs.resize(call.inputs.size(), 0);
  plan.inputs[RnnInput::weights] = no_axis;
  // The gradients are split if, and only if, the call that made their reserve space was.
  const bool decides =
      call.op == Op::rnn ? input >= 0 && plan.inputs[input] == 0 : input == RnnInput::forward;
  return axis == 0 && decides ? std::optional(plan) : std::nullopt;
}

}  // namespace tensorlite::detail
