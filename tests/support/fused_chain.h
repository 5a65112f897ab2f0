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

/// Runs of 512 terms, each a `chain(first, end, start)`. Sixteen runs are added in order, and such
/// groups pairwise. The first run starts from `bias`, and is added to `old`.
template <class Chain>
float sum_in_runs(std::int64_t terms, Chain chain, float bias = 0, float old = 0) {
  std::vector<float> groups;
  for (std::int64_t first = 0; first < terms; first += 512) {
    if (first % 8192 == 0) {
      groups.push_back(first == 0 ? old : 0);
    }
    groups.back() += chain(first, std::min(first + 512, terms), first == 0 ? bias : 0);
  }
  for (std::size_t step = 1; step < groups.size(); step *= 2) {
    for (std::size_t index = 0; index + step < groups.size(); index += 2 * step) {
      groups[index] += groups[index + step];
    }
  }
  return groups.empty() ? bias + old : groups[0];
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
