// The derivatives of convolution, pooling, recurrence and CTC.

#include <tensorlite/core/ops.h>

#include "autograd/rules/rule.h"
#include "core/functions/promotion.h"
#include "core/ops/sequences.h"
#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

using In = const Tensor&;

// A convolution and its two transposes are each other's derivatives. They read a weight with its
// channels last, but its gradient is written as modules store it, [out, in, height, width].

Tensor weight_gradient(In of_output, In x, const Attributes& window) {
  return apply(Op::conv_weight_back, {of_output, x}, window).to(x.dtype()).permute({0, 2, 3, 1});
}

Gradients derive_conv(const Saved& saved, In grad) {
  const Attributes& window = saved.attributes();
  Tensor of_weight =
      if_wanted(saved, 1, [&] { return weight_gradient(grad, saved.input(0), window); });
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
          if_wanted(saved, 1, [&] { return weight_gradient(saved.input(0), grad, window); })};
}

Gradients derive_conv_weight_back(const Saved& saved, In grad) {
  const Tensor weight = grad.to(saved.node.inputs()[0].layout.dtype).permute({0, 2, 3, 1});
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

Gradients derive_recurrence(const Saved& saved, In grad) {
  if (this_thread.grad_enabled) {
    return through_decomposition(saved, grad);
  }
  const auto settings = RecurrenceAttributes::from(saved.attributes());
  const Tensor trace = saved.result(3);
  const std::int64_t rows = trace.size(0);
  const std::int64_t steps = trace.size(1) - 1;
  const std::int64_t width = saved.shape(1)[1];
  const auto of_state = [&](std::size_t index) {
    return index < saved.later.size() && saved.later[index].defined()
               ? saved.later[index]
               : constant({rows, width}, 0, trace.dtype());
  };
  const Results back = apply_for_all(
      Op::recurrence_back,
      std::array{trace, saved.input(1), saved.input(5),
                 grad.defined() ? grad : constant({rows, steps, width}, 0, trace.dtype()),
                 of_state(0), of_state(1)},
      saved.attributes());

  const Tensor& sums = back[0];
  const bool is_lstm = settings.cell == Cell::lstm;
  const Tensor of_hidden_sums = is_lstm ? sums : sums.slice(2, width);
  const Tensor before =
      trace.slice(2, 0, width).slice(1, settings.reverse ? 1 : 0).slice(1, 0, steps);
  return {is_lstm ? sums : cat({sums.slice(2, width, 3 * width), sums.slice(2, 0, width)}, 2),
          if_wanted(saved, 1,
                    [&] {
                      return apply(Op::outer_sum, {of_hidden_sums, before});
                    }),
          of_hidden_sums, back[1], back[2]};
}

Gradients derive_ctc(const Saved& saved, In grad) {
  if (this_thread.grad_enabled) {
    fail("backward: ctc_loss has no second derivative. Leave create_graph off.");
  }
  return {saved.result(1) * grad.reshape({grad.numel(), 1, 1})};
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
      return {saves_everything, derive_recurrence};
    case Op::ctc:
      return {saves_output, derive_ctc};
    default:
      return {};
  }
}

}  // namespace tensorlite::detail
