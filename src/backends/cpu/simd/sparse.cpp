// The float32 product that skips the zeros of a.
//
// One row of c stays in registers. For each set bit of that row's mask, a row of a panel of b is
// multiplied in straight from the first-level cache. That is one load per multiplication, which
// current cores sustain at nearly their dense rate, for only the terms that are not zero.

#include "backends/cpu/simd/blocking.h"
#include "backends/cpu/simd/lookahead.h"
#include "backends/cpu/simd/masked.h"
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/sparse.cpp"
#include <hwy/foreach_target.h>
// These come after the line above, which includes this file again for each instruction set.
#include "backends/cpu/simd/pack-inl.h"
#include "backends/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {
namespace {

using blocking::line_floats;

/// A slab's terms: at least this many, and at most one for each bit of a mask.
constexpr std::int64_t least_depth = 32;
constexpr std::int64_t most_depth = 64;
constexpr std::int64_t most_terms = 2048;  // Of a that are packed at a time.
constexpr std::int64_t most_slabs = most_terms / least_depth;
constexpr std::int64_t most_rows = 512;
constexpr std::int64_t most_levels = 6;  // The sums that are open among `most_sparse_chains`.

/// How b is cut into panels, each of which fills most of the first-level cache.
struct Panels {
  std::int64_t panels;
  std::int64_t depth;
};

Panels cut_of(std::int64_t n) {
  // Eight sums keep the multipliers busy. More are better, unless they make a slab shallow.
  constexpr std::int64_t best_vectors = HWY_TARGET == HWY_AVX3 ? 8 : row_vectors;
  const std::int64_t vectors = ceil_div(n, lanes);
  const std::int64_t panels = std::max(ceil_div(vectors, row_vectors), vectors / best_vectors);
  const std::int64_t depth = caches().first * 3 / 4 / (ceil_div(vectors, panels) * lanes * 4);
  return {panels, std::clamp(depth / 8 * 8, least_depth, most_depth)};
}

/// Some terms of one chain.
struct Slab {
  std::int64_t first;
  std::int64_t terms;
  std::int64_t values;  // Where a's are packed: those that are not zero, row after row.
  int level;            // The sums that are open before its chain's.
  int merges;
  bool starts_chain;
};

/// Lists the slabs of `p` in `room`.
std::span<const Slab> slabs_of(const Product<float>& p, std::int64_t depth, Slab* room) {
  const Chain whole{static_cast<std::int16_t>(p.k), 0};
  Slab* next = room;
  std::int64_t first = 0;
  std::int64_t values = 0;
  int level = 0;
  for (const Chain chain : p.chains.empty() ? std::span(&whole, 1) : p.chains) {
    const std::int64_t most = p.chains.empty() ? depth : blocking::even_block(chain.terms, depth);
    for (std::int64_t left = chain.terms; left > 0; left -= most) {
      const std::int64_t terms = std::min(left, most);
      *next++ = {
          first, terms, values, level, left == terms ? chain.merges : 0, left == chain.terms};
      first += terms;
      values += round_up(p.m * terms, line_floats) + line_floats;  // The last vector reaches past.
    }
    level += 1 - chain.merges;
  }
  return {room, next};
}

struct Operands {
  const float* values;
  const std::uint64_t* masks;
  const float* panel;  // Of b.
  float* sums;         // Carried from one slab to the next: [level][row][column].
};

template <int Vectors>
HWY_NOINLINE void multiply_slab(const Product<float>& p, const Slab slab, const Operands in,
                                Lookahead& lookahead) {
  constexpr std::int64_t width = Vectors * lanes;
  const std::int64_t last = p.n - (Vectors - 1) * lanes;
  const bool is_last = slab.first + slab.terms == p.k;
  const bool reads_c = is_last || (slab.first == 0 && p.accumulate);
  const float* values = in.values;
  const std::int64_t level_size = p.m * width;
  float* carried = in.sums + slab.level * level_size;
  for (std::int64_t row = 0, rows = p.m; row < rows; ++row, carried += width) {
    lookahead.fetch();
    for (std::int64_t ahead = 0; ahead < 3; ++ahead) {
      __builtin_prefetch(values + (8 + ahead) * line_floats);
    }
    for (std::int64_t ahead = 0; reads_c && ahead < width; ahead += line_floats) {
      __builtin_prefetch(p.c.data + (row + 3) * p.c.row_stride + ahead, 1);
      if (p.gate.data != nullptr) {
        __builtin_prefetch(p.gate.data + (row + 3) * p.gate.row_stride + ahead);
      }
    }

    const Place<RowsFrom> place{{row}, 0, last};
    Vector sums[1][Vectors];
    if (slab.first == 0) {
      start_tile(p, sums, place);
    } else if (slab.starts_chain) {
      clear_sums(sums);
    } else {
      load_sums(sums, carried);
    }
    for (std::uint64_t mask = in.masks[row]; mask != 0; mask &= mask - 1) {
      const Vector from_a = splat(*values++);
      const float* const b =
          opaque(in.panel + static_cast<std::uint64_t>(__builtin_ctzll(mask)) * width);
#pragma GCC unroll 12
      for (int v = 0; v < Vectors; ++v) {
        sums[0][v] = hn::MulAdd(from_a, hn::Load(floats, b + v * lanes), sums[0][v]);
      }
    }
    float* open = carried;
    for (int left = slab.merges; left > 0; --left) {
      open -= level_size;
      add_sums(sums, open);
    }
    if (is_last) {
      finish_tile(p, sums, place);
    } else {
      store_sums(sums, open);
    }
  }
}

template <std::size_t... Index>
constexpr auto slab_kernels(std::index_sequence<Index...> /*indices*/) {
  return std::array{multiply_slab<Index + 1>...};
}

/// Moves the lanes in `bits` to the front. Highway's own op copies its table at every call, unless
/// the instruction set has the op.
HWY_INLINE Vector compressed(Vector values, [[maybe_unused]] std::uint64_t bits) {
#if HWY_TARGET == HWY_AVX2
  static constexpr auto orders = [] {
    std::array<std::array<std::uint8_t, lanes>, 1 << lanes> all{};
    for (unsigned kept = 0; kept < all.size(); ++kept) {
      for (unsigned left = kept, to = 0; left != 0; left &= left - 1, ++to) {
        all[kept][to] = std::countr_zero(left);
      }
    }
    return all;
  }();
  const auto order =
      hn::PromoteTo(hn::RebindToSigned<Floats>(),
                    hn::LoadU(hn::Rebind<std::uint8_t, Floats>(), orders[bits].data()));
  return hn::TableLookupLanes(values, hn::IndicesFromVec(floats, order));
#else
  return hn::Compress(values, hn::Not(hn::Eq(values, zero())));
#endif
}

/// Packs what is not zero in a, slab by slab, and notes which terms of each row that is.
void pack_slabs(const Product<float>& p, std::span<const Slab> list, float* packed,
                std::uint64_t* masks) {
  constexpr std::int64_t band = 16;
  const std::int64_t slabs = std::ssize(list);
  std::array<std::int64_t, most_slabs> filled{};
  alignas(cache_line) std::array<float, band * most_depth> copy;  // NOLINT(*-member-init)
  const auto pack = [&](std::int64_t first, std::int64_t slab) HWY_ATTR {
    const std::int64_t rows = std::min(band, p.m - first);
    const std::int64_t terms = list[slab].terms;
    Matrix<const float> from = p.a.from(first, list[slab].first);
    if (from.column_stride != 1) {
      copy_rows<true>(from, {copy.data(), most_depth}, rows, terms);
      from = {copy.data(), most_depth};
    }
    float* const begin = packed + list[slab].values;
    float* to = begin + filled[slab];
    for (std::int64_t row = 0; row < rows; ++row) {
      std::uint64_t mask = 0;
      for_vectors(terms, [&](std::int64_t at, std::int64_t count) HWY_ATTR {
        const Vector values = load(from.data + row * from.row_stride + at, count);
        const std::uint64_t bits = nonzero_bits(values);
        store(compressed(values, bits), to);
        to += std::popcount(bits);
        mask |= bits << at;
      });
      masks[slab * p.m + first + row] = mask;
    }
    filled[slab] = to - begin;
  };
  const std::int64_t bands = ceil_div(p.m, band);
  for (std::int64_t index = 0; index < bands * slabs; ++index) {  // Along adjacent elements.
    if (p.a.column_stride == 1) {
      pack(index / slabs * band, index % slabs);
    } else {
      pack(index % bands * band, index / bands);
    }
  }
}

/// Copies some of b into a panel `width` wide, from its packed form if there is one.
void fill_panel(const Product<float>& p, std::int64_t term, std::int64_t terms, std::int64_t column,
                std::int64_t width, float* panel) {
  if (p.packed.data == nullptr) {
    copy_rows<true>(p.b.from(term, column), {panel, width}, terms, std::min(width, p.n - column));
    return;
  }
  for (std::int64_t at = 0; at < width; at += lanes) {
    const std::int64_t within = (column + at) % panel_width;
    const float* const from = p.packed.at(term, column + at - within) + within;
    for (std::int64_t row = 0; row < terms; ++row) {
      store(load(from + row * p.packed.row_stride), panel + row * width + at);
    }
  }
}

void multiply_pass(const Product<float>& p, float* scratch) {
  static constexpr auto kernels = slab_kernels(std::make_index_sequence<row_vectors>());
  const Panels cut = cut_of(p.n);
  std::array<Slab, most_slabs> room;  // NOLINT(*-member-init)
  const std::span<const Slab> list = slabs_of(p, cut.depth, room.data());
  const std::int64_t slabs = std::ssize(list);
  float* const panel = scratch;
  float* const packed = panel + most_depth * row_vectors * lanes;
  auto* const masks = reinterpret_cast<std::uint64_t*>(
      packed + list.back().values + round_up(p.m * list.back().terms, line_floats) + line_floats);
  float* const sums = reinterpret_cast<float*>(masks + round_up(slabs * p.m, line_floats));
  pack_slabs(p, list, packed, masks);

  for (std::int64_t column = 0, left = cut.panels; left > 0; --left) {
    const std::int64_t vectors = ceil_div(ceil_div(p.n - column, lanes), left);
    const std::int64_t width = vectors * lanes;
    Product<float> part = p.part(0, p.m, column, std::min(width, p.n - column));
    part.packed = {};
    for (std::int64_t slab = 0; slab < slabs; ++slab) {
      const std::int64_t term = list[slab].first;
      const std::int64_t terms = list[slab].terms;
      fill_panel(p, term, terms, column, width, panel);
      if (!simd::are_finite(panel, terms * width)) {  // Zero times infinity is NaN. c is untouched.
        simd::multiply_dense(part, sums);
        break;
      }
      const bool is_last = slab + 1 == slabs;
      const std::int64_t next_term = is_last ? 0 : term + terms;
      const std::int64_t next_column = is_last ? column + width : column;
      Lookahead lookahead;
      if (next_column < p.n && p.packed.data == nullptr) {
        lookahead.add(p.b.from(next_term, next_column), list[is_last ? 0 : slab + 1].terms,
                      std::min(width, p.n - next_column));
        lookahead.spread(p.m, 8);
      }
      kernels[vectors - 1](part, list[slab],
                           {packed + list[slab].values, masks + slab * p.m, panel, sums},
                           lookahead);
    }
    column += width;
  }
}

double break_even(std::int64_t m, std::int64_t n, std::int64_t k, Panels cut) {
  const std::int64_t vectors = ceil_div(n, lanes);
  if (m < 16 || k < 16 || vectors < 4) {
    return 0;
  }
  // In issue slots per element of a; the dense product takes one for each vector. A term takes a
  // load more than its vectors, and no less than a multiplication's latency. Each slab of each
  // row carries its sums, and ends in a mispredicted branch.
  const auto count = static_cast<double>(vectors);
  const auto panels = static_cast<double>(cut.panels);
  const double per_term = std::max(count + 1.5 * panels, 9 * panels);
  const double per_slab = (2 * count + 50 * panels) * static_cast<double>(ceil_div(k, cut.depth));
  const double packing = 1.5 + 4 * count / static_cast<double>(m);
  const double share =
      std::max(count - packing - per_slab / static_cast<double>(k), 0.0) / per_term;
  // For a small product, a long shot is not worth the look at its values.
  return share < 0.5 && m * n * k < (1 << 19) ? 0 : share;
}

}  // namespace

std::int64_t sparse_scratch(std::int64_t m, std::int64_t n, std::int64_t k) {
  const std::int64_t rows = std::min(m, most_rows);
  // Each slab has two floats a row for its masks, and up to two lines of slack.
  const std::int64_t beside =
      std::min(k, most_slabs) * (2 * rows + 2 * line_floats) + 2 * line_floats;
  return most_depth * row_vectors * lanes + rows * std::min(k, most_terms) + beside +
         std::max(most_levels * rows * row_vectors * lanes,
                  simd::dense_scratch(rows, std::min(n, row_vectors * lanes), k));
}

void multiply_sparse(const Product<float>& p, float* scratch) {
  const std::int64_t rows =
      blocking::even_block(p.m, p.chains.size() > 2 ? most_rows / 2 : most_rows);
  const std::int64_t terms = blocking::even_block(p.k, most_terms, most_depth);
  for (std::int64_t row = 0; row < p.m; row += rows) {
    const Product<float> part = p.part(row, std::min(rows, p.m - row), 0, p.n);
    for (std::int64_t term = 0; term < p.k; term += terms) {
      multiply_pass(part.pass(term, std::min(terms, p.k - term)), scratch);
    }
  }
}

double sparse_break_even(std::int64_t m, std::int64_t n, std::int64_t k, std::int64_t chain) {
  if (n == 0 || k == 0) {
    return 0;
  }
  const Panels cut = cut_of(n);
  return break_even(m, n, k, {cut.panels, blocking::even_block(chain, cut.depth)});
}

double masked_break_even(std::int64_t m, std::int64_t n, std::int64_t k) {
  return break_even(m, n, k, {ceil_div(n, simd::masked_columns()), MaskedProduct::most_terms});
}

double density(const Product<float>& p) {
  // Runs of adjacent elements, spread over both directions.
  const bool by_rows = p.a.column_stride == 1;
  const Matrix<const float> a = by_rows ? p.a : p.a.transposed();
  const std::int64_t rows = by_rows ? p.m : p.k;
  const std::int64_t columns = by_rows ? p.k : p.m;
  if (a.column_stride != 1) {
    return 1;
  }
  constexpr std::int64_t runs = 16;
  const std::int64_t length = std::min<std::int64_t>(columns, 32);
  std::int64_t nonzero = 0;
  for (std::int64_t run = 0; run < runs; ++run) {
    const float* const first = a.at((run * rows / runs + run * 37) % rows,
                                    (run * 7 % runs) * (columns - length) / (runs - 1));
    for_vectors(length, [&](std::int64_t index, std::int64_t count) HWY_ATTR {
      nonzero += std::popcount(nonzero_bits(load(first + index, count)));
    });
  }
  return static_cast<double>(nonzero) / static_cast<double>(runs * length);
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorlite::detail::cpu::simd {

std::int64_t sparse_scratch(std::int64_t m, std::int64_t n, std::int64_t k) {
  return TENSORLITE_FOR_ISA(sparse_scratch)(m, n, k);
}

void multiply_sparse(const Product<float>& product, float* scratch) {
  TENSORLITE_FOR_ISA(multiply_sparse)(product, scratch);
}

double sparse_break_even(std::int64_t m, std::int64_t n, std::int64_t k, std::int64_t chain) {
  return TENSORLITE_FOR_ISA(sparse_break_even)(m, n, k, chain);
}

double masked_break_even(std::int64_t m, std::int64_t n, std::int64_t k) {
  return TENSORLITE_FOR_ISA(masked_break_even)(m, n, k);
}

double density(const Product<float>& product) { return TENSORLITE_FOR_ISA(density)(product); }

}  // namespace tensorlite::detail::cpu::simd
#endif
