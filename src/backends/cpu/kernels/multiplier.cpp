#include "backends/cpu/kernels/multiplier.h"

#include "backends/cpu/kernels/sum_order.h"
#include "backends/cpu/libraries.h"
#include "backends/cpu/simd/blocking.h"

namespace tensorlite::detail::cpu {
namespace {

static_assert(sum_order::run_terms <= blocking::dense_depth, "A run is added to c in one piece.");

// The part of c that is taken at a time when its sums need spares.
constexpr std::int64_t spare_rows = 384;
constexpr std::int64_t spare_columns = 512;

template <class T, class Sum>
void activate(const Product<T>& p, Sum sum) {
  for (std::int64_t row = 0; row < p.m; ++row) {
    T* const c = p.c.at(row, 0);
    for (std::int64_t column = 0; column < p.n; ++column) {
      c[column] = p.activated(sum(c[column], column), row, column);
    }
  }
}

template <class T>
void activate(const Product<T>& p) {
  if (p.relu || p.gate.data != nullptr) {
    activate(p, [](T sum, std::int64_t /*column*/) { return sum; });
  }
}

template <class Multiply>
void multiply_in_runs(const Product<float>& p, float* spares, Multiply multiply) {
  const bool has_spares = sum_order::spare_sums(p.k) > 0;
  const auto matrix_of = [&](int sum) {
    return sum == 0 ? p.c : Matrix<float>{spares + (sum - 1) * p.m * p.n, p.n};
  };
  const auto run = [&](int sum, std::int64_t first, std::int64_t terms, bool adds) {
    Product<float> part = p.pass(first, terms);
    part.sums_rows = true;
    part.accumulate = adds || (p.accumulate && sum == 0);
    if (has_spares) {
      part.c = matrix_of(sum);
      part.relu = false;
      part.gate = {};
    }
    multiply(part);
  };
  const auto merge = [&](int sum) {
    for (std::int64_t row = 0; row < p.m; ++row) {
      float* const to = matrix_of(sum).at(row, 0);
      std::transform(to, to + p.n, matrix_of(sum + 1).at(row, 0), to, std::plus());
    }
  };
  sum_order::add_runs(p.k, run, merge);
  if (has_spares) {
    activate(p);
  }
}

}  // namespace

template <class T>
Multiplier<T>::Multiplier(std::int64_t m, std::int64_t n, std::int64_t k) {
  if constexpr (std::is_same_v<T, float>) {
    break_even_ = simd::sparse_break_even(m, n, k);
    spare_ = round_up(
        std::max(simd::dense_scratch(m, n, k), break_even_ > 0 ? simd::sparse_scratch(m, n, k) : 0),
        cache_line);
    scratch_ = spare_ + round_up(sum_order::spare_sums(k) * std::min(m, spare_rows) *
                                     std::min(n, spare_columns),
                                 cache_line);
  }
}

template <class T>
void Multiplier<T>::operator()(const Product<T>& p, T* scratch) const {
  if (p.m == 0 || p.n == 0) {
    return;
  }
  if (p.k == 0) {
    activate(p, [&p](const T& old, std::int64_t column) {
      return (p.bias.data != nullptr ? p.bias.data[column] : 0) + (p.accumulate ? old : 0);
    });
  } else if constexpr (std::is_same_v<T, double>) {
    multiply_with_eigen(p);
    activate(p);
  } else {
    const bool is_sparse = break_even_ > 0 && simd::density(p) < break_even_;
    const auto multiply = [is_sparse, scratch](const Product<float>& part) {
      (is_sparse ? simd::multiply_sparse : simd::multiply_dense)(part, scratch);
    };
    if (sum_order::is_one_chain(p.k, p.sums_rows)) {
      multiply(p);
      return;
    }
    const bool has_spares = sum_order::spare_sums(p.k) > 0;
    const std::int64_t rows = has_spares ? blocking::even_block(p.m, spare_rows) : p.m;
    const std::int64_t columns = has_spares ? spare_columns : p.n;
    for (std::int64_t row = 0; row < p.m; row += rows) {
      for (std::int64_t column = 0; column < p.n; column += columns) {
        multiply_in_runs(
            p.part(row, std::min(rows, p.m - row), column, std::min(columns, p.n - column)),
            scratch + spare_, multiply);
      }
    }
  }
}

template class Multiplier<float>;
template class Multiplier<double>;

}  // namespace tensorlite::detail::cpu
