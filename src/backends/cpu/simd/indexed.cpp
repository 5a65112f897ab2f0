// The float32 product whose rows and terms come from lists.

#include "backends/cpu/simd/indexed.h"

#include <span>

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/indexed.cpp"
#include <hwy/foreach_target.h>
// These come after the line above, which includes this file again for each instruction set.
#include "backends/cpu/simd/pack-inl.h"
#include "backends/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {
namespace {

struct ListedRows {
  const RowOffsets* rows;

  HWY_INLINE std::int64_t operator()(std::int64_t /*stride*/, int row) const { return rows[row].c; }
};

/// The tiles of one panel from `row` to `end`.
template <int Rows, int Vectors>
HWY_NOINLINE void tiles(const IndexedProduct<float>& product, std::int64_t row, std::int64_t end,
                        std::int64_t column) {
  const Product<float>& p = product.p;
  const std::int64_t last = std::min(lanes, p.n - column - (Vectors - 1) * lanes);
  if constexpr (Vectors > 1) {
    if (last <= 0) {
      tiles<Rows, Vectors - 1>(product, row, end, column);
      return;
    }
  }
  const std::int64_t panel = column * product.panel_step;
  for (; row < end; row += Rows) {
    const Place<ListedRows> place{{product.rows + row}, column, last};
    Vector sums[Rows][Vectors];
    start_tile(p, sums, place);
    std::int64_t rows[Rows];
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      rows[r] = product.rows[row + r].a;
    }
    for (const Term<float>* term = product.terms; term != product.terms + p.k;) {
      const Term<float>* stop = product.terms + p.k;
      if (Vectors == tile_vectors && product.lookahead != nullptr) {
        product.lookahead->fetch();
        stop = term + std::min(stop - term, simd::indexed_terms_per_fetch);
      }
      do {
        add_term(sums, term->a, rows, opaque(term->b + panel));
      } while (++term != stop);
    }
    finish_tile(p, sums, place);
  }
}

template <int Rows, int Vectors>
HWY_INLINE void columnwise_tile(const IndexedProduct<float>& product, std::int64_t row,
                                std::int64_t column, std::int64_t last) {
  const Place<ListedRows> place{{product.rows + row}, column, last};
  Vector sums[Rows][Vectors];
  start_tile(product.p, sums, place);
  for (const Term<float>& term : std::span(product.terms, product.p.k)) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const Vector from_b = load(term.b + column + v * lanes, last);
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) {
        const float* const a = term.a + column + product.rows[row + r].a;
        sums[r][v] = hn::MulAdd(load(a + v * lanes, last), from_b, sums[r][v]);
      }
    }
  }
  finish_tile(product.p, sums, place);
}

template <int Rows>
HWY_NOINLINE void columnwise_strip(const IndexedProduct<float>& product, std::int64_t row) {
  const std::int64_t n = product.p.n;
  std::int64_t column = 0;
  for (; column + 4 * lanes <= n; column += 4 * lanes) {
    columnwise_tile<Rows, 4>(product, row, column, lanes);
  }
  for (; column + 2 * lanes <= n; column += 2 * lanes) {
    columnwise_tile<Rows, 2>(product, row, column, lanes);
  }
  for (; column < n; column += lanes) {
    columnwise_tile<Rows, 1>(product, row, column, std::min(lanes, n - column));
  }
}

}  // namespace

void multiply_indexed(const IndexedProduct<float>& product) {
  const Product<float>& p = product.p;
  if (product.is_columnwise) {
    std::int64_t row = 0;
    for (; row + 3 <= p.m; row += 3) {
      columnwise_strip<3>(product, row);
    }
    for (; row < p.m; ++row) {
      columnwise_strip<1>(product, row);
    }
    return;
  }
  static constexpr std::array by_rows{tiles<1, tile_vectors>,
                                      tiles<2, tile_vectors>,
                                      tiles<3, tile_vectors>,
                                      tiles<4, tile_vectors>,
                                      tiles<5, tile_vectors>,
                                      tiles<6, tile_vectors>,
                                      tiles<narrow_tile_rows, tile_vectors - 1>};
  for (std::int64_t column = 0; column < p.n; column += panel_width) {
    for_strips(p.m, p.n - column <= panel_width - lanes ? narrow_tile_rows : tile_rows,
               [&](std::int64_t height, std::int64_t row, std::int64_t end) {
                 by_rows[std::min<std::int64_t>(height, 7) - 1](product, row, end, column);
               });
  }
}

void copy_padded(Matrix<const float> from, Matrix<float> to, std::int64_t rows,
                 std::int64_t columns) {
  copy_rows<true>(from, to, rows, columns);
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorlite::detail::cpu::simd {

void multiply_indexed(const IndexedProduct<float>& product) {
  TENSORLITE_FOR_ISA(multiply_indexed)(product);
}

void copy_padded(Matrix<const float> from, Matrix<float> to, std::int64_t rows,
                 std::int64_t columns) {
  TENSORLITE_FOR_ISA(copy_padded)(from, to, rows, columns);
}

}  // namespace tensorlite::detail::cpu::simd
#endif
