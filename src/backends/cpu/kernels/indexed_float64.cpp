// The product of listed rows and terms in float64, in plain loops.

#include "backends/cpu/kernels/convolution.h"

namespace tensorlite::detail::cpu {
namespace {

/// Takes several terms at a time, so that c is loaded and stored less often.
template <int Terms>
void add_terms(const Term<double>* terms, std::int64_t row, std::int64_t n, double* __restrict c) {
  std::array<double, Terms> a{};
  std::array<const double*, Terms> b{};
  for (int term = 0; term < Terms; ++term) {
    a[term] = terms[term].a[row];
    b[term] = terms[term].b;
  }
  for (std::int64_t column = 0; column < n; ++column) {
    double sum = c[column];
    for (int term = 0; term < Terms; ++term) {
      sum += a[term] * b[term][column];
    }
    c[column] = sum;
  }
}

void add_columnwise(Term<double> term, std::int64_t row, std::int64_t n, double* __restrict c) {
  for (std::int64_t column = 0; column < n; ++column) {
    c[column] += term.a[row + column] * term.b[column];
  }
}

}  // namespace

void multiply(const IndexedProduct<double>& product) {
  const Product<double>& p = product.p;
  const std::span rows(product.rows, p.m);
  for (const RowOffsets& row : rows) {
    for (std::int64_t column = 0; column < p.n; ++column) {
      double& c = p.c.data[row.c + column];
      c = (p.bias.data != nullptr ? p.bias.data[column] : 0) + (p.accumulate ? c : 0);
    }
  }
  constexpr int several = 8;
  for (std::int64_t term = 0; term < p.k;) {
    const bool takes_several = !product.is_columnwise && term + several <= p.k;
    for (const RowOffsets& row : rows) {
      if (product.is_columnwise) {
        add_columnwise(product.terms[term], row.a, p.n, p.c.data + row.c);
      } else if (takes_several) {
        add_terms<several>(product.terms + term, row.a, p.n, p.c.data + row.c);
      } else {
        add_terms<1>(product.terms + term, row.a, p.n, p.c.data + row.c);
      }
    }
    term += takes_several ? several : 1;
  }
  for (const RowOffsets& row : rows) {
    for (std::int64_t column = 0; p.relu && column < p.n; ++column) {
      p.c.data[row.c + column] = p.activated(p.c.data[row.c + column], 0, column);
    }
  }
}

}  // namespace tensorlite::detail::cpu
