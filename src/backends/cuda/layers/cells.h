#pragma once

// The kernels of recurrent layers, less their products, and the one that checks lengths.
// `core/ops/sequences.h` gives the layouts.

#include <cuda_runtime_api.h>

#include <cstdint>

#include "backends/cuda/fault.h"

namespace tensorlite::detail::cuda::layers {

/// One step of all rows. `before`, `after` and `gates` are where its parts lie in a row's trace.
struct TimeStep {
  bool is_lstm;
  std::int64_t rows;
  std::int64_t steps;
  std::int64_t width;
  std::int64_t entry;  // The size of one of a trace's entries.
  const std::int64_t* lengths;
  std::int64_t time;
  std::int64_t before;
  std::int64_t after;
  std::int64_t gates;
};

/// What a pass gives besides its trace.
template <class T>
struct CellResults {
  T* output;
  T* hidden;
  T* cell;
  bool is_last;  // Of the steps, so the states are to be set.
};

template <class T>
struct StepGradients {
  const T* of_output;
  const T* of_hidden;
  const T* of_cell;
  bool is_first;  // Of the steps that are gone through, so the next two hold nothing yet.
  T* hidden;      // These two are left with what passes back other than by the weights.
  T* cell;
  T* sums;  // This step's [4 * width] for each row.
  std::int64_t sums_stride;
};

/// For float and double.
template <class T>
struct CellKernels {
  /// Puts the first states in the trace, given the first step.
  static void start(const TimeStep& step, const T* hidden, const T* cell, T* trace,
                    cudaStream_t stream);
  /// `from_hidden` [rows, gates] is the product of the hidden state and its weight.
  static void forward(const TimeStep& step, const T* from_input, const T* from_hidden,
                      const T* bias, T* trace, const CellResults<T>& results, cudaStream_t stream);
  static void backward(const TimeStep& step, const T* trace, const StepGradients<T>& gradients,
                       cudaStream_t stream);
};

struct Lengths {
  const std::int64_t* given;
  std::int64_t rows;
  std::int64_t shortest;
  std::int64_t longest;
  /// Raised for one that is out of range. The length becomes its first value; or, for
  /// FaultKind::recurrent_length, its second, with the row added to the first.
  Fault fault;
  std::int64_t* usable;  // Unless null, it gets the lengths, forced into the range.
};

void check_lengths(const Lengths& lengths, Status* status, cudaStream_t stream);

}  // namespace tensorlite::detail::cuda::layers
