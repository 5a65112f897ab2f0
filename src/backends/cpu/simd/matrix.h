#pragma once

#include <cstdint>

namespace tensorlite::detail::cpu {

template <class T>
struct Matrix {
  T* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;

  [[nodiscard]] T* at(std::int64_t row, std::int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  /// The part from an element on. A matrix that is absent stays so.
  [[nodiscard]] Matrix from(std::int64_t row, std::int64_t column) const {
    return {data != nullptr ? at(row, column) : nullptr, row_stride, column_stride};
  }
  [[nodiscard]] Matrix transposed() const { return {data, column_stride, row_stride}; }
};

namespace simd {

/// Copies `rows` by `columns` to `to`, whose columns are adjacent.
void copy_matrix(Matrix<const float> from, Matrix<float> to, std::int64_t rows,
                 std::int64_t columns);

}  // namespace simd
}  // namespace tensorlite::detail::cpu
