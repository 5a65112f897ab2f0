#pragma once

// What the ops on sequences share. Rows come first, then steps.
//
// `Op::recurrence` takes the input's share of the gates, the hidden weight and bias, the first
// hidden and cell states, and the lengths. It gives the output, which is zero beyond each row's
// length; the last hidden and cell states; and a trace for its gradient. A GRU's cells are zero.
//
// The trace is [rows, steps + 1, slots * hidden]. Entries t and t + 1 hold the states on either
// side of step t, which a step beyond the row's length passes on unchanged, and entry t holds that
// step's gates:
//
//   LSTM  hidden, cell, input gate, forget gate, candidate, output gate
//   GRU   hidden, reset gate, update gate, candidate, the hidden state's share of the candidate
//
// `Op::recurrence_back` takes the trace, the weight, the lengths and the gradients of the other
// three results. It gives the gradients of the sums that go into the gates, [rows, steps,
// 4 * hidden], and those of the first states. The sums of an LSTM are in the order above. A GRU's
// are the input's share of the candidate, reset, update, and the hidden state's share.
//
// `Op::check_lengths` has a LengthCheck, and gives a copy of the lengths or an error.
//
// `Op::ctc` takes (log_probs, labels, input lengths, label lengths) [blank, wants the gradient]. It
// gives each row's loss, and the gradient of that. One that is not wanted has no steps.

#include "core/functions/sequence.h"
#include "core/ops/op.h"

namespace tensorlite::detail {

struct RecurrenceAttributes {
  Cell cell = Cell::lstm;
  bool reverse = false;

  [[nodiscard]] Attributes attributes() const {
    return {static_cast<std::int64_t>(cell), reverse ? 1 : 0};
  }
  [[nodiscard]] static RecurrenceAttributes from(const Attributes& a) {
    return {static_cast<Cell>(a[0]), a[1] != 0};
  }

  [[nodiscard]] std::int64_t gates() const { return cell == Cell::lstm ? 4 : 3; }
  [[nodiscard]] std::int64_t slots() const { return gates() + 2; }
};

}  // namespace tensorlite::detail
