#include "core/functions/sequence.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include "core/functions/promotion.h"
#include "core/ops/sequences.h"
#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

void check_steps(std::string_view op, const Tensor& x) {
  if (x.size(1) == 0) {
    fail("{}: the sequences of {} are empty. Give each at least one step.", op, x);
  }
}

Tensor or_zeros(const Tensor& tensor, const Shape& shape, DType dtype) {
  return tensor.defined() ? tensor : constant(shape, 0, dtype);
}

}  // namespace

Recurrence recurrence(Cell kind, const Tensor& x, const CellWeights& weights, const Tensor& hidden,
                      const Tensor& cell, const Tensor& lengths, bool reverse) {
  check_steps(kind == Cell::lstm ? "LSTM" : "GRU", x);
  const std::int64_t rows = x.size(0);
  const std::int64_t steps = x.size(1);
  const std::int64_t width = weights.hidden.size(1);
  const Tensor within = lengths.defined() ? arange(0, steps, 1, {}, lengths.device()).unsqueeze(1) <
                                                lengths.reshape({rows, 1, 1})
                                          : Tensor();

  // An LSTM's two biases act as one, which saves a sum over every step for the second's gradient.
  const bool joins_biases = kind == Cell::lstm && weights.hidden_bias.defined();
  const Tensor bias = joins_biases ? weights.input_bias + weights.hidden_bias : weights.input_bias;
  const std::array inputs{
      linear(within.defined() ? where(within, x, 0) : x, weights.input, bias),
      weights.hidden,
      or_zeros(joins_biases ? Tensor() : weights.hidden_bias, {weights.hidden.size(0)}, x.dtype()),
      or_zeros(hidden, {rows, width}, x.dtype()),
      or_zeros(cell, {rows, width}, x.dtype()),
      lengths.defined() ? lengths : constant({rows}, steps, int64)};
  const Results results =
      apply_for_all(Op::recurrence, inputs, RecurrenceAttributes{kind, reverse}.attributes());
  for (std::int64_t state = 1; results[0].requires_grad() && state <= 2; ++state) {
    add_to_tape(Op::later_result, {results.data(), 1}, {state}, {&results[state], 1});
  }
  return {results[0], results[1], kind == Cell::lstm ? results[2] : Tensor()};
}

Tensor ctc_by_row(const Tensor& log_probs, const Tensor& labels, const Tensor& input_lengths,
                  const Tensor& label_lengths, std::int64_t blank) {
  check_steps("ctc_loss", log_probs);
  if (blank < 0 || blank >= log_probs.size(2)) {
    fail("ctc_loss: the blank {} is no class of {}. Give one from 0 to {}.", blank, log_probs,
         log_probs.size(2) - 1);
  }
  const bool wants_gradient = this_thread.grad_enabled && log_probs.requires_grad();
  return apply_for_all(Op::ctc, std::array{log_probs, labels, input_lengths, label_lengths},
                       {blank, wants_gradient ? 1 : 0})[0];
}

}  // namespace tensorlite::detail
