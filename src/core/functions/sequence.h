#pragma once

// The ops behind the recurrent layers and the CTC loss. Rows come first, then time.
//
// Their callers check shapes and dtypes (floating-point, all alike; lengths and labels int64).
// The kernels check values: a length outside 1..steps, a label that is the blank or no class, and
// a label too long for its input each throw Error, naming the row.

#include <tensorlite/core/tensor.h>

#include <cstdint>

namespace tensorlite::detail {

enum class Cell : std::uint8_t { lstm, gru };

/// As PyTorch lays them out. Both biases may be undefined.
struct CellWeights {
  Tensor input;
  Tensor hidden;
  Tensor input_bias;
  Tensor hidden_bias;
};

struct Recurrence {
  Tensor output;  // [rows, steps, hidden], zero beyond each row's length.
  Tensor hidden;  // [rows, hidden], after each row's last step.
  Tensor cell;    // Likewise; undefined for a GRU.
};

/// One layer in one direction over `x` [rows, steps, features]. `hidden` and `cell` are the
/// states to start from, undefined for zeros; `lengths` [rows] is undefined if all rows are full.
/// Nothing beyond a row's length, not even NaN, reaches a result or a gradient.
[[nodiscard]] Recurrence recurrence(Cell kind, const Tensor& x, const CellWeights& weights,
                                    const Tensor& hidden, const Tensor& cell, const Tensor& lengths,
                                    bool reverse);

/// Each row's negative log likelihood, [rows], of `labels` [rows, longest] under `log_probs`
/// [rows, steps, classes]. The gradient is the true one; PyTorch's adds `exp(log_probs)`, which
/// vanishes in the `log_softmax` before it. There is no second derivative.
[[nodiscard]] Tensor ctc_by_row(const Tensor& log_probs, const Tensor& labels,
                                const Tensor& input_lengths, const Tensor& label_lengths,
                                std::int64_t blank);

}  // namespace tensorlite::detail
