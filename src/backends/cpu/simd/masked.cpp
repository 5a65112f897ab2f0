// The float32 product whose rows each name the terms that they take.

#include "backends/cpu/simd/masked.h"

#include "backends/cpu/caches.h"
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/masked.cpp"
#include <hwy/foreach_target.h>
// These come after the line above, which includes this file again for each instruction set.
#include "backends/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {
namespace {

template <int Vectors>
HWY_NOINLINE void masked_rows(const MaskedProduct& product) {
  const MaskedProduct p = product;
  const std::int64_t last = p.n - (Vectors - 1) * lanes;
  for (std::int64_t row = 0; row < p.m; ++row) {
    const float* const a = p.a.data + row * p.a.row_stride;
    float* const c = p.c.data + row * p.c.row_stride;
    for (std::int64_t ahead = 0; ahead < MaskedProduct::most_terms; ahead += 16) {
      __builtin_prefetch(a + 2 * p.a.row_stride + ahead);
    }
    Vector sums[Vectors];
#pragma GCC unroll 12
    for (int v = 0; v < Vectors; ++v) {
      sums[v] = load(c + v * lanes, v + 1 < Vectors ? lanes : last);
    }
    for (std::uint64_t mask = p.masks.data[row * p.masks.row_stride]; mask != 0; mask &= mask - 1) {
      const auto term = static_cast<std::uint64_t>(__builtin_ctzll(mask));
      const Vector from_a = splat(a[term]);
      const float* const b = opaque(p.b.data + term * p.b.row_stride);
#pragma GCC unroll 12
      for (int v = 0; v < Vectors; ++v) {
        sums[v] = hn::MulAdd(from_a, load(b + v * lanes), sums[v]);
      }
    }
#pragma GCC unroll 12
    for (int v = 0; v < Vectors; ++v) {
      store(hn::Add(sums[v], zero()), c + v * lanes, v + 1 < Vectors ? lanes : last);
    }
  }
}

template <std::size_t... Index>
constexpr auto masked_kernels(std::index_sequence<Index...> /*indices*/) {
  return std::array{masked_rows<Index + 1>...};
}

}  // namespace

std::int64_t masked_columns() {
  // So many that b fills most of the first-level cache.
  const std::int64_t vectors = caches().first * 3 / 4 / (MaskedProduct::most_terms * lanes * 4);
  return std::min<std::int64_t>(vectors, row_vectors) * lanes;
}

void multiply_masked(const MaskedProduct& product) {
  static constexpr auto kernels = masked_kernels(std::make_index_sequence<row_vectors>());
  kernels[(product.n - 1) / lanes](product);
}

void mark_nonzero(Matrix<const float> a, std::int64_t rows, std::int64_t columns,
                  std::uint64_t* masks) {
  for (std::int64_t row = 0; row < rows; ++row) {
    std::uint64_t mask = 0;
    for_vectors(columns, [&](std::int64_t at, std::int64_t count) HWY_ATTR {
      mask |= nonzero_bits(load(a.data + row * a.row_stride + at, count)) << at;
    });
    masks[row] = mask;
  }
}

bool are_finite(const float* values, std::int64_t count) {
  Vector a = zero();
  Vector b = zero();
  Vector c = zero();
  Vector d = zero();
  std::int64_t index = 0;
  for (; index + 4 * lanes <= count; index += 4 * lanes) {
    a = hn::Add(a, load(values + index));
    b = hn::Add(b, load(values + index + lanes));
    c = hn::Add(c, load(values + index + 2 * lanes));
    d = hn::Add(d, load(values + index + 3 * lanes));
  }
  for (; index < count; index += lanes) {
    a = hn::Add(a, load(values + index, count - index));
  }
  return std::isfinite(sum_of(hn::Add(hn::Add(a, b), hn::Add(c, d))));
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorlite::detail::cpu::simd {

std::int64_t masked_columns() { return TENSORLITE_FOR_ISA(masked_columns)(); }

void multiply_masked(const MaskedProduct& product) { TENSORLITE_FOR_ISA(multiply_masked)(product); }

void mark_nonzero(Matrix<const float> a, std::int64_t rows, std::int64_t columns,
                  std::uint64_t* masks) {
  TENSORLITE_FOR_ISA(mark_nonzero)(a, rows, columns, masks);
}

bool are_finite(const float* values, std::int64_t count) {
  return TENSORLITE_FOR_ISA(are_finite)(values, count);
}

}  // namespace tensorlite::detail::cpu::simd
#endif
