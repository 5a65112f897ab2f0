#pragma once

// How a kernel reports bad data without anybody waiting for it.

#include <cstdint>

#include "core/ops/op_list.h"

namespace tensorlite::detail::cuda {

/// `fail_for` in monitor.cpp gives each its message. Brackets give the values.
enum class FaultKind : std::uint8_t {
  none,
  gradient_not_finite,  // The least telling: any other fault leads to it on the other GPUs.
  nan_loss,
  infinite_loss,
  index_out_of_range,       // [index, size]
  integer_divided_by_zero,  // [dividend]
  negative_integer_power,   // [base, exponent]
  // `fail_layer` in layers/layers.h has the messages of these.
  ctc_input_length,    // [row, length, steps]
  ctc_label_length,    // [row, length, columns]
  ctc_label,           // [row, label, classes, blank]
  ctc_label_too_long,  // [row, symbols, steps needed, steps]
  recurrent_length,    // [row, length, steps, whether it is an LSTM]
  checked_length,      // [length, then the attributes of LengthCheck]
};

struct Fault {
  FaultKind kind = FaultKind::none;
  Op op = Op::input;
  std::int64_t values[4] = {};
  std::int64_t step = 0;
};

/// In a GPU's memory. It keeps the first fault until the host has raised it.
struct Status {
  int is_faulty = 0;
  std::int64_t step = 0;    // In progress.
  Fault* report = nullptr;  // In pinned memory.
};

}  // namespace tensorlite::detail::cuda
