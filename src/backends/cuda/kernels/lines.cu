// Reductions, cumulative sums and softmax. The order of their additions depends only on the sizes
// and the GPU, so a run repeats bit for bit.

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <limits>

#include "backends/cuda/kernels/grid.cuh"
#include "backends/cuda/kernels/lines.h"
#include "core/ops/scalar_math.h"

namespace tensorlite::detail::cuda {
namespace {

using scalar::evaluate, scalar::is_nan;

/// A thread's elements: from `first` to `end` of a line, a number of lanes apart.
struct Share {
  __device__ Share(const Lines& lines, std::int64_t group) {
    // Neighbouring threads read neighbouring elements, which lie along the line or across it.
    const auto thread = static_cast<int>(threadIdx.x);
    const bool is_along = lines.spacing == 1;
    lane = is_along ? thread % lines.lanes : thread / lines.per_block;
    lane_spacing = is_along ? 1 : lines.per_block;
    const std::int64_t line =
        group * lines.per_block + (is_along ? thread / lines.lanes : thread % lines.per_block);
    exists = line < lines.count;
    outer = is_along ? line : line / lines.spacing;
    inner = line - outer * lines.spacing;
    origin = outer * lines.length * lines.spacing + inner;
    first = blockIdx.y * lines.part_length + lane;
    end = (blockIdx.y + 1) * lines.part_length;
    end = !exists ? 0 : end < lines.length ? end : lines.length;
  }

  int lane;
  int lane_spacing;  // In threads.
  bool exists;
  std::int64_t outer;
  std::int64_t inner;
  std::int64_t origin;  // The offset of the line's first element.
  std::int64_t first;
  std::int64_t end;
};

constexpr std::int64_t groups_of(const Lines& lines) {
  return (lines.count + lines.per_block - 1) / lines.per_block;
}

Grid grid_of(const Lines& lines, const Queue& queue) {
  return {{blocks_for(groups_of(lines), queue), static_cast<unsigned>(lines.parts)},
          static_cast<unsigned>(lines.lanes * lines.per_block)};
}

/// Combines `read(position)` over the part, and gives all of its lanes the result. All threads of
/// the block call it.
template <class Value, class Read, class Combine>
__device__ __forceinline__ Value fold(const Lines& lines, const Share& share, Value total,
                                      Read read, Combine combine) {
  const int lanes = lines.lanes;
  std::int64_t at = share.first;
  for (; at + 3 * lanes < share.end; at += 4 * lanes) {  // Four loads are in flight together.
    const Value a = read(at);
    const Value b = read(at + lanes);
    const Value c = read(at + 2 * lanes);
    const Value d = read(at + 3 * lanes);
    total = combine(total, combine(combine(a, b), combine(c, d)));
  }
  for (; at < share.end; at += lanes) {
    total = combine(total, read(at));
  }
  if (lanes == 1) {
    return total;
  }
  using Block = cub::BlockReduce<Value, block_threads>;
  __shared__ typename Block::TempStorage storage;
  __shared__ Value totals[block_threads];
  const bool is_whole_block = lanes == block_threads;
  totals[threadIdx.x] = total = is_whole_block ? Block(storage).Reduce(total, combine) : total;
  __syncthreads();
  for (int half = is_whole_block ? 0 : lanes / 2; half > 0; half /= 2) {
    if (share.lane < half) {
      totals[threadIdx.x] = total = combine(total, totals[threadIdx.x + half * share.lane_spacing]);
    }
    __syncthreads();
  }
  total = totals[threadIdx.x - share.lane * share.lane_spacing];
  __syncthreads();
  return total;
}

template <class T>
__device__ T worst(bool wants_largest) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_infinity) {
    return wants_largest ? -Limits::infinity() : Limits::infinity();
  } else {
    return wants_largest ? Limits::min() : Limits::max();
  }
}

/// Sums, products and extremes. A plain sum, the commonest, is compiled apart.
template <class T, bool IsSum = false>
struct Totals {
  using Value = T;
  Op op;

  [[nodiscard]] __device__ T identity() const {
    return op == Op::sum ? 0 : op == Op::prod ? 1 : worst<T>(op == Op::amax);
  }
  __device__ T operator()(T a, T b) const {
    return IsSum || op == Op::sum ? evaluate(Op::add, a, b, b)
           : op == Op::prod       ? evaluate(Op::mul, a, b, b)
           : op == Op::amax       ? evaluate(Op::maximum, a, b, b)
                                  : evaluate(Op::minimum, a, b, b);
  }
  static __device__ T read(const Reduction& pass, std::int64_t offset, std::int64_t /*position*/) {
    return reinterpret_cast<const T*>(pass.input)[offset];
  }
  static __device__ void write(const Reduction& pass, std::int64_t offset, T total) {
    reinterpret_cast<T*>(pass.output)[offset] = total;
  }
};

/// The first NaN, or else the first of the extremes.
template <class T>
struct Positions {
  struct Value {
    T value;
    std::int64_t position;
  };
  static_assert(sizeof(Value) == candidate_bytes);
  Op op;

  [[nodiscard]] __device__ Value identity() const {
    return {worst<T>(op == Op::argmax), INT64_MAX};
  }
  __device__ Value operator()(Value a, Value b) const {
    const bool is_tie = a.value == b.value || (is_nan(a.value) && is_nan(b.value));
    const bool is_better = op == Op::argmax ? a.value > b.value : a.value < b.value;
    return (is_tie ? a.position < b.position : is_better || is_nan(a.value)) ? a : b;
  }
  static __device__ Value read(const Reduction& pass, std::int64_t offset, std::int64_t position) {
    return pass.is_first ? Value{reinterpret_cast<const T*>(pass.input)[offset], position}
                         : reinterpret_cast<const Value*>(pass.input)[offset];
  }
  static __device__ void write(const Reduction& pass, std::int64_t offset, Value best) {
    if (pass.is_last) {
      reinterpret_cast<std::int64_t*>(pass.output)[offset] = best.position;
    } else {
      reinterpret_cast<Value*>(pass.output)[offset] = best;
    }
  }
};

template <class Rule>
__global__ void __launch_bounds__(block_threads) reduce(const __grid_constant__ Reduction pass) {
  const Lines& lines = pass.lines;
  const Rule rule{pass.op};
  for (std::int64_t group = blockIdx.x; group * lines.per_block < lines.count; group += gridDim.x) {
    const Share share(lines, group);
    const auto total = fold(
        lines, share, rule.identity(),
        [&](std::int64_t at) { return Rule::read(pass, share.origin + at * lines.spacing, at); },
        rule);
    if (share.exists && share.lane == 0) {
      Rule::write(pass, (share.outer * lines.parts + blockIdx.y) * lines.spacing + share.inner,
                  total);
    }
  }
}

/// It reads a line three times, the last two from the cache.
template <class T>
__global__ void __launch_bounds__(block_threads, 1) softmax(const __grid_constant__ Softmax task) {
  const Lines& lines = task.lines;
  for (std::int64_t group = blockIdx.x; group * lines.per_block < lines.count; group += gridDim.x) {
    const Share share(lines, group);
    const T* __restrict__ const x = reinterpret_cast<const T*>(task.input) + share.origin;
    T* __restrict__ const out = reinterpret_cast<T*>(task.output) + share.origin;
    const T top = fold(
        lines, share, worst<T>(true), [&](std::int64_t at) { return x[at]; },
        [](T a, T b) { return a > b ? a : b; });
    const T total = fold(
        lines, share, T{0}, [&](std::int64_t at) { return std::exp(x[at] - top); },
        Totals<T, true>{});
    const T scale = task.is_logarithm ? std::log(total) : 1 / total;
    for (std::int64_t at = share.first; at < share.end; at += lines.lanes) {
      out[at] = task.is_logarithm ? x[at] - top - scale : std::exp(x[at] - top) * scale;
    }
  }
}

/// With `only_totals` it writes the parts' totals, from which the next launch starts its parts.
template <class T>
__global__ void __launch_bounds__(block_threads)
    cumsum(const __grid_constant__ Cumsum task, bool only_totals) {
  using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
  using Block = cub::BlockScan<Total, block_threads>;
  __shared__ typename Block::TempStorage storage;
  const Lines& lines = task.lines;
  const T* __restrict__ const x = reinterpret_cast<const T*>(task.input);
  T* __restrict__ const out = reinterpret_cast<T*>(task.output);
  for (std::int64_t group = blockIdx.x; group * lines.per_block < lines.count; group += gridDim.x) {
    const Share share(lines, group);
    const auto offset = [&](std::int64_t at) {
      return share.origin + (task.is_backwards ? lines.length - 1 - at : at) * lines.spacing;
    };
    Total before = 0;
    if (lines.lanes == 1) {
      for (std::int64_t at = 0; at < share.end; ++at) {
        before += static_cast<Total>(x[offset(at)]);
        out[offset(at)] = static_cast<T>(before);
      }
      continue;
    }
    const auto advance = [&](Total value) {
      Total all;
      Block(storage).InclusiveSum(value, value, all);
      __syncthreads();
      value += before;
      before += all;
      return value;
    };
    Total* const totals = reinterpret_cast<Total*>(task.totals);
    if (!only_totals && blockIdx.y > 0) {
      advance(threadIdx.x < blockIdx.y ? totals[group * lines.parts + threadIdx.x] : 0);
    }
    for (std::int64_t at = share.first; at - share.lane < share.end; at += block_threads) {
      const Total sum = advance(at < share.end ? static_cast<Total>(x[offset(at)]) : 0);
      if (at < share.end && !only_totals) {
        out[offset(at)] = static_cast<T>(sum);
      }
    }
    if (only_totals && threadIdx.x == 0) {
      totals[group * lines.parts + blockIdx.y] = before;
    }
  }
}

template <class T>
auto reduction_kernel(Op op) {
  return op == Op::argmax || op == Op::argmin ? reduce<Positions<T>> : reduce<Totals<T>>;
}

}  // namespace

void launch_reduction(const Reduction& reduction, DType dtype, const Queue& queue) {
  const Op op = reduction.op;
  launch(dtype == int64     ? reduction_kernel<std::int64_t>(op)
         : dtype == float64 ? reduction_kernel<double>(op)
         : op == Op::sum    ? reduce<Totals<float, true>>
                            : reduction_kernel<float>(op),
         grid_of(reduction.lines, queue), queue.stream, reduction);
}

void launch_cumsum(const Cumsum& task, DType dtype, const Queue& queue) {
  const auto kernel = dtype == float32   ? cumsum<float>
                      : dtype == float64 ? cumsum<double>
                                         : cumsum<std::int64_t>;
  if (task.lines.parts > 1) {
    launch(kernel, grid_of(task.lines, queue), queue.stream, task, true);
  }
  launch(kernel, grid_of(task.lines, queue), queue.stream, task, false);
}

void launch_softmax(const Softmax& task, DType dtype, const Queue& queue) {
  launch(dtype == float32 ? softmax<float> : softmax<double>, grid_of(task.lines, queue),
         queue.stream, task);
}

}  // namespace tensorlite::detail::cuda
