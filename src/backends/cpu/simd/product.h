#pragma once

#include "backends/cpu/simd/matrix.h"

namespace tensorlite::detail::cpu {

/// c [m, n] = a [m, k] times b [k, n], plus the bias, plus the old c; then ReLU or the gate.
/// `c`, `bias` and `gate` have adjacent columns.
template <class T>
struct Product {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Matrix<const T> a;
  Matrix<const T> b;
  Matrix<T> c;
  Matrix<const T> bias;  // One row, or absent.
  Matrix<const T> gate;  // c becomes 0 where this is not positive. May be absent.
  bool relu = false;
  bool accumulate = false;

  [[nodiscard]] Product part(std::int64_t row, std::int64_t rows, std::int64_t column,
                             std::int64_t columns) const {
    return {rows,
            columns,
            k,
            a.from(row, 0),
            b.from(0, column),
            c.from(row, column),
            bias.from(0, column),
            gate.from(row, column),
            relu,
            accumulate};
  }
  /// The terms from `first` on. Done in order, such passes make up the whole product.
  [[nodiscard]] Product pass(std::int64_t first, std::int64_t terms) const {
    const bool is_last = first + terms == k;
    return {m,
            n,
            terms,
            a.from(0, first),
            b.from(first, 0),
            c,
            first == 0 ? bias : Matrix<const T>{},
            is_last ? gate : Matrix<const T>{},
            relu && is_last,
            accumulate || first > 0};
  }
};

/// Lets products with the same `b` pack it once.
struct PackedOperand {
  float* memory = nullptr;  // Of `packed_floats`, or null to pack each time.
  bool* is_filled = nullptr;
};

namespace simd {

/// The scratch memory, in floats, that each way of multiplying needs.
[[nodiscard]] std::int64_t dense_scratch(std::int64_t n, std::int64_t k);
[[nodiscard]] std::int64_t sparse_scratch(std::int64_t m, std::int64_t k);
/// 0 if `b` is too large to keep packed.
[[nodiscard]] std::int64_t packed_floats(std::int64_t n, std::int64_t k);

void multiply_dense(const Product<float>& product, float* scratch, PackedOperand packed);
/// Skips the terms in which `a` is zero, as half of what comes out of a ReLU is.
void multiply_sparse(const Product<float>& product, float* scratch);
/// The share of `a` that may be nonzero for that to be the faster way; 0 if it never is.
[[nodiscard]] double sparse_break_even(std::int64_t m, std::int64_t n, std::int64_t k);
/// The share of `a` that is not zero, from a fixed sample.
[[nodiscard]] double density(const Product<float>& product);

}  // namespace simd
}  // namespace tensorlite::detail::cpu
