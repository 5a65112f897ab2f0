#pragma once

#include <tensorlite/detail/small_vector.h>

#include <algorithm>
#include <type_traits>

#include "backends/cpu/simd/product.h"
#include "core/memory.h"
#include "core/row_tree.h"

namespace tensorlite::detail::cpu {

/// Computes products of at most the given sizes on the calling thread, each in the fastest way.
/// Every way gives the same bits, those of sum_order.h, and none allocates.
template <class T>
class Multiplier {
 public:
  Multiplier() = default;
  /// With a `tree`, the products have just `k` terms, which come from its rows.
  Multiplier(std::int64_t m, std::int64_t n, std::int64_t k, RowTree tree = {});

  /// In elements, aligned to a cache line.
  [[nodiscard]] std::int64_t scratch() const { return scratch_; }

  void operator()(const Product<T>& p, T* scratch) const;

 private:
  RowTree tree_;
  SmallVector<Chain, 16> chains_;  // If the tree has several, and is one run.
  double break_even_ = 0;
  bool has_spares_ = false;
  std::int64_t spare_ = 0;  // Where in the scratch memory the spare sums begin.
  std::int64_t scratch_ = 0;
};

/// The elements that a packed b of [k, n] takes. Only float32 is packed.
template <class T>
[[nodiscard]] std::int64_t packed_size(std::int64_t n, std::int64_t k) {
  const bool packs = std::is_same_v<T, float> && n > 0;
  return packs ? round_up(round_up(n, simd::panel_columns(n)) * k, cache_line) : 0;
}

/// The `Product::packed` for memory that `pack` has filled.
template <class T>
[[nodiscard]] Matrix<const T> packed_view(std::int64_t n, std::int64_t k, const T* memory) {
  return {std::is_same_v<T, float> ? memory : nullptr, simd::panel_columns(n), k};
}

/// Packs all of a b, for products of any number of rows. `memory` is aligned to a cache line.
template <class T>
Matrix<const T> pack(std::type_identity_t<Matrix<const T>> b, std::int64_t n, std::int64_t k,
                     T* memory) {
  if constexpr (std::is_same_v<T, float>) {
    simd::pack_panels(b, n, k, memory);
  }
  return packed_view<T>(n, k, memory);
}

/// Multiplies many a's by one b of [k, n], which it packs only once.
template <class T>
class RepeatedMultiplier {
 public:
  RepeatedMultiplier(std::int64_t n, std::int64_t k)
      : multiply_(band, n, k), scratch_(multiply_.scratch() + packed_size<T>(n, k)) {}

  /// In elements. It must be left alone between the products.
  [[nodiscard]] std::int64_t scratch() const { return scratch_; }

  void operator()(Product<T> p, bool is_first, T* scratch) const {
    T* const memory = scratch + multiply_.scratch();
    p.packed = is_first ? pack(p.b, p.n, p.k, memory) : packed_view<T>(p.n, p.k, memory);
    for (std::int64_t row = 0; row < p.m; row += band) {
      multiply_(p.part(row, std::min(band, p.m - row), 0, p.n), scratch);
    }
  }

 private:
  static constexpr std::int64_t band = 96;  // Rows at a time.

  Multiplier<T> multiply_;
  std::int64_t scratch_;
};

}  // namespace tensorlite::detail::cpu
