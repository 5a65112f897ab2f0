#pragma once

#include <span>

#include "backends/cpu/simd/matrix.h"

namespace tensorlite::detail::cpu {

/// Some terms that are summed from zero, and how often the last two sums are added after them.
struct Chain {
  std::int16_t terms;
  std::int16_t merges;
};
/// The most sums that are open at once, in a subtree of `sum_order::run_terms`.
inline constexpr int most_open_sums = 10;

/// c [m, n] = a [m, k] times b [k, n], plus the bias, plus the old c; then ReLU or the gate.
/// `c`, `bias` and `gate` have adjacent columns.
template <class T>
struct Product {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Matrix<const T> a{};
  Matrix<const T> b{};
  Matrix<T> c{};
  Matrix<const T> bias{};  // One row, or absent.
  Matrix<const T> gate{};  // c becomes 0 where this is not positive. May be absent.
  bool relu = false;
  bool accumulate = false;
  bool sums_rows = false;  // Its terms are the rows of a batch. See kernels/sum_order.h.
  /// The same b as `pack` left it, or absent. It can be cut at any term, and at columns that are
  /// multiples of 64.
  Matrix<const T> packed{};
  /// If the terms are a subtree of several chains. Such a product is never cut into passes.
  std::span<const Chain> chains{};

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
            accumulate,
            sums_rows,
            packed.from(0, column),
            chains};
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
            accumulate || first > 0,
            sums_rows,
            packed.from(first, 0),
            chains};
  }
  /// An element of c, given its whole sum.
  [[nodiscard]] T activated(T sum, std::int64_t row, std::int64_t column) const {
    const bool closed = relu ? sum < 0 : gate.data != nullptr && !(*gate.at(row, column) > 0);
    return closed ? 0 : sum;
  }
};

// Each of these makes an element of c one chain of fused multiply-adds in rising k, which starts
// from the bias, or else the sum of its `chains`. The old c is added to the start of the chain, or
// with `sums_rows` to the end; k is then at most `run_terms`. A zero comes out positive. There is
// at least one term.
namespace simd {

/// The scratch memory, in floats, that each way of multiplying needs.
[[nodiscard]] std::int64_t dense_scratch(std::int64_t m, std::int64_t n, std::int64_t k);
[[nodiscard]] std::int64_t sparse_scratch(std::int64_t m, std::int64_t n, std::int64_t k);

void multiply_dense(const Product<float>& product, float* scratch);
/// It takes one chain, and no packed b. It needs `doubles_per_term` of scratch memory for each
/// term.
void multiply_doubles(const Product<double>& product, double* scratch);
inline constexpr std::int64_t doubles_per_term = 16;
/// Skips the terms in which `a` is zero, as half of what comes out of a ReLU is.
void multiply_sparse(const Product<float>& product, float* scratch);
/// The share of `a` that may be nonzero for that to be the faster way; 0 if it never is.
/// `chain` is the terms of the longest.
[[nodiscard]] double sparse_break_even(std::int64_t m, std::int64_t n, std::int64_t k,
                                       std::int64_t chain);
inline constexpr std::size_t most_sparse_chains = 32;
/// The share of `a` that is not zero, from a fixed sample.
[[nodiscard]] double density(const Product<float>& product);

/// The columns of one panel of a packed b that has `n` in all.
[[nodiscard]] std::int64_t panel_columns(std::int64_t n);
/// Copies b to [panel][term][column], with zeros up to the end of the last vector.
void pack_panels(Matrix<const float> b, std::int64_t n, std::int64_t k, float* packed);

}  // namespace simd
}  // namespace tensorlite::detail::cpu
