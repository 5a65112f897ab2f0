// A lone elementwise op. A thread takes a run of elements, and every branch goes the same way for
// all threads.

#include "backends/cuda/elements.cuh"
#include "backends/cuda/kernels/grid.cuh"
#include "backends/cuda/kernels/pointwise.h"
#include "core/ops/scalar_math.h"

namespace tensorlite::detail::cuda {
namespace {

using scalar::evaluate;

constexpr int pointwise_threads = 128;

template <class T>
constexpr int run_length = std::is_same_v<T, float> ? Pointwise::float_run : 1;
template <class T>
using Values = Run<T, run_length<T>>;

/// The first element of a tile.
class Corner {
 public:
  __device__ Corner(const Pointwise& task, std::uint32_t tile, int width, int height) {
#pragma unroll
    for (int axis = 0; axis < Pointwise::most_axes; ++axis) {
      std::uint32_t rest = 0;
      if (axis + 1 < task.rank) {
        rest = task.tiles_along[axis].divide(tile);
      }
      along[axis] = static_cast<int>(tile - rest * task.tiles_along[axis].value);
      tile = rest;
    }
    along[0] *= width;
    along[1] *= height;
  }

  [[nodiscard]] __device__ int offset_in(const Pointwise::Operand& operand, int rank) const {
    int offset = along[0] * operand.strides[0];
    if (rank > 1) {
#pragma unroll
      for (int axis = 1; axis < Pointwise::most_axes; ++axis) {
        offset += along[axis] * operand.strides[axis];
      }
    }
    return offset;
  }

  int along[Pointwise::most_axes];
};

template <class S>
__device__ S& element(std::byte* data, int offset) {
  return reinterpret_cast<S*>(data)[offset];
}

/// Calls `use` with the element, as the type that stores `dtype`.
template <class Use>
__device__ __forceinline__ void with_element(std::byte* data, int offset, DType dtype, Use use) {
  switch (dtype) {
    case float32:
      return use(element<float>(data, offset));
    case float64:
      return use(element<double>(data, offset));
    case bfloat16:
      return use(element<BFloat16Bits>(data, offset));
    case int32:
      return use(element<std::int32_t>(data, offset));
    case int64:
      return use(element<std::int64_t>(data, offset));
    case boolean:
      return use(element<bool>(data, offset));
    case uint8:
      return use(element<std::uint8_t>(data, offset));
  }
}

template <class T>
__device__ __noinline__ T read_any(std::byte* data, int offset, DType dtype) {
  T value = 0;
  with_element(data, offset, dtype, [&](auto stored) { value = converted<T>(stored); });
  return value;
}

template <class T>
__device__ __noinline__ void write_any(std::byte* data, int offset, DType dtype, T value) {
  with_element(data, offset, dtype, [&]<class S>(S& stored) { stored = converted<S>(value); });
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

/// Lanes from `count` on repeat the first.
template <class T>
__device__ __forceinline__ Values<T> read(const Pointwise::Operand& from, int offset, int count) {
  constexpr int n = run_length<T>;
  if constexpr (n > 1) {
    if (from.has_vectors && count == n && from.dtype == float32) {
      return load_run<T, n>(&element<float>(from.data, offset));
    }
    if (from.has_vectors && count == n && from.dtype == bfloat16) {
      return load_run<T, n>(&element<BFloat16Bits>(from.data, offset));
    }
    if (from.has_vectors && count == n && (from.dtype == boolean || from.dtype == uint8)) {
      return load_run<T, n>(&element<std::uint8_t>(from.data, offset));
    }
  }
  const auto at = [&](int lane) { return offset + (lane < count ? lane : 0) * from.strides[0]; };
  if (from.dtype == dtype_of<T>) {
    return run_of<T, n>([&](int lane) { return element<T>(from.data, at(lane)); });
  }
  return run_of<T, n>([&](int lane) { return read_any<T>(from.data, at(lane), from.dtype); });
}

template <class T>
__device__ __forceinline__ void write(const Pointwise::Operand& to, int offset, int count,
                                      const Values<T>& run) {
  constexpr int n = run_length<T>;
  if constexpr (n > 1) {
    if (to.has_vectors && count == n && to.dtype == float32) {
      return store_run(&element<float>(to.data, offset), run);
    }
    if (to.has_vectors && count == n && to.dtype == bfloat16) {
      return store_run(&element<BFloat16Bits>(to.data, offset), run);
    }
    if (to.has_vectors && count == n && to.dtype == boolean) {
      return store_run(&element<bool>(to.data, offset), run);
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
__device__ __forceinline__ Values<T> result_of(Op op, const Values<T>& a, const Values<T>& b,
                                               const Values<T>& c,
                                               [[maybe_unused]] Status* status) {
  if constexpr (std::is_same_v<T, float>) {
    return evaluate_run<Op::mul, Op::add, Op::sub, Op::copy, Op::gate, Op::relu, Op::where, Op::div,
                        Op::square, Op::neg, Op::lt, Op::le>(op, a, b, c);
  } else {
    if constexpr (std::is_integral_v<T>) {
      check_integers(status, op, a.values[0], b.values[0]);
    }
    return {{evaluate(op, a.values[0], b.values[0], c.values[0])}};
  }
}

template <class T>
__global__ void __launch_bounds__(pointwise_threads)
    apply_op(const __grid_constant__ Pointwise task) {
  if (task.unless_faulty && task.status->is_faulty != 0) {
    return;
  }
  constexpr int n = run_length<T>;
  for (std::uint32_t tile = blockIdx.x * blockDim.x + threadIdx.x; tile < task.tiles;
       tile += gridDim.x * blockDim.x) {
    const Corner corner(task, tile, n, 1);
    const int left = task.sizes[0] - corner.along[0];
    const int count = left < n ? left : n;
    const auto fetch = [&](int index) {
      const Pointwise::Operand& input = task.inputs[index];
      return index < task.input_count ? read<T>(input, corner.offset_in(input, task.rank), count)
                                      : Values<T>{};
    };
    const Values<T> result = result_of<T>(task.op, fetch(0), fetch(1), fetch(2), task.status);
    write<T>(task.output, corner.offset_in(task.output, task.rank), count, result);
  }
}

__global__ void __launch_bounds__(block_threads) transpose(const __grid_constant__ Pointwise task) {
  constexpr int side = Pointwise::square;
  __shared__ std::uint32_t square[side][side + 1];  // A column lies in all banks.
  if (task.unless_faulty && task.status->is_faulty != 0) {
    return;
  }
  const Pointwise::Operand& from = task.inputs[0];
  const Pointwise::Operand& to = task.output;
  const auto lane = static_cast<int>(threadIdx.x % side);
  const auto first = static_cast<int>(threadIdx.x / side);
  for (std::uint32_t tile = blockIdx.x; tile < task.tiles; tile += gridDim.x) {
    const Corner corner(task, tile, side, side);
    const int width = task.sizes[0] - corner.along[0];
    const int height = task.sizes[1] - corner.along[1];
    const int source = corner.offset_in(from, task.rank);
    const int target = corner.offset_in(to, task.rank);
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

void launch_pointwise(const Pointwise& task, DType arithmetic, const Queue& queue) {
  const Grid grid = grid_for(task.tiles, queue, pointwise_threads);
  launch(arithmetic == float32   ? apply_op<float>
         : arithmetic == float64 ? apply_op<double>
                                 : apply_op<std::int64_t>,
         grid, queue.stream, task);
}

void launch_transposition(const Pointwise& task, const Queue& queue) {
  launch(transpose, {blocks_for(task.tiles, queue), block_threads}, queue.stream, task);
}

}  // namespace tensorlite::detail::cuda
