#pragma once

#include <cstdint>

#include "backends/cpu/simd/matrix.h"

namespace tensorlite::detail::cpu {

/// Goes on with the chains in c, one row after the other, so the rows of c may overlap. A row takes
/// only the terms that its mask names.
struct MaskedProduct {
  static constexpr std::int64_t most_terms = 64;

  std::int64_t m = 0;
  std::int64_t n = 0;  // At most `masked_columns()`.
  Matrix<const float> a{};
  Matrix<const std::uint64_t> masks{};  // One column.
  Matrix<const float> b{};              // Its rows are read up to a whole vector.
  Matrix<float> c{};
};

namespace simd {

[[nodiscard]] std::int64_t masked_columns();
/// As `sparse_break_even`, for a product that is cut into masked ones.
[[nodiscard]] double masked_break_even(std::int64_t m, std::int64_t n, std::int64_t k);
void multiply_masked(const MaskedProduct& product);
/// Gives each row a mask of its elements that are not zero. The columns are adjacent.
void mark_nonzero(Matrix<const float> a, std::int64_t rows, std::int64_t columns,
                  std::uint64_t* masks);
/// Values whose sum overflows count as not finite.
[[nodiscard]] bool are_finite(const float* values, std::int64_t count);

}  // namespace simd
}  // namespace tensorlite::detail::cpu
