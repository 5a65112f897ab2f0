// Copies of matrices into the order in which a kernel reads them. Included per instruction set.
#if defined(TENSORLITE_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORLITE_PACK_INL_H
#undef TENSORLITE_PACK_INL_H
#else
#define TENSORLITE_PACK_INL_H
#endif

#include "backends/cpu/simd/matrix.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {

/// Transposes a square of vectors in its registers.
HWY_INLINE void transpose([[maybe_unused]] Vector (&v)[lanes]) {
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int i = 0; i < lanes; i += 4) {  // Four by four, within each 128 bits.
    const Vector even_low = hn::InterleaveLower(floats, v[i], v[i + 2]);
    const Vector even_high = hn::InterleaveUpper(floats, v[i], v[i + 2]);
    const Vector odd_low = hn::InterleaveLower(floats, v[i + 1], v[i + 3]);
    const Vector odd_high = hn::InterleaveUpper(floats, v[i + 1], v[i + 3]);
    v[i] = hn::InterleaveLower(floats, even_low, odd_low);
    v[i + 1] = hn::InterleaveUpper(floats, even_low, odd_low);
    v[i + 2] = hn::InterleaveLower(floats, even_high, odd_high);
    v[i + 3] = hn::InterleaveUpper(floats, even_high, odd_high);
  }
#endif
#if HWY_TARGET == HWY_AVX2
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const Vector low = hn::ConcatLowerLower(floats, v[i + 4], v[i]);
    v[i + 4] = hn::ConcatUpperUpper(floats, v[i + 4], v[i]);
    v[i] = low;
  }
#elif HWY_TARGET == HWY_AVX3
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {  // Highway has no op that picks every other 128 bits.
    const __m512 first_low = hn::ConcatLowerLower(floats, v[i + 4], v[i]).raw;
    const __m512 first_high = hn::ConcatUpperUpper(floats, v[i + 4], v[i]).raw;
    const __m512 second_low = hn::ConcatLowerLower(floats, v[i + 12], v[i + 8]).raw;
    const __m512 second_high = hn::ConcatUpperUpper(floats, v[i + 12], v[i + 8]).raw;
    v[i].raw = _mm512_shuffle_f32x4(first_low, second_low, 0x88);
    v[i + 4].raw = _mm512_shuffle_f32x4(first_low, second_low, 0xdd);
    v[i + 8].raw = _mm512_shuffle_f32x4(first_high, second_high, 0x88);
    v[i + 12].raw = _mm512_shuffle_f32x4(first_high, second_high, 0xdd);
  }
#endif
}

/// Loads up to a square's worth of a matrix whose rows are adjacent, a row to a vector. The rest
/// of the square is zero.
HWY_INLINE void load_square(const float* from, std::int64_t column_stride, std::int64_t rows,
                            std::int64_t columns, Vector (&square)[lanes]) {
#pragma GCC unroll 16
  for (int column = 0; column < lanes; ++column, from = opaque(from + column_stride)) {
    square[column] = column < columns ? load(from, rows) : zero();
  }
  transpose(square);
}

/// Copies such a square, and stores `stored` columns of each row.
HWY_INLINE void copy_square(Matrix<const float> from, Matrix<float> to, std::int64_t rows,
                            std::int64_t columns, std::int64_t stored) {
  Vector square[lanes];
  load_square(from.data, from.column_stride, rows, columns, square);
#pragma GCC unroll 16
  for (int row = 0; row < lanes; ++row, to.data += to.row_stride) {
    if (row < rows) {
      store(square[row], to.data, stored);
    }
  }
}

HWY_INLINE void copy_one_by_one(Matrix<const float> from, Matrix<float> to, std::int64_t rows,
                                std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      to.data[row * to.row_stride + column] = *from.at(row, column);
    }
  }
}

template <bool Pads>
HWY_INLINE void copy_squares(Matrix<const float> from, Matrix<float> to, std::int64_t rows,
                             std::int64_t columns) {
  for (std::int64_t column = 0; column < columns; column += lanes) {
    const std::int64_t width = std::min(lanes, columns - column);
    for (std::int64_t row = 0; row < rows; row += lanes) {
      const Matrix<const float> source{from.at(row, column), 1, from.column_stride};
      const Matrix<float> target{to.data + row * to.row_stride + column, to.row_stride};
      if (width == lanes && row + lanes <= rows) {
        copy_square(source, target, lanes, lanes, lanes);
      } else if (width == lanes && (rows - row) * 8 <= lanes) {  // Such as the ninth of nine taps.
        copy_one_by_one(source, target, rows - row, lanes);
      } else {
        copy_square(source, target, std::min(lanes, rows - row), width, Pads ? lanes : width);
      }
    }
  }
}

/// With `Pads`, each row of `to` gets zeros up to the end of its last vector.
template <bool Pads>
void copy_rows(Matrix<const float> from, Matrix<float> to, std::int64_t rows,
               std::int64_t columns) {
  if (from.column_stride == 1 || columns == 1) {
    for (std::int64_t row = 0; row < rows; ++row) {
      const float* const source = from.data + row * from.row_stride;
      float* const target = to.data + row * to.row_stride;
      for_vectors(columns, [&](std::int64_t index, std::int64_t count) HWY_ATTR {
        store(load(source + index, count), target + index, Pads ? lanes : count);
      });
    }
  } else if (from.row_stride == 1 && std::min(rows, lanes) * std::min(columns, lanes) > 2 * lanes) {
    copy_squares<Pads>(from, to, rows, columns);
  } else {
    for (std::int64_t row = 0; Pads && row < rows; ++row) {
      store(zero(), to.data + row * to.row_stride + (columns - 1) / lanes * lanes);
    }
    copy_one_by_one(from, to, rows, columns);
  }
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
