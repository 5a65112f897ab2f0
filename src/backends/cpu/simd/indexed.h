#pragma once

#include "backends/cpu/simd/lookahead.h"
#include "backends/cpu/simd/product.h"

namespace tensorlite::detail::cpu {

template <class T>
struct Term {
  const T* a;
  const T* b;
};

struct RowOffsets {
  std::int64_t a;
  std::int64_t c;
};

/// A product whose rows and terms lie wherever two lists say, such as under a convolution's
/// windows. Row r of c is the chain of `term.a[rows[r].a]` times the row at `term.b`.
template <class T>
struct IndexedProduct {
  /// The sizes, c, and what starts and ends a sum. There may be no terms.
  Product<T> p;
  const RowOffsets* rows = nullptr;
  const Term<T>* terms = nullptr;
  /// A panel of b lies this many times its first column after the first panel.
  std::int64_t panel_step = 1;
  /// Each column has its own element of a too, and neither a nor b is cut into panels.
  bool is_columnwise = false;
  Lookahead* lookahead = nullptr;
};

namespace simd {

/// A tile lets `lookahead` fetch once in this many terms.
inline constexpr std::int64_t indexed_terms_per_fetch = 32;

void multiply_indexed(const IndexedProduct<float>& product);
/// As `copy_matrix`, with zeros up to the end of each row's last vector.
void copy_padded(Matrix<const float> from, Matrix<float> to, std::int64_t rows,
                 std::int64_t columns);

}  // namespace simd
}  // namespace tensorlite::detail::cpu
