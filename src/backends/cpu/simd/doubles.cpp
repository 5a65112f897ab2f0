// The float64 product. A tile of c stays in registers while some rows of a meet a panel of b.

#include "backends/cpu/simd/product.h"
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/doubles.cpp"
#include <hwy/foreach_target.h>
// These come after the line above, which includes this file again for each instruction set.
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<double> doubles;
constexpr std::int64_t double_lanes = hn::MaxLanes(doubles);
constexpr std::int64_t panel_doubles = 2 * double_lanes;
static_assert(panel_doubles <= simd::doubles_per_term);

/// `p` has `Rows` rows, and at most a panel's columns.
template <int Rows>
void double_tile(const Product<double>& p, const double* panel) {
  std::array<double, Rows * panel_doubles> values{};
  for (int r = 0; r < Rows; ++r) {
    for (std::int64_t column = 0; column < p.n; ++column) {
      values[r * panel_doubles + column] = (p.bias.data != nullptr ? p.bias.data[column] : 0) +
                                           (p.accumulate && !p.sums_rows ? *p.c.at(r, column) : 0);
    }
  }
  hn::Vec<decltype(doubles)> sums[2 * Rows];
#pragma GCC unroll 12
  for (int v = 0; v < 2 * Rows; ++v) {
    sums[v] = load(values.data() + v * double_lanes);
  }
  for (std::int64_t term = 0; term < p.k; ++term, panel += panel_doubles) {
    const auto left = load(panel);
    const auto right = load(panel + double_lanes);
#pragma GCC unroll 6
    for (int r = 0; r < Rows; ++r) {
      const auto from_a = hn::Set(doubles, *p.a.at(r, term));
      sums[2 * r] = hn::MulAdd(from_a, left, sums[2 * r]);
      sums[2 * r + 1] = hn::MulAdd(from_a, right, sums[2 * r + 1]);
    }
  }
#pragma GCC unroll 12
  for (int v = 0; v < 2 * Rows; ++v) {
    store(sums[v], values.data() + v * double_lanes);
  }
  for (int r = 0; r < Rows; ++r) {
    for (std::int64_t column = 0; column < p.n; ++column) {
      double& c = *p.c.at(r, column);
      const double sum = values[r * panel_doubles + column];
      c = p.activated((p.accumulate && p.sums_rows ? sum + c : sum) + 0.0, r, column);
    }
  }
}

}  // namespace

void multiply_doubles(const Product<double>& p, double* panel) {
  static constexpr std::array by_rows{double_tile<1>, double_tile<2>, double_tile<3>,
                                      double_tile<4>, double_tile<5>, double_tile<6>};
  constexpr std::int64_t tallest = by_rows.size();
  // A band of a stays in the cache while all the panels pass it.
  const std::int64_t band = std::max<std::int64_t>((1 << 15) / p.k / tallest, 16) * tallest;
  for (std::int64_t first = 0; first < p.m; first += band) {
    const std::int64_t end = std::min(first + band, p.m);
    for (std::int64_t column = 0; column < p.n; column += panel_doubles) {
      const std::int64_t columns = std::min(panel_doubles, p.n - column);
      for (std::int64_t term = 0; term < p.k; ++term) {
        for (std::int64_t at = 0; at < panel_doubles; ++at) {
          panel[term * panel_doubles + at] = at < columns ? *p.b.at(term, column + at) : 0;
        }
      }
      for (std::int64_t row = first; row < end; row += tallest) {
        const std::int64_t rows = std::min(tallest, end - row);
        by_rows[rows - 1](p.part(row, rows, column, columns), panel);
      }
    }
  }
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorlite::detail::cpu::simd {

void multiply_doubles(const Product<double>& product, double* scratch) {
  TENSORLITE_FOR_ISA(multiply_doubles)(product, scratch);
}

}  // namespace tensorlite::detail::cpu::simd
#endif
