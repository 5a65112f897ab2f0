// The dense float32 product. A tile of c stays in registers while a few rows of a meet a packed
// block of b in the second-level cache.

#include "backends/cpu/simd/blocking.h"
#include "backends/cpu/simd/lookahead.h"
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/dense.cpp"
#include <hwy/foreach_target.h>
// These come after the line above, which includes this file again for each instruction set.
#include "backends/cpu/simd/pack-inl.h"
#include "backends/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {

std::int64_t panel_columns(std::int64_t n) { return std::min(panel_width, round_up(n, lanes)); }

void pack_panels(Matrix<const float> b, std::int64_t n, std::int64_t k, float* packed) {
  const std::int64_t width = panel_columns(n);
  // Either way, the source is read along its adjacent elements.
  const std::int64_t band = b.column_stride == 1 && n > width ? 8 : k;
  for (std::int64_t row = 0; row < k; row += band) {
    for (std::int64_t column = 0; column < n; column += width) {
      copy_rows<true>(b.from(row, column), {packed + column * k + row * width, width},
                      std::min(band, k - row), std::min(width, n - column));
    }
  }
}

void copy_matrix(Matrix<const float> from, Matrix<float> to, std::int64_t rows,
                 std::int64_t columns) {
  copy_rows<false>(from, to, rows, columns);
}

namespace {

constexpr std::int64_t terms_per_fetch = 32;

/// Reads b as `p.packed`. Its last vector has `last` columns.
template <int Rows, int Vectors, bool HasChains>
HWY_INLINE void tile(const Product<float>& p, std::int64_t row, std::int64_t column,
                     std::int64_t last, Lookahead* lookahead = nullptr) {
  const Place<RowsFrom> place{{row}, column, last};
  Vector sums[Rows][Vectors];
  start_tile(p, sums, place);
  std::int64_t rows[Rows];
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
    rows[r] = r * p.a.row_stride;
  }
  const float* a = p.a.at(row, 0);
  const float* b = p.packed.at(0, column);
  const std::int64_t a_step = p.a.column_stride;
  const std::int64_t b_step = p.packed.row_stride;
  const std::int64_t panel_stride = p.packed.column_stride * panel_width;
  const auto add_terms = [&](std::int64_t left) HWY_ATTR __attribute__((always_inline)) {
    do {
      std::int64_t terms = left;
      if (lookahead != nullptr) {
        lookahead->fetch();
        terms = std::min(left, terms_per_fetch);
      }
      left -= terms;
      do {
        add_term(sums, a, rows, b, panel_stride);
        a = opaque(a + a_step);
        b = opaque(b + b_step);
      } while (--terms != 0);
    } while (left != 0);
  };
  if constexpr (HasChains) {
    alignas(cache_line) std::array<float, most_open_sums * Rows * Vectors * lanes> room;  // NOLINT
    float* open = room.data();
    for (const Chain* chain = p.chains.data();; ++chain) {
      add_terms(chain->terms);
      for (int left = chain->merges; left > 0; --left) {
        open -= Rows * Vectors * lanes;
        add_sums(sums, open);
      }
      if (chain == &p.chains.back()) {
        break;
      }
      store_sums(sums, open);
      clear_sums(sums);
      open += Rows * Vectors * lanes;
    }
  } else {
    add_terms(p.k);
  }
  finish_tile(p, sums, place);
}

/// Not inlined, as it has no registers to spare for the loops around it.
template <bool HasChains>
HWY_NOINLINE __attribute__((nonnull)) void tile_looking_ahead(const Product<float>& p,
                                                              std::int64_t row, std::int64_t column,
                                                              Lookahead* lookahead) {
  tile<tile_rows, tile_vectors, HasChains>(p, row, column, lanes, lookahead);
}

/// The columns after the last whole panel.
template <int Rows, int Vectors, bool HasChains>
HWY_NOINLINE void edge(const Product<float>& p, std::int64_t row, std::int64_t column) {
  const std::int64_t last = p.n - column - (Vectors - 1) * lanes;
  if constexpr (Vectors > 1) {
    if (last <= 0) {
      edge<Rows, Vectors - 1, HasChains>(p, row, column);
      return;
    }
  }
  tile<Rows, Vectors, HasChains>(p, row, column, last);
}

template <int Rows, bool HasChains>
HWY_NOINLINE void strips(const Product<float>& p, std::int64_t row, std::int64_t end,
                         Lookahead* lookahead) {
  for (; row < end; row += Rows) {
    std::int64_t column = 0;
    if constexpr (Rows * tile_vectors <= 6) {  // So few sums would wait for each other.
      constexpr int wide = Rows == 1 ? 8 : 4;
      for (; column + wide * lanes <= p.n; column += wide * lanes) {
        tile<Rows, wide, HasChains>(p, row, column, lanes);
      }
    }
    if constexpr (Rows <= tile_rows) {
      for (; column + panel_width <= p.n; column += panel_width) {
        if (Rows == tile_rows && lookahead != nullptr) {
          tile_looking_ahead<HasChains>(p, row, column, lookahead);
        } else {
          tile<Rows, tile_vectors, HasChains>(p, row, column, lanes);
        }
      }
    }
    if (column < p.n) {
      edge<Rows, tile_vectors - (Rows > tile_rows ? 1 : 0), HasChains>(p, row, column);
    }
  }
}

template <bool HasChains>
constexpr std::array strips_by_height{
    strips<1, HasChains>, strips<2, HasChains>, strips<3, HasChains>, strips<4, HasChains>,
    strips<5, HasChains>, strips<6, HasChains>, strips<8, HasChains>};

void multiply_rows(const Product<float>& p, std::int64_t first, std::int64_t rows,
                   Lookahead* lookahead) {
  const auto& by_rows = p.chains.empty() ? strips_by_height<false> : strips_by_height<true>;
  for_strips(rows, p.n <= panel_width - lanes ? narrow_tile_rows : tile_rows,
             [&](std::int64_t height, std::int64_t row, std::int64_t end) {
               by_rows[std::min<std::int64_t>(height, 7) - 1](p, first + row, first + end,
                                                              lookahead);
             });
}

/// Whether tiles can read b where it lies, at no loss.
bool reads_in_place(const Product<float>& p) {
  return p.b.column_stride == 1 && p.n % lanes == 0 &&
         (p.m <= 2 * tile_rows || p.k * p.b.row_stride * 4 <= caches().first * 2 / 3);
}

void look_at_rows(Lookahead& lookahead, const Product<float>& p, std::int64_t row) {
  const std::int64_t rows = std::min(blocking::dense_rows, p.m - row);
  if (rows == 0) {
    return;
  }
  lookahead.add(p.a.from(row, 0), rows, p.k);
  if (p.accumulate) {
    lookahead.add({p.c.at(row, 0), p.c.row_stride}, rows, p.n);
  }
  lookahead.add(p.gate.from(row, 0), rows, p.n);
}

void multiply_band(const Product<float>& p, std::int64_t row, std::int64_t rows,
                   Lookahead& lookahead) {
  lookahead.spread(rows / tile_rows * (p.n / panel_width) * ceil_div(p.k, terms_per_fetch), 16);
  multiply_rows(p, row, rows, &lookahead);
}

bool is_one_block_of_b(std::int64_t n, std::int64_t k) {
  return k * round_up(n, blocking::widest_panel) <= blocking::block_floats();
}

/// Gives `p` a packed b, unless it has one.
void pack_b(Product<float>& p, float* scratch) {
  if (p.packed.data == nullptr && reads_in_place(p)) {
    p.packed = {p.b.data, p.b.row_stride, 1};
  } else if (p.packed.data == nullptr) {
    pack_panels(p.b, p.n, p.k, scratch);
    p.packed = {scratch, panel_columns(p.n), p.k};
  }
}

/// `next` is the block that follows, if any.
void multiply_block(Product<float> p, const Product<float>* next, float* scratch) {
  pack_b(p, scratch);
  if (next == nullptr && p.m * (p.k + p.n) * 4 <= caches().second / 2) {
    multiply_rows(p, 0, p.m, nullptr);
    return;
  }
  for (std::int64_t row = 0; row < p.m;) {
    const std::int64_t rows =
        p.m - row < blocking::dense_rows + tile_rows ? p.m - row : blocking::dense_rows;
    Lookahead lookahead;
    look_at_rows(lookahead, p, row + rows);
    if (next != nullptr && row <= std::max<std::int64_t>(p.m - 2 * blocking::dense_rows, 0) &&
        row + rows > p.m - 2 * blocking::dense_rows && next->packed.data == nullptr) {
      lookahead.add(next->b, next->k, next->n);
    } else if (next != nullptr && row + rows == p.m) {
      look_at_rows(lookahead, *next, 0);
    }
    multiply_band(p, row, rows, lookahead);
    row += rows;
  }
}

void multiply_blocks(const Product<float>& p, float* scratch) {
  // A large b that is read where it lies is read along its rows, a few at a time.
  const bool is_shallow = p.packed.data == nullptr && p.m <= 2 * tile_rows && reads_in_place(p) &&
                          !(p.sums_rows && p.accumulate) && p.chains.empty() &&
                          p.n * p.k > blocking::block_floats();
  const std::int64_t depth =
      is_shallow ? std::min<std::int64_t>(p.k, 32)
                 : blocking::even_block(p.k, blocking::dense_depth, blocking::line_floats);
  if (depth == p.k && is_one_block_of_b(p.n, p.k)) {
    multiply_block(p, nullptr, scratch);
    return;
  }
  const std::int64_t width =
      blocking::even_block(p.n, blocking::block_columns(depth), blocking::widest_panel);
  const auto block_at = [&](std::int64_t term, std::int64_t column) {
    Product<float> block = p.part(0, p.m, column, std::min(width, p.n - column))
                               .pass(term, std::min(depth, p.k - term));
    block.sums_rows = p.sums_rows && term == 0;  // A later pass goes on with the chain.
    return block;
  };
  for (std::int64_t column = 0; column < p.n; column += width) {
    for (std::int64_t term = 0; term < p.k; term += depth) {
      const bool is_last = term + depth >= p.k;
      if (is_shallow || (is_last && column + width >= p.n)) {
        multiply_block(block_at(term, column), nullptr, scratch);
      } else {
        const Product<float> next =
            is_last ? block_at(0, column + width) : block_at(term + depth, column);
        multiply_block(block_at(term, column), &next, scratch);
      }
    }
  }
}

/// For a few rows against a b whose terms are adjacent, where packing b would cost more than
/// using it. Squares of b are transposed in registers.
template <int Rows, int Vectors>
HWY_INLINE void transposing_tile(const Product<float>& p, std::int64_t column, std::int64_t last) {
  const Place<RowsFrom> place{{0}, column, last};
  Vector sums[Rows][Vectors];
  start_tile(p, sums, place);
  const Matrix<const float> a = p.a;
  const Matrix<const float> b = p.b.from(0, column);
  const auto add_squares = [&](std::int64_t first, std::int64_t terms, std::int64_t columns)
      HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 2
    for (int v = 0; v < Vectors; ++v) {
      Vector square[lanes];
      load_square(b.at(first, v * lanes), b.column_stride, terms, columns, square);
      const float* from_a = a.at(0, first);
#pragma GCC unroll 16
      for (int term = 0; term < lanes; ++term, from_a = opaque(from_a + a.column_stride)) {
#pragma GCC unroll 4
        for (int r = 0; r < Rows; ++r) {
          if (term < terms) {
            sums[r][v] = hn::MulAdd(splat(from_a[r * a.row_stride]), square[term], sums[r][v]);
          }
        }
      }
    }
  };
  std::int64_t term = 0;
  for (; last == lanes && term + lanes <= p.k; term += lanes) {
    add_squares(term, lanes, lanes);
  }
  for (; term < p.k; term += lanes) {
    add_squares(term, std::min(lanes, p.k - term), last);
  }
  finish_tile(p, sums, place);
}

template <int Rows>
HWY_NOINLINE void multiply_few_rows(const Product<float>& p) {
  std::int64_t column = 0;
  for (; Rows == 1 && column + 2 * lanes <= p.n; column += 2 * lanes) {
    transposing_tile<1, 2>(p, column, lanes);
  }
  for (; column < p.n; column += lanes) {
    transposing_tile<Rows, 1>(p, column, std::min(lanes, p.n - column));
  }
}

/// A transposed a uses a few floats of many cache lines. If those are too far apart to stay in
/// the cache, a copy repays, and the sooner the wider c is.
bool should_pack_a(const Product<float>& p) {
  const std::int64_t span = std::min(p.k, blocking::dense_depth) * p.a.column_stride * 4;
  return p.a.row_stride == 1 && p.m > blocking::dense_rows &&
         p.n > blocking::columns_without_packing &&
         span > (p.n >= 2 * blocking::widest_panel ? 2 * caches().first : caches().second / 2);
}

void multiply_packing_a(const Product<float>& p, float* scratch) {
  const std::int64_t depth = blocking::even_block(p.k, blocking::dense_depth);
  // If b is one block, it stays packed, and a band of a stays in the cache beside it.
  const bool is_one_block = is_one_block_of_b(p.n, depth);
  const std::int64_t rows = is_one_block
                                ? blocking::dense_rows
                                : blocking::even_block(p.m, blocking::packed_rows, tile_rows);
  const Matrix<float> copy{scratch, blocking::packed_row_stride};
  scratch += rows * copy.row_stride;
  for (std::int64_t term = 0; term < p.k; term += depth) {
    Product<float> pass = p.pass(term, std::min(depth, p.k - term));
    if (is_one_block) {
      pack_b(pass, scratch);
    }
    for (std::int64_t row = 0; row < p.m; row += rows) {
      Product<float> part = pass.part(row, std::min(rows, p.m - row), 0, p.n);
      copy_matrix(part.a, copy, part.m, part.k);
      part.a = {copy.data, copy.row_stride};
      if (is_one_block) {
        Lookahead lookahead;
        look_at_rows(lookahead, pass, row + part.m);
        multiply_band(part, 0, part.m, lookahead);
      } else {
        multiply_blocks(part, scratch);
      }
    }
  }
}

constexpr std::int64_t few_rows = 4;

void multiply_along_columns(const Product<float>& p, float* scratch) {
  if (p.m <= few_rows && p.b.row_stride == 1 && p.b.column_stride != 1 &&
      p.packed.data == nullptr && p.chains.empty()) {
    static constexpr std::array by_rows{multiply_few_rows<1>, multiply_few_rows<2>,
                                        multiply_few_rows<3>, multiply_few_rows<4>};
    by_rows[p.m - 1](p);
  } else if (should_pack_a(p)) {
    multiply_packing_a(p, scratch);
  } else {
    multiply_blocks(p, scratch);
  }
}

/// For a c too narrow to fill a vector: computes its transpose, so that vectors go along its rows.
void multiply_along_rows(const Product<float>& p, float* scratch) {
  constexpr std::int64_t band = blocking::widest_panel;
  alignas(cache_line) std::array<float, few_rows * band> sums;  // NOLINT(*-member-init)
  const bool starts_from_c = p.accumulate && !p.sums_rows;
  const bool ends_with_c = p.accumulate && p.sums_rows;
  for (std::int64_t first = 0; first < p.m; first += band) {
    const Product<float> part = p.part(first, std::min(band, p.m - first), 0, p.n);
    for (std::int64_t column = 0; column < p.n; ++column) {
      const float bias = p.bias.data != nullptr ? p.bias.data[column] : 0;
      for (std::int64_t row = 0; row < part.m; ++row) {
        sums[column * band + row] = starts_from_c ? bias + *part.c.at(row, column) : bias;
      }
    }
    multiply_along_columns({.m = p.n,
                            .n = part.m,
                            .k = p.k,
                            .a = p.b.transposed(),
                            .b = part.a.transposed(),
                            .c = {sums.data(), band},
                            .accumulate = true,
                            .chains = p.chains},
                           scratch);
    for (std::int64_t column = 0; column < p.n; ++column) {
      for (std::int64_t row = 0; row < part.m; ++row) {
        float& c = *part.c.at(row, column);
        const float sum = sums[column * band + row];
        c = part.activated(ends_with_c ? sum + c + 0.0F : sum, row, column);
      }
    }
  }
}

}  // namespace

void multiply_dense(const Product<float>& p, float* scratch) {
  if (p.n <= std::min(few_rows, lanes / 2) && p.m > p.n && p.k >= 12 * p.n &&
      (p.a.row_stride == 1 || p.a.column_stride == 1)) {
    multiply_along_rows(p, scratch);
  } else {
    multiply_along_columns(p, scratch);
  }
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorlite::detail::cpu::simd {

std::int64_t dense_scratch(std::int64_t m, std::int64_t n, std::int64_t k) {
  const bool may_pack_a = m > blocking::dense_rows && n > blocking::columns_without_packing;
  const std::int64_t depth = std::min(k, blocking::dense_depth);
  return (may_pack_a ? std::min(m, blocking::packed_rows) * blocking::packed_row_stride : 0) +
         std::min(depth * round_up(n, blocking::widest_panel), blocking::block_floats());
}

void multiply_dense(const Product<float>& product, float* scratch) {
  TENSORLITE_FOR_ISA(multiply_dense)(product, scratch);
}

std::int64_t panel_columns(std::int64_t n) { return TENSORLITE_FOR_ISA(panel_columns)(n); }

void pack_panels(Matrix<const float> b, std::int64_t n, std::int64_t k, float* packed) {
  TENSORLITE_FOR_ISA(pack_panels)(b, n, k, packed);
}

void copy_matrix(Matrix<const float> from, Matrix<float> to, std::int64_t rows,
                 std::int64_t columns) {
  TENSORLITE_FOR_ISA(copy_matrix)(from, to, rows, columns);
}

}  // namespace tensorlite::detail::cpu::simd
#endif
