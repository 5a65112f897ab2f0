// Elementwise ops, alone or fused. A thread takes a run of elements through all steps. The latest
// result stays in registers and those needed later wait in shared memory, so nothing is indexed in
// local memory, and every branch goes the same way for all threads.

#include <cstring>

#include "backends/cuda/kernels/chain.h"
#include "backends/cuda/kernels/grid.cuh"
#include "core/ops/scalar_math.h"

namespace tensorlite::detail::cuda {
namespace {

using scalar::evaluate, scalar::is_nan;

constexpr int chain_threads = 128;

template <class T, int N>
struct alignas(sizeof(T) * N) Run {
  T values[N];
};

template <class T>
constexpr int run_length = std::is_same_v<T, float> ? Chain::float_run : 1;
template <class T>
using Values = Run<T, run_length<T>>;

/// The first element of a tile.
class Corner {
 public:
  __device__ Corner(const Chain& chain, std::uint32_t tile, int width, int height) {
#pragma unroll
    for (int axis = 0; axis < Chain::most_axes; ++axis) {
      std::uint32_t rest = 0;
      if (axis + 1 < chain.rank) {
        rest = chain.tiles_along[axis].divide(tile);
      }
      along[axis] = static_cast<int>(tile - rest * chain.tiles_along[axis].value);
      tile = rest;
    }
    along[0] *= width;
    along[1] *= height;
  }

  [[nodiscard]] __device__ int offset_in(const Chain::Operand& operand, int rank) const {
    int offset = along[0] * operand.strides[0];
    if (rank > 1) {
#pragma unroll
      for (int axis = 1; axis < Chain::most_axes; ++axis) {
        offset += along[axis] * operand.strides[axis];
      }
    }
    return offset;
  }

  int along[Chain::most_axes];
};

template <class To, class From>
__device__ To with_same_bits(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

__device__ std::uint16_t nearest_bfloat16(float value) {
  const auto bits = with_same_bits<std::uint32_t>(value);
  return static_cast<std::uint16_t>(is_nan(value) ? 0x7fc0
                                                  : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/// NaN and reals out of range give the most negative integer.
template <class Integer, class T>
__device__ Integer truncated(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    constexpr Integer lowest = sizeof(Integer) == 4 ? INT32_MIN : INT64_MIN;
    return std::fabs(value) < -static_cast<T>(lowest) ? static_cast<Integer>(value) : lowest;
  } else {
    return static_cast<Integer>(value);
  }
}

template <class S>
__device__ S& element(std::byte* data, int offset) {
  return reinterpret_cast<S*>(data)[offset];
}

template <class T>
__device__ __noinline__ T read_any(std::byte* data, int offset, DType dtype) {
  switch (dtype) {
    case float32:
      return static_cast<T>(element<float>(data, offset));
    case float64:
      return static_cast<T>(element<double>(data, offset));
    case bfloat16:
      return static_cast<T>(
          with_same_bits<float>(std::uint32_t{element<std::uint16_t>(data, offset)} << 16));
    case int32:
      return static_cast<T>(element<std::int32_t>(data, offset));
    case int64:
      return static_cast<T>(element<std::int64_t>(data, offset));
    default:
      return static_cast<T>(element<bool>(data, offset));
  }
}

template <class T>
__device__ __noinline__ void write_any(std::byte* data, int offset, DType dtype, T value) {
  switch (dtype) {
    case float32:
      element<float>(data, offset) = static_cast<float>(value);
      break;
    case float64:
      element<double>(data, offset) = static_cast<double>(value);
      break;
    case bfloat16:
      element<std::uint16_t>(data, offset) = nearest_bfloat16(static_cast<float>(value));
      break;
    case int32:
      element<std::int32_t>(data, offset) = truncated<std::int32_t>(value);
      break;
    case int64:
      element<std::int64_t>(data, offset) = truncated<std::int64_t>(value);
      break;
    default:
      element<bool>(data, offset) = value != 0;
  }
}

/// The run of `value(0)`, `value(1)` and so on.
template <class T, int N, class Value>
__device__ __forceinline__ Run<T, N> run_of(Value value) {
  Run<T, N> run;
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    run.values[lane] = value(lane);
  }
  return run;
}

template <class S>
__device__ Run<S, Chain::float_run>& vector_at(std::byte* data, int offset) {
  return reinterpret_cast<Run<S, Chain::float_run>&>(element<S>(data, offset));
}

/// Lanes from `count` on repeat the first.
template <class T>
__device__ __forceinline__ Values<T> read(const Chain::Operand& from, int offset, int count) {
  constexpr int n = run_length<T>;
  if constexpr (n > 1) {
    if (from.has_vectors && count == n && from.dtype == float32) {
      return vector_at<float>(from.data, offset);
    }
    if (from.has_vectors && count == n && from.dtype == boolean) {
      const auto flags = vector_at<std::uint8_t>(from.data, offset);
      return run_of<T, n>([&](int lane) { return static_cast<T>(flags.values[lane]); });
    }
  }
  const auto at = [&](int lane) { return offset + (lane < count ? lane : 0) * from.strides[0]; };
  if (from.dtype == dtype_of<T>) {
    return run_of<T, n>([&](int lane) { return element<T>(from.data, at(lane)); });
  }
  return run_of<T, n>([&](int lane) { return read_any<T>(from.data, at(lane), from.dtype); });
}

template <class T>
__device__ __forceinline__ void write(const Chain::Operand& to, int offset, int count,
                                      const Values<T>& run) {
  constexpr int n = run_length<T>;
  if constexpr (n > 1) {
    if (to.has_vectors && count == n && to.dtype == float32) {
      vector_at<float>(to.data, offset) = run;
      return;
    }
    if (to.has_vectors && count == n && to.dtype == boolean) {
      vector_at<bool>(to.data, offset) =
          run_of<bool, n>([&](int lane) { return run.values[lane] != 0; });
      return;
    }
    if (to.has_vectors && count == n && to.dtype == bfloat16) {
      vector_at<std::uint16_t>(to.data, offset) =
          run_of<std::uint16_t, n>([&](int lane) { return nearest_bfloat16(run.values[lane]); });
      return;
    }
  }
#pragma unroll
  for (int lane = 0; lane < n; ++lane) {
    if (lane < count && to.dtype == dtype_of<T>) {
      element<T>(to.data, offset + lane * to.strides[0]) = run.values[lane];
    } else if (lane < count) {
      write_any(to.data, offset + lane * to.strides[0], to.dtype, run.values[lane]);
    }
  }
}

template <class T>
__device__ __noinline__ T evaluate_any(Op op, T a, T b, T c) {
  return evaluate(op, a, b, c);
}

/// The `Common` ops branch once for the whole run; the others are a call for each element.
template <Op... Common>
__device__ __forceinline__ Values<float> evaluate_run(Op op, const Values<float>& a,
                                                      const Values<float>& b,
                                                      const Values<float>& c) {
  constexpr int n = run_length<float>;
  Values<float> result;
  const auto try_op = [&](Op known) {
    if (op == known) {
      result = run_of<float, n>(
          [&](int i) { return evaluate(known, a.values[i], b.values[i], c.values[i]); });
    }
    return op == known;
  };
  if (!(try_op(Common) || ...)) {
    result = run_of<float, n>(
        [&](int i) { return evaluate_any(op, a.values[i], b.values[i], c.values[i]); });
  }
  return result;
}

template <class T>
__device__ __forceinline__ Values<T> take_step(Op op, const Values<T>& a, const Values<T>& b,
                                               const Values<T>& c,
                                               [[maybe_unused]] Status* status) {
  if constexpr (std::is_same_v<T, float>) {
    return evaluate_run<Op::mul, Op::add, Op::sub, Op::copy, Op::gate, Op::relu, Op::where, Op::div,
                        Op::square, Op::neg, Op::lt, Op::le>(op, a, b, c);
  } else {
    if constexpr (std::is_integral_v<T>) {
      if ((op == Op::floor_divide || op == Op::remainder) && b.values[0] == 0) {
        raise(status, {FaultKind::integer_divided_by_zero, op, {a.values[0]}});
      } else if (op == Op::pow && b.values[0] < 0) {
        raise(status, {FaultKind::negative_integer_power, op, {a.values[0], b.values[0]}});
      }
    }
    return {{evaluate(op, a.values[0], b.values[0], c.values[0])}};
  }
}

template <class T>
__global__ void __launch_bounds__(chain_threads) run_chain(const __grid_constant__ Chain chain) {
  if (chain.unless_faulty && chain.status->is_faulty != 0) {
    return;
  }
  constexpr int n = run_length<T>;
  for (std::uint32_t tile = blockIdx.x * blockDim.x + threadIdx.x; tile < chain.tiles;
       tile += gridDim.x * blockDim.x) {
    const auto slot = [](int number) -> Values<T>& {
      return reinterpret_cast<Values<T>*>(
          dynamic_shared_memory())[number * blockDim.x + threadIdx.x];
    };
    const Corner corner(chain, tile, n, 1);
    const int left = chain.sizes[0] - corner.along[0];
    const int count = left < n ? left : n;
    Values<T> result{};
    const auto fetch = [&](int source) -> Values<T> {
      if (source >= 0) {
        const Chain::Operand& input = chain.inputs[source];
        return read<T>(input, corner.offset_in(input, chain.rank), count);
      }
      if (source <= Chain::first_slot) {
        return slot(Chain::first_slot - source);
      }
      return run_of<T, n>([&](int i) { return source == Chain::zero ? 0 : result.values[i]; });
    };
    int saved = 0;
    for (int index = 0; index < chain.step_count; ++index) {
      const Chain::Step& step = chain.steps[index];
      const Values<T> a = fetch(step.sources[0]);
      const Values<T> b = fetch(step.sources[1]);
      const Values<T> c = fetch(step.sources[2]);
      result = take_step<T>(step.op, a, b, c, chain.status);
      if (step.is_saved) {
        slot(saved++) = result;
      }
    }
    write<T>(chain.output, corner.offset_in(chain.output, chain.rank), count, result);
  }
}

__global__ void __launch_bounds__(block_threads) transpose(const __grid_constant__ Chain chain) {
  constexpr int side = Chain::square;
  __shared__ std::uint32_t square[side][side + 1];  // A column lies in all banks.
  if (chain.unless_faulty && chain.status->is_faulty != 0) {
    return;
  }
  const Chain::Operand& from = chain.inputs[0];
  const Chain::Operand& to = chain.output;
  const auto lane = static_cast<int>(threadIdx.x % side);
  const auto first = static_cast<int>(threadIdx.x / side);
  for (std::uint32_t tile = blockIdx.x; tile < chain.tiles; tile += gridDim.x) {
    const Corner corner(chain, tile, side, side);
    const int width = chain.sizes[0] - corner.along[0];
    const int height = chain.sizes[1] - corner.along[1];
    const int source = corner.offset_in(from, chain.rank);
    const int target = corner.offset_in(to, chain.rank);
#pragma unroll
    for (int step = 0; step < side; step += block_threads / side) {
      if (const int x = first + step; x < width && lane < height) {
        square[x][lane] = element<std::uint32_t>(from.data, source + x * from.strides[0] + lane);
      }
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < side; step += block_threads / side) {
      if (const int y = first + step; y < height && lane < width) {
        element<std::uint32_t>(to.data, target + y * to.strides[1] + lane) = square[lane][y];
      }
    }
    __syncthreads();
  }
}

}  // namespace

void launch_chain(const Chain& chain, DType arithmetic, const Queue& queue) {
  static_assert(Chain::most_steps * chain_threads * sizeof(Values<float>) <= 48 << 10);
  Grid grid = grid_for(chain.tiles, queue, chain_threads);
  grid.shared_bytes = chain.slots * grid.threads.x * sizeof(Values<float>);
  launch(arithmetic == float32   ? run_chain<float>
         : arithmetic == float64 ? run_chain<double>
                                 : run_chain<std::int64_t>,
         grid, queue.stream, chain);
}

void launch_transposition(const Chain& chain, const Queue& queue) {
  launch(transpose, {blocks_for(chain.tiles, queue), block_threads}, queue.stream, chain);
}

}  // namespace tensorlite::detail::cuda
