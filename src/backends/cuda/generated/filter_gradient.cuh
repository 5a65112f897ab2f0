#pragma once

// The gradient of a convolution's weight, [outputs, taps * channels], as a product that sums over
// the pixels. A block has a tile of the weight and a share of the pixels. It fetches the next
// sixteen of those while it multiplies the last.
//
// `Case` has the constants: outputs and channels; the two Slides, down and across; tile_outputs and
// tile_terms; and output_run and channel_run, the elements that can be read at once.

#include "backends/cuda/generated/prelude.cuh"

namespace tensorlite::detail::cuda {

struct FilterSlide {
  int size, taps, stride, padding, dilation, outputs;
};

/// Sixteen pixels of an operand on their way to shared memory. A thread keeps to one column.
template <int Width, int N>
struct PixelTile {
  static constexpr unsigned pixels = 16;
  static constexpr unsigned across = Width / N;
  static constexpr unsigned down = 256 / across;
  static constexpr unsigned turns = (pixels + down - 1) / down;
  static constexpr int each = Width / 16;          // A thread's columns in the product,
  static constexpr int run = each < 4 ? each : 4;  // which lie in runs.

  float* shared;
  Run<float, N> held[turns];

  static __device__ unsigned column() { return threadIdx.x % across * N; }
  static __device__ int own_column(unsigned lane, int n) {
    return (n / run * 16 + static_cast<int>(lane)) * run + n % run;
  }

  /// `address(pixel)` is null for zeros.
  template <class Address>
  __device__ void fetch(unsigned first, unsigned end, Address address) {
#pragma unroll
    for (unsigned turn = 0; turn < turns; ++turn) {
      const unsigned line = turn * down + threadIdx.x / across;
      const float* const from =
          line < pixels && first + line < end ? address(first + line) : nullptr;
      held[turn] = from != nullptr ? load_run<float, N>(from) : Run<float, N>{};
    }
  }

  __device__ void publish() const {
#pragma unroll
    for (unsigned turn = 0; turn < turns; ++turn) {
      if (const unsigned line = turn * down + threadIdx.x / across; line < pixels) {
        store_run(shared + line * Width + column(), held[turn]);
      }
    }
  }

  __device__ void read(unsigned line, unsigned lane, float (&values)[each]) const {
#pragma unroll
    for (int n = 0; n < each; n += run) {
      const auto some = load_run<float, run>(shared + line * Width + own_column(lane, n));
#pragma unroll
      for (int k = 0; k < run; ++k) {
        values[n + k] = some.values[k];
      }
    }
  }
};

/// The grid is [tiles of terms, tiles of outputs, shares]. Each share leaves a part of its own.
template <class Case>
__device__ __forceinline__ void filter_gradient(const float* __restrict__ gradient,
                                                const float* __restrict__ x,
                                                float* __restrict__ parts, unsigned pixels,
                                                unsigned share) {
  using Left = PixelTile<Case::tile_outputs, Case::output_run>;
  using Right = PixelTile<Case::tile_terms, Case::channel_run>;
  constexpr FilterSlide down = Case::down;
  constexpr FilterSlide across = Case::across;
  constexpr int terms = down.taps * across.taps * Case::channels;

  const int first_output = static_cast<int>(blockIdx.y) * Case::tile_outputs;
  const int first_term = static_cast<int>(blockIdx.x) * Case::tile_terms;
  const int output = first_output + static_cast<int>(Left::column());
  const int term = first_term + static_cast<int>(Right::column());
  const int tap = term / Case::channels;
  const auto of_gradient = [=](unsigned pixel) {
    return output < Case::outputs ? gradient + std::int64_t{pixel} * Case::outputs + output
                                  : nullptr;
  };
  const auto of_window = [=](unsigned pixel) {
    const int row = static_cast<int>(pixel / across.outputs % down.outputs) * down.stride -
                    down.padding + tap / across.taps * down.dilation;
    const int column = static_cast<int>(pixel % across.outputs) * across.stride - across.padding +
                       tap % across.taps * across.dilation;
    const std::int64_t image = pixel / across.outputs / down.outputs;
    const bool is_inside =
        term < terms && row >= 0 && row < down.size && column >= 0 && column < across.size;
    return is_inside ? x + ((image * down.size + row) * across.size + column) * Case::channels +
                           term % Case::channels
                     : nullptr;
  };

  Left left{shared_at<float>(0), {}};
  Right right{left.shared + Left::pixels * Case::tile_outputs, {}};
  float sums[Left::each][Right::each] = {};
  const unsigned begin = blockIdx.z * share;
  const unsigned end = pixels - begin < share ? pixels : begin + share;
  left.fetch(begin, end, of_gradient);
  right.fetch(begin, end, of_window);
  for (unsigned first = begin; first < end; first += Left::pixels) {
    left.publish();
    right.publish();
    __syncthreads();
    left.fetch(first + Left::pixels, end, of_gradient);
    right.fetch(first + Left::pixels, end, of_window);
#pragma unroll
    for (unsigned line = 0; line < Left::pixels; ++line) {
      float a[Left::each];
      float b[Right::each];
      left.read(line, threadIdx.x / 16, a);
      right.read(line, threadIdx.x % 16, b);
#pragma unroll
      for (int at = 0; at < Left::each * Right::each; ++at) {
        sums[at / Right::each][at % Right::each] += a[at / Right::each] * b[at % Right::each];
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int at = 0; at < Left::each * Right::each; ++at) {
    const int i = first_output + Left::own_column(threadIdx.x / 16, at / Right::each);
    const int j = first_term + Right::own_column(threadIdx.x % 16, at % Right::each);
    if (i < Case::outputs && j < terms) {
      parts[(std::int64_t{blockIdx.z} * Case::outputs + i) * terms + j] =
          sums[at / Right::each][at % Right::each];
    }
  }
}

}  // namespace tensorlite::detail::cuda
