// The sums of a product that stay in registers. Included once for each instruction set.
#if defined(TENSORLITE_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORLITE_TILE_INL_H
#undef TENSORLITE_TILE_INL_H
#else
#define TENSORLITE_TILE_INL_H
#endif

#include "backends/cpu/simd/product.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {

inline constexpr int tile_rows = 6;
inline constexpr int tile_vectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;  // 24 of 32 registers, or 12.
inline constexpr std::int64_t panel_width = tile_vectors * lanes;
/// The rows of a tile when c is at least a vector narrower than a panel.
inline constexpr int narrow_tile_rows = 8;
/// The most vectors of a tile of one row, as is used to skip zeros.
inline constexpr int row_vectors = 12;

/// A bit for each lane that is not zero.
HWY_INLINE std::uint64_t nonzero_bits(Vector values) {
  std::uint64_t bits = 0;
  hn::StoreMaskBits(floats, hn::Not(hn::Eq(values, zero())),
                    reinterpret_cast<std::uint8_t*>(&bits));
  return bits;
}

/// Where in c a tile lies. Its last vector has `last` columns.
template <class RowOffset>
struct Place {
  RowOffset row_offset;  // Of a matrix like c, from its row stride and a row of the tile.
  std::int64_t column;
  std::int64_t last;
};

/// The `row_offset` of rows that follow each other.
struct RowsFrom {
  std::int64_t first;

  HWY_INLINE std::int64_t operator()(std::int64_t stride, int row) const {
    return first * stride + row * stride;
  }
};

// Unrolled and inlined throughout, or the sums would leave their registers.
#define TENSORLITE_FOR_TILE(matrix, statement)                           \
  {                                                                      \
    const std::int64_t row_stride = (matrix).row_stride;                 \
    auto* const first = (matrix).data + place.column;                    \
    _Pragma("GCC unroll 8") for (int r = 0; r < Rows; ++r) {             \
      auto* const row = first + place.row_offset(row_stride, r);         \
      _Pragma("GCC unroll 12") for (int v = 0; v < Vectors; ++v) {       \
        auto* const at = row + v * lanes;                                \
        const std::int64_t count = v + 1 < Vectors ? lanes : place.last; \
        Vector& sum = sums[r][v];                                        \
        statement;                                                       \
      }                                                                  \
    }                                                                    \
  }

template <int Rows, int Vectors, class Place>
HWY_INLINE void start_tile(const Product<float>& p, Vector (&sums)[Rows][Vectors],
                           const Place place) {
#pragma GCC unroll 12
  for (int v = 0; v < Vectors; ++v) {
    const Vector bias = p.bias.data != nullptr ? load(p.bias.data + place.column + v * lanes,
                                                      v + 1 < Vectors ? lanes : place.last)
                                               : zero();
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      sums[r][v] = bias;
    }
  }
  if (p.accumulate && !p.sums_rows) {
    TENSORLITE_FOR_TILE(p.c, sum = hn::Add(sum, load(at, count)))
  }
}

/// One term: `a[rows[r]]` times the vectors from `b` on.
template <int Rows, int Vectors>
HWY_INLINE void add_term(Vector (&sums)[Rows][Vectors], const float* a,
                         const std::int64_t (&rows)[Rows], const float* b,
                         std::int64_t panel_stride = 0) {
  Vector from_b[Vectors];
#pragma GCC unroll 8
  for (int v = 0; v < Vectors; ++v) {
    from_b[v] = load(b + v / tile_vectors * panel_stride + v % tile_vectors * lanes);
  }
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
    const Vector from_a = splat(a[rows[r]]);
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = hn::MulAdd(from_a, from_b[v], sums[r][v]);
    }
  }
}

/// Adding zero makes a negative zero positive, which is all that a skipped term could change.
template <int Rows, int Vectors, class Place>
HWY_INLINE void finish_tile(const Product<float>& p, Vector (&sums)[Rows][Vectors],
                            const Place place) {
  if (p.accumulate && p.sums_rows) {
    TENSORLITE_FOR_TILE(p.c, sum = hn::Add(sum, load(at, count)))
  }
  if (p.relu) {
    TENSORLITE_FOR_TILE(p.c, store(relu(hn::Add(sum, zero())), at, count))
    return;
  }
  if (p.gate.data != nullptr) {
    TENSORLITE_FOR_TILE(p.gate, sum = gate(sum, load(at, count)))
  }
  TENSORLITE_FOR_TILE(p.c, store(hn::Add(sum, zero()), at, count))
}

#undef TENSORLITE_FOR_TILE

// These are for sums that are put aside in `memory`, end to end.
#define TENSORLITE_FOR_SUMS(statement)                           \
  _Pragma("GCC unroll 8") for (int r = 0; r < Rows; ++r) {       \
    _Pragma("GCC unroll 12") for (int v = 0; v < Vectors; ++v) { \
      [[maybe_unused]] const int at = (r * Vectors + v) * lanes; \
      statement;                                                 \
    }                                                            \
  }

template <int Rows, int Vectors>
HWY_INLINE void store_sums(const Vector (&sums)[Rows][Vectors], float* memory) {
  TENSORLITE_FOR_SUMS(store(sums[r][v], memory + at))
}

template <int Rows, int Vectors>
HWY_INLINE void load_sums(Vector (&sums)[Rows][Vectors], const float* memory) {
  TENSORLITE_FOR_SUMS(sums[r][v] = load(memory + at))
}

template <int Rows, int Vectors>
HWY_INLINE void add_sums(Vector (&sums)[Rows][Vectors], const float* memory) {
  TENSORLITE_FOR_SUMS(sums[r][v] = hn::Add(sums[r][v], load(memory + at)))
}

template <int Rows, int Vectors>
HWY_INLINE void clear_sums(Vector (&sums)[Rows][Vectors]) {
  TENSORLITE_FOR_SUMS(sums[r][v] = zero())
}

#undef TENSORLITE_FOR_SUMS

/// Cuts `rows` into strips, and calls `multiply(height, first row, end)` for the strips of each
/// height: first `tallest`, then at most `tile_rows`.
template <class Multiply>
HWY_INLINE void for_strips(std::int64_t rows, std::int64_t tallest, Multiply multiply) {
  std::int64_t tail = tallest == tile_rows ? rows % tile_rows : rows % narrow_tile_rows;
  if (tail > 0 && tail < 4 && rows > tallest) {  // So few would leave the multipliers waiting.
    tail += tallest;
  }
  const std::int64_t last = tail > tile_rows ? tail / 2 : tail;
  if (rows > tail) {
    multiply(tallest, 0, rows - tail);
  }
  if (tail > last) {
    multiply(tail - last, rows - tail, rows - last);
  }
  if (last > 0) {
    multiply(last, rows - last, rows);
  }
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
