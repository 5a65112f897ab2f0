#pragma once

// The order of sums that the CPU's float32 kernels promise, written out a term at a time.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include "backends/cpu/isa.h"

namespace tensorlite::test {

/// The two oldest x86 sets have no fused instruction, and round the product too.
inline float multiply_add(float a, float b, float sum) {
#if defined(__x86_64__)
  static const bool is_fused = detail::cpu::isa() >= detail::cpu::Isa::avx2;
  if (!is_fused) {
    const volatile float product = a * b;
    return product + sum;
  }
#endif
  return std::fma(a, b, sum);
}

/// Halves the terms until at most 512 are left, which are a `chain(first, end, start)`. The first
/// chain starts from `bias`, and is added to `old`.
template <class Chain>
float sum_in_runs(std::int64_t terms, Chain chain, float bias = 0, float old = 0,
                  std::int64_t first = 0) {
  if (terms <= 512) {
    return chain(first, first + terms, bias) + old;
  }
  const std::int64_t left = ((terms + 1) / 2 + 7) / 8 * 8;
  return sum_in_runs(left, chain, bias, old, first) +
         sum_in_runs(terms - left, chain, 0, 0, first + left);
}

/// Halves the rows from `first` on down to blocks, each of which is a `block(first, rows)`.
template <class Block>
float sum_by_tree(std::int64_t first, std::int64_t rows, std::int64_t block_rows, Block block) {
  const std::int64_t left = (rows + 1) / 2;
  return rows <= block_rows ? block(first, rows)
                            : sum_by_tree(first, left, block_rows, block) +
                                  sum_by_tree(first + left, rows - left, block_rows, block);
}

/// Values whose sums round at every step, with a percentage of zeros among them.
inline std::vector<float> draw_floats(std::mt19937& random, std::int64_t count, int zeros = 0) {
  std::vector<float> values(count);
  for (float& value : values) {
    const auto bits = static_cast<std::uint32_t>(random());
    value = static_cast<int>(bits % 100) < zeros ? 0 : static_cast<float>(bits) / 0x1p31F - 1;
  }
  return values;
}

inline std::uint32_t bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }

}  // namespace tensorlite::test
