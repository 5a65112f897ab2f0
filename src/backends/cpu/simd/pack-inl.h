// Copies of matrices into the order in which a kernel reads them. Included per instruction set.
#if defined(TENSORLITE_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORLITE_PACK_INL_H
#undef TENSORLITE_PACK_INL_H
#else
#define TENSORLITE_PACK_INL_H
#endif

#include "backends/cpu/simd/product.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
inline constexpr std::int64_t square_side = 8;
#elif HWY_TARGET == HWY_SCALAR
inline constexpr std::int64_t square_side = 1;
#else
inline constexpr std::int64_t square_side = 4;
#endif

#if HWY_TARGET != HWY_SCALAR
/// Transposes four rows within each 128 bits, and stores them.
template <class Tag, class V>
HWY_INLINE void store_transposed(Tag tag, V a, V b, V c, V d, float* to, std::int64_t stride) {
  const V ac_low = hn::InterleaveLower(tag, a, c);
  const V ac_high = hn::InterleaveUpper(tag, a, c);
  const V bd_low = hn::InterleaveLower(tag, b, d);
  const V bd_high = hn::InterleaveUpper(tag, b, d);
  hn::StoreU(hn::InterleaveLower(tag, ac_low, bd_low), tag, to);
  hn::StoreU(hn::InterleaveUpper(tag, ac_low, bd_low), tag, to + stride);
  hn::StoreU(hn::InterleaveLower(tag, ac_high, bd_high), tag, to + 2 * stride);
  hn::StoreU(hn::InterleaveUpper(tag, ac_high, bd_high), tag, to + 3 * stride);
}
#endif

HWY_INLINE void transpose_square(const float* from, [[maybe_unused]] std::int64_t from_stride,
                                 float* to, [[maybe_unused]] std::int64_t to_stride) {
#if HWY_TARGET == HWY_SCALAR
  *to = *from;
#else
  constexpr hn::FixedTag<float, square_side> tag;
  const auto row = [&](std::int64_t index, std::int64_t column) HWY_ATTR {
    const float* const first = from + index * from_stride + column;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    constexpr hn::FixedTag<float, 4> half;
    return hn::Combine(tag, hn::LoadU(half, first + 4 * from_stride), hn::LoadU(half, first));
#else
    return hn::LoadU(tag, first);
#endif
  };
#pragma GCC unroll 2
  for (std::int64_t column = 0; column < square_side; column += 4) {
    store_transposed(tag, row(0, column), row(1, column), row(2, column), row(3, column),
                     to + column * to_stride, to_stride);
  }
#endif
}

HWY_INLINE void copy_elements(Matrix<const float> from, Matrix<float> to, std::int64_t rows,
                              std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      to.data[row * to.row_stride + column] = *from.at(row, column);
    }
  }
}

inline void copy_matrix(Matrix<const float> from, Matrix<float> to, std::int64_t rows,
                        std::int64_t columns) {
  if (from.column_stride == 1) {
    for (std::int64_t row = 0; row < rows; ++row) {
      const float* const source = from.data + row * from.row_stride;
      float* const target = to.data + row * to.row_stride;
      for_vectors(columns, [&](std::int64_t index, std::int64_t count) HWY_ATTR {
        store(load(source + index, count), target + index, count);
      });
    }
  } else if (from.row_stride == 1 && rows >= square_side && columns >= square_side) {
    // The last square of each direction overlaps the one before it.
    for (std::int64_t next_column = 0; next_column < columns; next_column += square_side) {
      const std::int64_t column = std::min(next_column, columns - square_side);
      for (std::int64_t next_row = 0; next_row < rows; next_row += square_side) {
        const std::int64_t row = std::min(next_row, rows - square_side);
        transpose_square(from.data + row + column * from.column_stride, from.column_stride,
                         to.data + row * to.row_stride + column, to.row_stride);
      }
    }
  } else {
    copy_elements(from, to, rows, columns);
  }
}

/// Copies `columns` of `from` into a panel `width` wide, a whole number of vectors, with zeros up
/// to the end of the last vector used.
HWY_INLINE void pack_panel(Matrix<const float> from, float* panel, std::int64_t width,
                           std::int64_t rows, std::int64_t columns) {
  if (from.column_stride == 1) {
    for (std::int64_t row = 0; row < rows; ++row) {
      const float* const source = from.data + row * from.row_stride;
      for_vectors(columns, [&](std::int64_t index, std::int64_t count) HWY_ATTR {
        store(load(source + index, count), panel + row * width + index);
      });
    }
    return;
  }
  for (std::int64_t row = 0; columns % lanes != 0 && row < rows; ++row) {
    store(zero(), panel + row * width + columns / lanes * lanes);
  }
  copy_matrix(from, {panel, width}, rows, columns);
}

/// Finishes a tile of sums, which already hold the bias, as a product's c from `row` and `column`
/// on. The last vector of each row has `last` columns.
template <int Rows, int Vectors>
HWY_INLINE void store_product(const Product<float>& p, Vector (&sums)[Rows][Vectors],
                              std::int64_t row, std::int64_t column, std::int64_t last) {
  // Unrolled and inlined throughout, or the sums would leave their registers.
#define TENSORLITE_FOR_TILE(matrix, statement)                                      \
  {                                                                                 \
    const std::int64_t stride = (matrix).row_stride;                                \
    auto* const first = (matrix).data + row * stride + column;                      \
    _Pragma("GCC unroll 6") for (int r = 0; r < Rows; ++r) {                        \
      _Pragma("GCC unroll 12") for (int v = 0; v < Vectors; ++v) {                  \
        [[maybe_unused]] auto* const at = first + r * stride + v * lanes;           \
        [[maybe_unused]] const std::int64_t count = v + 1 < Vectors ? lanes : last; \
        Vector& sum = sums[r][v];                                                   \
        statement;                                                                  \
      }                                                                             \
    }                                                                               \
  }
  if (p.accumulate) {
    TENSORLITE_FOR_TILE(p.c, sum = hn::Add(sum, load(at, count)))
  }
  if (p.relu) {
    TENSORLITE_FOR_TILE(p.c, store(relu(sum), at, count))
    return;
  }
  if (p.gate.data != nullptr) {
    TENSORLITE_FOR_TILE(p.gate, sum = gate(sum, load(at, count)))
  }
  TENSORLITE_FOR_TILE(p.c, store(sum, at, count))
#undef TENSORLITE_FOR_TILE
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
