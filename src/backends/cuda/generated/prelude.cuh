#pragma once

// What generated kernels are written in.

#include "backends/cuda/elements.cuh"
#include "backends/cuda/intrinsics.cuh"
#include "backends/cuda/kernels/random.cuh"
#include "core/ops/scalar_math.h"

namespace tensorlite::detail::cuda {

__device__ __forceinline__ float infinity() { return __uint_as_float(0x7f800000); }

template <class T>
__device__ __forceinline__ T* shared_at(unsigned bytes) {
  return reinterpret_cast<T*>(dynamic_shared_memory() + bytes);
}

/// One term more of Op::sum, Op::amax or Op::amin.
template <Op Reduction, class T>
__device__ __forceinline__ T folded(T a, T b) {
  return Reduction == Op::sum    ? scalar::stored(scalar::add_of<scalar::Number<T>>(a, b, b))
         : Reduction == Op::amax ? scalar::stored(scalar::larger<scalar::Number<T>>(a, b))
                                 : scalar::stored(scalar::smaller<scalar::Number<T>>(a, b));
}

/// Gives each run of `Lanes` threads the reduction of their values. All of a warp have to call it,
/// and more lanes than a warp's have to be the whole block, with a float of shared memory a warp.
template <Op Reduction, unsigned Lanes>
__device__ __forceinline__ float across_lanes(float value) {
#pragma unroll
  for (unsigned gap = (Lanes < 32 ? Lanes : 32) / 2; gap > 0; gap /= 2) {
    value = folded<Reduction>(value, __shfl_xor_sync(~0U, value, gap));
  }
  if constexpr (Lanes > 32) {
    float* const warps = shared_at<float>(0);
    if (threadIdx.x % 32 == 0) {
      warps[threadIdx.x / 32] = value;
    }
    __syncthreads();
    value = warps[0];
#pragma unroll
    for (unsigned warp = 1; warp < Lanes / 32; ++warp) {
      value = folded<Reduction>(value, warps[warp]);
    }
    __syncthreads();
  }
  return value;
}

/// Stores the first `count` of a block's column sums. Each of its `Groups` of `Lanes` threads has
/// summed other rows, a thread holding a run of columns for each turn.
template <unsigned Lanes, unsigned Groups, unsigned Turns, int N>
__device__ __forceinline__ void store_columns(float* to, unsigned count,
                                              const Run<float, N> (&sums)[Turns]) {
  constexpr unsigned span = Lanes * Turns * N;
  float* const own = Groups > 1 ? shared_at<float>(0) + threadIdx.x / Lanes * span : to;
#pragma unroll
  for (unsigned turn = 0; turn < Turns; ++turn) {
    if (const unsigned column = (turn * Lanes + threadIdx.x % Lanes) * N; column < count) {
      store_run(own + column, sums[turn]);
    }
  }
  if constexpr (Groups > 1) {
    __syncthreads();
    for (unsigned column = threadIdx.x; column < span && column < count; column += Lanes * Groups) {
      float total = 0;
#pragma unroll 8
      for (unsigned group = 0; group < Groups; ++group) {
        total += shared_at<float>(0)[group * span + column];
      }
      to[column] = total;
    }
    __syncthreads();
  }
}

}  // namespace tensorlite::detail::cuda
