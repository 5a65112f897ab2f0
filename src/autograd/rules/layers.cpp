// The derivatives of convolution, pooling, recurrence and CTC.

#include <tensorlite/core/ops.h>

#include "autograd/rules/rule.h"
#include "core/ops/rnn.h"
#include "core/ops/sequences.h"
#include "core/recorder.h"
#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

using In = const Tensor&;

// A convolution and its two transposes are each other's derivatives. They read a weight with its
// channels last, but its gradient is written as modules store it, [out, in, height, width].

Tensor weight_gradient(In of_output, In x, const Attributes& window) {
  return apply(Op::conv_weight_back, {of_output, x}, window).permute({0, 2, 3, 1});
}

Gradients derive_conv(const Saved& saved, In grad) {
  const Attributes& window = saved.attributes();
  Tensor of_weight = if_wanted(saved, 1, [&] {
    return weight_gradient(grad, saved.input(0), window);
  });
  return {if_wanted(saved, 0,
                    [&] {
                      return apply(Op::conv_input_back, {grad, saved.input(1)}, window);
                    }),
          std::move(of_weight), grad};
}

Gradients derive_conv_input_back(const Saved& saved, In grad) {
  const Attributes& window = saved.attributes();
  return {if_wanted(saved, 0,
                    [&] {
                      return apply(Op::conv, {grad, saved.input(1)}, window);
                    }),
          if_wanted(saved, 1, [&] {
            return weight_gradient(saved.input(0), grad, window);
          })};
}

Gradients derive_conv_weight_back(const Saved& saved, In grad) {
  const Tensor weight = grad.permute({0, 2, 3, 1});
  const Attributes& window = saved.attributes();
  return {if_wanted(saved, 0,
                    [&] {
                      return apply(Op::conv, {saved.input(1), weight}, window);
                    }),
          if_wanted(saved, 1, [&] {
            return apply(Op::conv_input_back, {saved.input(0), weight}, window);
          })};
}

/// The first input only chooses positions, unless it is the only one.
template <Op Transpose>
Gradients derive_max_pool(const Saved& saved, In grad) {
  Gradients gradients;
  gradients.resize(saved.wanted.size() - 1);
  gradients.push_back(apply(Transpose, {saved.input(0).detach(), grad}, saved.attributes()));
  return gradients;
}

template <Op Transpose>
Gradients derive_avg_pool(const Saved& saved, In grad) {
  return {apply(Transpose, {grad}, saved.attributes())};
}

void refuse_second_derivative(std::string_view what) {
  if (this_thread.grad_enabled) {
    fail("backward: {} has no second derivative. Leave create_graph off.", what);
  }
}

/// The inputs are those of `Op::recurrence`, then its trace.
Gradients derive_recurrence(const Saved& saved, In grad) {
  refuse_second_derivative("a recurrent layer");
  auto settings = RecurrenceAttributes::from(saved.attributes());
  const Tensor trace = saved.input(6);
  const std::array operands{trace, saved.input(1), grad, saved.input(5)};
  const std::int64_t width = saved.shape(1)[1];
  const Tensor sums = apply(Op::recurrence_back, operands, settings.attributes());
  settings.gives_first_states = true;
  const Tensor first_states = saved.wants(3) || saved.wants(4)
                                  ? apply(Op::recurrence_back, operands, settings.attributes())
                                  : Tensor();

  const bool is_lstm = settings.cell == Cell::lstm;
  const Tensor of_hidden_sums = is_lstm ? sums : sums.slice(2, width);
  const Tensor before =
      trace.slice(2, 0, width).slice(1, settings.reverse ? 1 : 0).slice(1, 0, sums.size(1));
  return {is_lstm ? sums : cat({sums.slice(2, width, 3 * width), sums.slice(2, 0, width)}, 2),
          if_wanted(saved, 1,
                    [&] {
                      return apply(Op::outer_sum, {of_hidden_sums, before});
                    }),
          of_hidden_sums, if_wanted(saved, 3, [&] { return first_states.slice(1, 0, width); }),
          if_wanted(saved, 4, [&] { return first_states.slice(1, width); })};
}

/// The inputs are those of `Op::rnn`, then its result.
Gradients derive_rnn(const Saved& saved, In grad) {
  refuse_second_derivative("a recurrent layer");
  const Attributes& attributes = saved.attributes();
  SmallVector<Tensor, 8> operands;
  for (int index = 0; index < RnnInput::forward; ++index) {
    operands.push_back(saved.input(index));
  }
  // Another program may have split the rows otherwise, which makes its reserve space useless here.
  Tensor forward = saved.input(RnnInput::forward);
  const Recorder* const recorder = this_thread.recorder;
  if (impl(forward).tag.recording != (recorder != nullptr ? recorder->id() : 0)) {
    forward = apply(Op::rnn, operands, attributes);
  }
  operands.push_back(forward);
  operands.push_back(grad);
  const Tensor back = apply(Op::rnn_back, operands, attributes);
  operands.push_back(back);

  const auto part = [&](int input, std::int64_t first) {
    const Shape& shape = saved.shape(input);
    const std::int64_t size = Shape(shape.begin() + 1, shape.end()).numel();
    return if_wanted(saved, input,
                     [&] { return back.slice(1, first, first + size).reshape(shape).clone(); });
  };
  const Shape& x = saved.shape(RnnInput::x);
  return {part(RnnInput::x, 0),
          if_wanted(saved, RnnInput::weights,
                    [&] { return apply(Op::rnn_weight_back, operands, attributes); }),
          part(RnnInput::states, x[1] * x[2])};
}

/// The inputs are the log probabilities and the result of `Op::ctc`.
Gradients derive_ctc(const Saved& saved, In grad) {
  refuse_second_derivative("ctc_loss");
  return {saved.input(1).slice(1, 0, -1) * grad.reshape({grad.numel(), 1, 1})};
}

}  // namespace

Rule layer_rule(Op op) {
  switch (op) {
    case Op::conv:
      return {saves_both, derive_conv};
    case Op::conv_input_back:
      return {saves_both, derive_conv_input_back};
    case Op::conv_weight_back:
      return {saves_both, derive_conv_weight_back};
    case Op::max_pool:
      return {saves_first, derive_max_pool<Op::max_pool_back>};
    case Op::max_pool_back:
      return {saves_first, derive_max_pool<Op::max_pool>};
    case Op::avg_pool:
      return {0, derive_avg_pool<Op::avg_pool_back>};
    case Op::avg_pool_back:
      return {0, derive_avg_pool<Op::avg_pool>};
    case Op::recurrence:
      return {saves_second | 1 << 5 | 1 << 6, derive_recurrence};
    case Op::rnn:
      return {(2 << RnnInput::forward) - 1, derive_rnn};
    case Op::ctc:
      return {saves_second, derive_ctc};
    default:
      return {};
  }
}

}  // namespace tensorlite::detail
