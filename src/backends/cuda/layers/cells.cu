// A thread takes one unit of one row.

#include <cmath>

#include "backends/cuda/layers/cells.h"
#include "backends/cuda/layers/grid.cuh"

namespace tensorlite::detail::cuda::layers {
namespace {

template <class T>
__device__ T logistic(T x) {
  return 1 / (1 + std::exp(-x));
}

/// Calls `body(row, unit, the unit's offset in the traces)`.
template <class Body>
__device__ void for_units(const TimeStep& step, Body body) {
  for_each(step.rows * step.width, [&](std::int64_t index) {
    const std::int64_t row = index / step.width;
    const std::int64_t unit = index - row * step.width;
    body(row, unit, row * (step.steps + 1) * step.entry + unit);
  });
}

template <class T>
__global__ void start_cells(TimeStep step, const T* hidden, const T* cell, T* trace) {
  for_units(step, [&](std::int64_t row, std::int64_t unit, std::int64_t own) {
    for (std::int64_t slot = 0; slot < step.entry; slot += step.width) {
      trace[own + step.steps * step.entry + slot] = 0;  // The last entry has no gates.
    }
    trace[own + step.before] = hidden[row * step.width + unit];
    if (step.is_lstm) {
      trace[own + step.before + step.width] = cell[row * step.width + unit];
    }
  });
}

template <class T>
__global__ void run_cells(TimeStep step, const T* __restrict__ from_input,
                          const T* __restrict__ from_hidden, const T* __restrict__ bias,
                          T* __restrict__ trace, CellResults<T> results) {
  const std::int64_t n = step.width;
  const std::int64_t all_gates = (step.is_lstm ? 4 : 3) * n;
  for_units(step, [&](std::int64_t row, std::int64_t unit, std::int64_t own) {
    const T* const before = trace + own + step.before;
    T* const after = trace + own + step.after;
    T* const gates = trace + own + step.gates;
    const auto give = [&](T output) {
      results.output[(row * step.steps + step.time) * n + unit] = output;
      if (results.is_last) {
        results.hidden[row * n + unit] = after[0];
        results.cell[row * n + unit] = step.is_lstm ? after[n] : 0;
      }
    };
    if (step.time >= step.lengths[row]) {
      after[0] = before[0];
      if (step.is_lstm) {
        after[n] = before[n];
      }
      gates[0] = gates[n] = gates[2 * n] = gates[3 * n] = 0;
      give(0);
      return;
    }
    const T* const inputs = from_input + (row * step.steps + step.time) * all_gates + unit;
    const auto hidden_share = [&](int gate) {
      return from_hidden[row * all_gates + gate * n + unit] + bias[gate * n + unit];
    };
    const T first = logistic(inputs[0] + hidden_share(0));
    const T second = logistic(inputs[n] + hidden_share(1));
    const T candidate = std::tanh(inputs[2 * n] + (step.is_lstm ? 1 : first) * hidden_share(2));
    const T last = step.is_lstm ? logistic(inputs[3 * n] + hidden_share(3)) : hidden_share(2);
    if (step.is_lstm) {
      const T cell = second * before[n] + first * candidate;
      after[0] = last * std::tanh(cell);
      after[n] = cell;
    } else {
      after[0] = candidate + second * (before[0] - candidate);
    }
    gates[0] = first;
    gates[n] = second;
    gates[2 * n] = candidate;
    gates[3 * n] = last;
    give(after[0]);
  });
}

/// The gradients of a unit's states.
template <class T>
struct States {
  T hidden;
  T cell;
};

template <class T>
__device__ States<T> lstm_back(const TimeStep& step, const T* trace, States<T> after, T* sums) {
  const std::int64_t n = step.width;
  const T input = trace[step.gates];
  const T forget = trace[step.gates + n];
  const T candidate = trace[step.gates + 2 * n];
  const T output = trace[step.gates + 3 * n];
  const T earlier = trace[step.before + n];
  const T squashed = std::tanh(trace[step.after + n]);
  const T cell = after.cell + after.hidden * output * (1 - squashed * squashed);
  sums[0] = cell * candidate * input * (1 - input);
  sums[n] = cell * earlier * forget * (1 - forget);
  sums[2 * n] = cell * input * (1 - candidate * candidate);
  sums[3 * n] = after.hidden * squashed * output * (1 - output);
  return {0, cell * forget};
}

template <class T>
__device__ States<T> gru_back(const TimeStep& step, const T* trace, States<T> after, T* sums) {
  const std::int64_t n = step.width;
  const T reset = trace[step.gates];
  const T update = trace[step.gates + n];
  const T candidate = trace[step.gates + 2 * n];
  const T hidden_share = trace[step.gates + 3 * n];
  const T earlier = trace[step.before];
  const T of_candidate = after.hidden * (1 - update) * (1 - candidate * candidate);
  sums[0] = of_candidate;
  sums[n] = of_candidate * hidden_share * reset * (1 - reset);
  sums[2 * n] = after.hidden * (earlier - candidate) * update * (1 - update);
  sums[3 * n] = of_candidate * reset;
  return {after.hidden * update, 0};
}

template <class T>
__global__ void run_cells_back(TimeStep step, const T* trace, StepGradients<T> gradients) {
  const std::int64_t n = step.width;
  for_units(step, [&](std::int64_t row, std::int64_t unit, std::int64_t own) {
    const std::int64_t at = row * n + unit;
    T* const sums = gradients.sums + row * gradients.sums_stride + unit;
    States<T> states = gradients.is_first
                           ? States<T>{gradients.of_hidden[at], gradients.of_cell[at]}
                           : States<T>{gradients.hidden[at], gradients.cell[at]};
    if (step.time < step.lengths[row]) {
      states.hidden += gradients.of_output[(row * step.steps + step.time) * n + unit];
      states = step.is_lstm ? lstm_back(step, trace + own, states, sums)
                            : gru_back(step, trace + own, states, sums);
    } else {
      sums[0] = sums[n] = sums[2 * n] = sums[3 * n] = 0;
    }
    gradients.hidden[at] = states.hidden;
    gradients.cell[at] = states.cell;
  });
}

__global__ void check_each_length(Lengths lengths, Status* status) {
  for_each(lengths.rows, [&](std::int64_t row) {
    const std::int64_t given = lengths.given[row];
    if (given < lengths.shortest || given > lengths.longest) {
      Fault fault = lengths.fault;
      if (fault.kind == FaultKind::recurrent_length) {
        fault.values[0] += row;
        fault.values[1] = given;
      } else {
        fault.values[0] = given;
      }
      raise(status, fault);
    }
    if (lengths.usable != nullptr) {
      lengths.usable[row] = std::min(std::max(given, lengths.shortest), lengths.longest);
    }
  });
}

Grid units_of(const TimeStep& step) { return grid_for(step.rows * step.width); }

}  // namespace

template <class T>
void CellKernels<T>::start(const TimeStep& step, const T* hidden, const T* cell, T* trace,
                           cudaStream_t stream) {
  launch(start_cells<T>, units_of(step), stream, step, hidden, cell, trace);
}

template <class T>
void CellKernels<T>::forward(const TimeStep& step, const T* from_input, const T* from_hidden,
                             const T* bias, T* trace, const CellResults<T>& results,
                             cudaStream_t stream) {
  launch(run_cells<T>, units_of(step), stream, step, from_input, from_hidden, bias, trace, results);
}

template <class T>
void CellKernels<T>::backward(const TimeStep& step, const T* trace,
                              const StepGradients<T>& gradients, cudaStream_t stream) {
  launch(run_cells_back<T>, units_of(step), stream, step, trace, gradients);
}

template struct CellKernels<float>;
template struct CellKernels<double>;

void check_lengths(const Lengths& lengths, Status* status, cudaStream_t stream) {
  launch(check_each_length, grid_for(lengths.rows), stream, lengths, status);
}

}  // namespace tensorlite::detail::cuda::layers
