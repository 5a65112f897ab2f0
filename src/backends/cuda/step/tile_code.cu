#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

#include <cmath>

#include "backends/cuda/device.cuh"
#include "backends/cuda/kernels/random.cuh"
#include "backends/cuda/step/tile_code.h"
#include "core/ops/scalar_math.h"

namespace tensorlite::detail::cuda {
namespace {

using scalar::evaluate;

using Kind = TileStep::Kind;

/// An operand as this block sees it.
struct Array {
  __device__ explicit Array(const TileOperand& operand)
      : data((operand.is_shared ? dynamic_shared_memory() + operand.address
                                : reinterpret_cast<std::byte*>(operand.address)) +
             std::int64_t{blockIdx.x} * operand.bytes_per_block),
        i(operand.strides[0]),
        j(operand.strides[1]),
        k(operand.strides[2]),
        dtype(operand.dtype) {}

  template <class T>
  __device__ T* at(int a, int b, int c = 0) const {
    return reinterpret_cast<T*>(data) + (a * i + b * j + c * k);
  }
  template <class T>
  __device__ T get(int a, int b, int c = 0) const {
    return dtype == float32 ? static_cast<T>(*at<float>(a, b, c))
           : dtype == int64 ? static_cast<T>(*at<std::int64_t>(a, b, c))
                            : static_cast<T>(*at<std::uint8_t>(a, b, c));
  }

  std::byte* data;
  int i, j, k;
  DType dtype;
};

/// A step with this block's sizes.
struct Work {
  const TileLaunch& tiles;
  const TileStep& step;
  const TileOperand* operands;
  int height, width, depth;

  __device__ Array operand(int index) const { return Array(operands[index]); }

  /// Stores `value(i, j)` for each of this thread's elements.
  template <class T, class Value>
  __device__ void fill(Value value) const {
    const Array output = operand(0);
    const float largest = step.is_checked ? tiles.largest_part : 0;
    for (int at = threadIdx.x; at < height * width; at += tile_threads) {
      const int i = at / width;
      const T result = *output.at<T>(i, at - i * width) = value(i, at - i * width);
      if (largest > 0 && !(fabsf(static_cast<float>(result)) <= largest)) {
        raise(tiles.status, {FaultKind::gradient_not_finite});
      }
    }
  }

  template <class Visit>
  __device__ void each(Visit visit) const {
    for (int at = threadIdx.x; at < height * width * depth; at += tile_threads) {
      const int line = at / depth;
      const int i = line / width;
      visit(i, line - i * width, at - line * depth);
    }
  }

  __device__ bool is_in_range(std::int64_t index) const {
    if (index < 0 || index >= step.limit) {
      raise(tiles.status, {FaultKind::index_out_of_range, step.op, {index, step.limit}});
    }
    return index >= 0 && index < step.limit;
  }
};

__device__ void load(const Work& work) {
  const Array to = work.operand(0);
  const Array from = work.operand(1);
  work.each([&](int i, int j, int /*k*/) {
#ifdef __CUDACC__
    __pipeline_memcpy_async(to.at<float>(i, j), from.at<float>(i, j), sizeof(float));
#else
    *to.at<float>(i, j) = *from.at<float>(i, j);
#endif
  });
}

__device__ void wait_for_block() {
#ifdef __CUDACC__
  __pipeline_commit();
  __pipeline_wait_prior(0);
#endif
  __syncthreads();
}

template <class T>
__device__ void chain(const Work& work, const TileLink* links) {
  const Array output = work.operand(0);
  const int inputs = work.step.operand_count - 1;
  work.each([&](int i, int j, int k) {
    T registers[most_tile_registers];
    for (int input = 0; input < inputs; ++input) {
      registers[input] = work.operand(input + 1).get<T>(i, j, k);
    }
    T value = 0;
    for (int index = 0; index < work.step.link_count; ++index) {
      const TileLink link = links[index];
      value = evaluate<T>(link.op, registers[link.operands[0]], registers[link.operands[1]],
                          registers[link.operands[2]]);
      value = registers[inputs + index] = link.is_boolean ? static_cast<T>(value != 0) : value;
    }
    if (output.dtype == boolean) {
      *output.at<std::uint8_t>(i, j, k) = value != 0;
    } else {
      *output.at<T>(i, j, k) = value;
    }
  });
}

__device__ void product(const Work& work) {
  const TileStep step = work.step;
  const Array a = work.operand(1);
  const Array b = work.operand(2);
  const Array bias = work.operand(step.has_bias ? 3 : 0);
  const Array gate = work.operand(step.operand_count - 1);
  work.fill<float>([&](int i, int j) {
    const float* const left = a.at<float>(i, j);
    const float* const right = b.at<float>(i, j);
    float total = step.has_bias ? *bias.at<float>(i, j) : 0;
#pragma unroll 8
    for (int k = 0; k < work.depth; ++k) {
      total = fmaf(left[k * a.k], right[k * b.k], total);
    }
    const bool is_cut =
        (step.has_relu && total < 0) || (step.has_gate && !(*gate.at<float>(i, j) > 0));
    return is_cut ? 0.0F : total;
  });
}

template <class T>
__device__ void sum(const Work& work) {
  const Array x = work.operand(1);
  work.fill<T>([&](int i, int j) {
    if (work.step.op == Op::amax) {
      T largest = *x.at<T>(i, j, 0);
      for (int k = 1; k < work.depth; ++k) {
        largest = evaluate<T>(Op::maximum, largest, *x.at<T>(i, j, k), 0);
      }
      return largest;
    }
    T total = 0;
#pragma unroll 8
    for (int k = 0; k < work.depth; ++k) {
      total += *x.at<T>(i, j, k);
    }
    return total;
  });
}

__device__ void softmax(const Work& work) {
  const Array x = work.operand(1);
  work.fill<float>([&](int i, int j) {
    float largest = -INFINITY;
    for (int k = 0; k < work.width; ++k) {
      largest = fmaxf(largest, *x.at<float>(i, 0, k));
    }
    float total = 0;
    for (int k = 0; k < work.width; ++k) {
      total += expf(*x.at<float>(i, 0, k) - largest);
    }
    const float own = *x.at<float>(i, 0, j) - largest;
    return work.step.kind == Kind::softmax ? expf(own) / total : own - logf(total);
  });
}

template <class T>
__device__ void lookup(const Work& work) {
  const Array source = work.operand(1);
  const Array indices = work.operand(2);
  work.fill<T>([&](int i, int j) {
    const std::int64_t index = *indices.at<std::int64_t>(i, j);
    return work.is_in_range(index) ? source.at<T>(i, j)[index * source.k] : T{0};
  });
}

__device__ void scatter(const Work& work) {
  const Array indices = work.operand(1);
  const Array values = work.operand(2);
  const bool has_base = work.step.operand_count > 3;
  const Array base = work.operand(has_base ? 3 : 0);
  work.fill<float>([&](int i, int j) {
    float total = has_base ? *base.at<float>(i, j) : 0;
    for (int k = 0; k < work.depth; ++k) {
      const std::int64_t index = *indices.at<std::int64_t>(i, j, k);
      if (work.is_in_range(index) && index == (work.step.scatter_index == 0 ? i : j)) {
        total += *values.at<float>(i, j, k);
      }
    }
    return total;
  });
}

__device__ void uniform(const Work& work) {
  const Array output = work.operand(0);
  const std::uint64_t key = *work.operand(1).at<std::uint64_t>(0, 0);
  const TileOperand& numbers = work.operands[2];
  const std::uint64_t first = numbers.address + std::uint64_t{blockIdx.x} * numbers.bytes_per_block;
  work.each([&](int i, int j, int k) {
    *output.at<float>(i, j, k) = uniform_element<float>(
        key, first + i * numbers.strides[0] + j * numbers.strides[1] + k * numbers.strides[2]);
  });
}

__device__ void perform(const Work& work, const TileLink* links) {
  switch (work.step.kind) {
    case Kind::load:
      return load(work);
    case Kind::chain:
      return work.step.is_integer ? chain<std::int64_t>(work, links) : chain<float>(work, links);
    case Kind::product:
      return product(work);
    case Kind::sum:
      return work.step.is_integer ? sum<std::int64_t>(work) : sum<float>(work);
    case Kind::softmax:
    case Kind::log_softmax:
      return softmax(work);
    case Kind::lookup:
      return work.step.is_integer ? lookup<std::int64_t>(work) : lookup<float>(work);
    case Kind::scatter:
      return scatter(work);
    case Kind::uniform:
      return uniform(work);
  }
}

/// Whether all other blocks have ended. What they wrote can then be read.
__device__ bool ends_last(unsigned* ended) {
  __threadfence();
  wait_for_block();
  const bool is_last = threadIdx.x == 0 && atomicAdd(ended, 1U) == gridDim.x - 1;
  if (is_last) {
    *ended = 0;
    __threadfence();
  }
  return __syncthreads_or(is_last) != 0;
}

__global__ void __launch_bounds__(tile_threads)
    run_tiles(const __grid_constant__ TileLaunch tiles) {
  std::byte* const shared = dynamic_shared_memory();
  for (int at = threadIdx.x; at < tiles.code_bytes / int{sizeof(uint4)}; at += tile_threads) {
    reinterpret_cast<uint4*>(shared)[at] = reinterpret_cast<const uint4*>(tiles.code)[at];
  }
  __syncthreads();
  const auto* const steps = reinterpret_cast<const TileStep*>(shared);
  const auto* const operands = reinterpret_cast<const TileOperand*>(shared + tiles.operands_offset);
  const auto* const links = reinterpret_cast<const TileLink*>(shared + tiles.links_offset);
  const int rows_left = tiles.rows - static_cast<int>(blockIdx.x) * tiles.tile_rows;
  const int rows = rows_left < tiles.tile_rows ? rows_left : tiles.tile_rows;

  for (int index = 0; index < tiles.step_count; ++index) {
    const TileStep& step = steps[index];
    if (index == tiles.first_last_step && !ends_last(tiles.ended)) {
      return;
    }
    if (step.waits) {
      wait_for_block();
    }
    const auto size = [&](int axis) {
      return step.sizes[axis] * (step.rows_index == axis ? rows : 1);
    };
    perform({tiles, step, operands + step.first_operand, size(0), size(1), size(2)},
            links + step.first_link);
  }
}

template <class T>
__device__ void add_parts(const PartSum& sum, int at, int parts) {
  T total = 0;
#pragma unroll 8
  for (int part = 0; part < parts; ++part) {
    total += reinterpret_cast<const T*>(sum.from + part * sum.spacing)[at];
  }
  reinterpret_cast<T*>(sum.to)[at] = total;
}

__global__ void __launch_bounds__(tile_threads) sum_parts(const PartSum* sums, int parts) {
  const PartSum sum = sums[blockIdx.y];
  const int at = static_cast<int>(blockIdx.x * tile_threads + threadIdx.x);
  if (at < sum.count && sum.is_integer) {
    add_parts<std::int64_t>(sum, at, parts);
  } else if (at < sum.count) {
    add_parts<float>(sum, at, parts);
  }
}

}  // namespace

void allow_tile_memory(int bytes) {
  TENSORLITE_CUDA(cudaFuncSetAttribute, run_tiles, cudaFuncAttributeMaxDynamicSharedMemorySize,
                  bytes);
}

void launch_tiles(const TileLaunch& tiles, int blocks, int shared_bytes, cudaStream_t stream) {
  launch(run_tiles,
         {static_cast<unsigned>(blocks), tile_threads, static_cast<std::size_t>(shared_bytes)},
         stream, tiles);
}

void launch_part_sums(const PartSum* sums, int sum_count, int largest_count, int parts,
                      cudaStream_t stream) {
  const dim3 blocks((largest_count + tile_threads - 1) / tile_threads, sum_count);
  launch(sum_parts, {blocks, tile_threads}, stream, sums, parts);
}

}  // namespace tensorlite::detail::cuda
