// The CTC loss and its gradient, by the recursion that the CPU's kernel uses and in its precision.
//
// One block goes forwards through a row's steps while another goes backwards, with a thread for
// each state. A second kernel then has a thread for each step and class.

#include <cmath>
#include <limits>

#include "backends/cuda/layers/ctc.h"
#include "backends/cuda/layers/grid.cuh"

namespace tensorlite::detail::cuda::layers {
namespace {

constexpr double impossible = -std::numeric_limits<double>::infinity();

struct Tables {
  /// [rows, direction, steps, states]: the log probability of the steps before each, or of those
  /// after it, plus that step's own.
  double* paths;
  double* totals;  // [rows]. Impossible for a row with a fault, too.
  // The places of each class in a row's label, as lists that end with -1.
  std::int64_t* first;  // [rows, classes]
  std::int64_t* next;   // [rows, longest]
};

__host__ __device__ std::int64_t table_size(const CtcSizes& sizes) {
  return sizes.steps * (2 * sizes.longest + 1);
}

std::int64_t directions(const CtcSizes& sizes) { return sizes.wants_gradient ? 2 : 1; }

struct Row {
  const std::int64_t* labels;
  std::int64_t steps;
  std::int64_t length;
};

template <class T>
__device__ Row row_of(const CtcSizes& sizes, const CtcOperands<T>& operands, std::int64_t row) {
  return {operands.labels + row * sizes.longest, operands.input_lengths[row],
          operands.label_lengths[row]};
}

__device__ Fault find_fault(const CtcSizes& sizes, const Row& row, std::int64_t number) {
  if (row.steps < 1 || row.steps > sizes.steps) {
    return {FaultKind::ctc_input_length, Op::ctc, {number, row.steps, sizes.steps}};
  }
  if (row.length < 0 || row.length > sizes.longest) {
    return {FaultKind::ctc_label_length, Op::ctc, {number, row.length, sizes.longest}};
  }
  std::int64_t needed = row.length;
  for (std::int64_t index = 0; index < row.length; ++index) {
    const std::int64_t label = row.labels[index];
    if (label < 0 || label >= sizes.classes || label == sizes.blank) {
      return {FaultKind::ctc_label, Op::ctc, {number, label, sizes.classes, sizes.blank}};
    }
    needed += index > 0 && label == row.labels[index - 1] ? 1 : 0;
  }
  if (needed > row.steps) {
    return {FaultKind::ctc_label_too_long, Op::ctc, {number, row.length, needed, row.steps}};
  }
  return {};
}

template <class T>
__device__ double log_of_sum(double a, double b, double c) {
  const double largest = std::fmax(a, std::fmax(b, c));
  const double shift = largest == impossible ? 0 : largest;
  return largest +
         std::log(std::exp(static_cast<T>(a - shift)) + std::exp(static_cast<T>(b - shift)) +
                  std::exp(static_cast<T>(c - shift)));
}

/// Fills one direction's table. All of the block's threads call it.
template <class T>
__device__ void walk(const CtcSizes& sizes, const Row& row, const T* log_probs, bool backwards,
                     double* table) {
  const std::int64_t states = 2 * row.length + 1;
  const std::int64_t ahead = backwards ? -1 : 1;
  for (std::int64_t done = 0; done < row.steps; ++done) {
    const std::int64_t step = backwards ? row.steps - 1 - done : done;
    for (std::int64_t passed = threadIdx.x; passed < states; passed += blockDim.x) {
      const std::int64_t state = backwards ? states - 1 - passed : passed;
      const bool is_blank = state % 2 == 0;
      const std::int64_t symbol = is_blank ? sizes.blank : row.labels[state / 2];
      const T own = log_probs[step * sizes.classes + symbol];
      double reached = passed < 2 ? 0 : impossible;
      if (done > 0) {
        const double* const from = table + (step - ahead) * states + state;
        const bool skips = !is_blank && passed > 1 && row.labels[state / 2 - ahead] != symbol;
        reached = log_of_sum<T>(from[0], passed > 0 ? from[-ahead] : impossible,
                                skips ? from[-2 * ahead] : impossible);
      }
      table[step * states + state] = reached + own;
    }
    __syncthreads();
  }
}

/// All of the block's threads call it.
__device__ void list_places(const CtcSizes& sizes, const Row& row, std::int64_t* first,
                            std::int64_t* next) {
  for (std::int64_t symbol = threadIdx.x; symbol < sizes.classes; symbol += blockDim.x) {
    first[symbol] = -1;
  }
  __syncthreads();
  for (std::int64_t place = threadIdx.x; place < row.length; place += blockDim.x) {
    const std::int64_t symbol = row.labels[place];
    std::int64_t later = -1;
    bool is_first = true;
    for (std::int64_t other = row.length - 1; other >= 0; --other) {
      const bool is_same = row.labels[other] == symbol;
      later = is_same && other > place ? other : later;
      is_first = is_first && !(is_same && other < place);
    }
    next[place] = later;
    if (is_first) {
      first[symbol] = place;
    }
  }
}

/// A block's `y` is its direction.
template <class T>
__global__ void sum_paths(CtcSizes sizes, CtcOperands<T> operands, Tables tables, Status* status) {
  const bool backwards = blockIdx.y == 1;
  const bool reports = !backwards && threadIdx.x == 0;
  for (std::int64_t index = blockIdx.x; index < sizes.rows; index += gridDim.x) {
    const Row row = row_of(sizes, operands, index);
    // Every thread finds the same, so all of them reach the barriers or none does.
    const Fault fault = find_fault(sizes, row, sizes.first_row + index);
    if (fault.kind != FaultKind::none) {
      if (reports) {
        raise(status, fault);
        tables.totals[index] = impossible;
      }
      continue;
    }
    double* const table = tables.paths + (index * gridDim.y + blockIdx.y) * table_size(sizes);
    walk(sizes, row, operands.log_probs + index * sizes.steps * sizes.classes, backwards, table);
    if (backwards) {
      list_places(sizes, row, tables.first + index * sizes.classes,
                  tables.next + index * sizes.longest);
    } else if (reports) {
      const double* const end = table + row.steps * (2 * row.length + 1);
      tables.totals[index] =
          log_of_sum<T>(end[-1], row.length > 0 ? end[-2] : impossible, impossible);
    }
  }
}

/// The share of a row's paths that are at `symbol` in `step`.
template <class T>
__device__ T share_of_paths(const CtcSizes& sizes, const CtcOperands<T>& operands,
                            const Tables& tables, std::int64_t index, std::int64_t step,
                            std::int64_t symbol) {
  const Row row = row_of(sizes, operands, index);
  if (step >= row.steps) {
    return 0;
  }
  const std::int64_t states = 2 * row.length + 1;
  const double* const forwards = tables.paths + 2 * index * table_size(sizes) + step * states;
  const double* const backwards = forwards + table_size(sizes);
  // Both tables count this step.
  const double own = operands.log_probs[(index * sizes.steps + step) * sizes.classes + symbol];
  const double whole = tables.totals[index] + (own == impossible ? 0 : own);
  const auto through = [&](std::int64_t state) {
    return std::exp(static_cast<T>(forwards[state] + backwards[state] - whole));
  };
  T share = 0;
  for (std::int64_t state = 0; symbol == sizes.blank && state < states; state += 2) {
    share += through(state);
  }
  for (std::int64_t place = tables.first[index * sizes.classes + symbol]; place >= 0;
       place = tables.next[index * sizes.longest + place]) {
    share += through(2 * place + 1);
  }
  return share;
}

template <class T>
__global__ void write_results(CtcSizes sizes, CtcOperands<T> operands, Tables tables) {
  for_each(sizes.rows, [&](std::int64_t index) {
    operands.losses[index] = static_cast<T>(-tables.totals[index]);
  });
  for_each(sizes.wants_gradient ? sizes.rows * sizes.steps * sizes.classes : 0,
           [&](std::int64_t element) {
             const std::int64_t line = element / sizes.classes;
             const std::int64_t symbol = element - line * sizes.classes;
             const std::int64_t index = line / sizes.steps;
             T result = 0;
             if (tables.totals[index] != impossible) {
               result -= share_of_paths(sizes, operands, tables, index, line - index * sizes.steps,
                                        symbol);
             }
             operands.gradient[element] = result;
           });
}

}  // namespace

std::int64_t CtcSizes::scratch_bytes() const {
  return 8 * rows * (directions(*this) * table_size(*this) + 1 + classes + longest);
}

template <class T>
void run_ctc(const CtcSizes& sizes, const CtcOperands<T>& operands, std::byte* scratch,
             Status* status, cudaStream_t stream) {
  Tables tables{};
  tables.paths = reinterpret_cast<double*>(scratch);
  tables.totals = tables.paths + sizes.rows * directions(sizes) * table_size(sizes);
  tables.first = reinterpret_cast<std::int64_t*>(tables.totals + sizes.rows);
  tables.next = tables.first + sizes.rows * sizes.classes;
  const dim3 blocks(static_cast<unsigned>(std::min(sizes.rows, most_blocks)),
                    static_cast<unsigned>(directions(sizes)));
  launch(sum_paths<T>, {blocks, threads_for(2 * sizes.longest + 1)}, stream, sizes, operands,
         tables, status);
  launch(write_results<T>,
         grid_for(sizes.rows * (sizes.wants_gradient ? sizes.steps * sizes.classes : 1)), stream,
         sizes, operands, tables);
}

template void run_ctc(const CtcSizes&, const CtcOperands<float>&, std::byte*, Status*,
                      cudaStream_t);
template void run_ctc(const CtcSizes&, const CtcOperands<double>&, std::byte*, Status*,
                      cudaStream_t);

}  // namespace tensorlite::detail::cuda::layers
