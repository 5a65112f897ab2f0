#pragma once

#include <tensorlite/detail/small_vector.h>

#include <algorithm>

#include "backends/cpu/kernels/sum_order.h"
#include "backends/cpu/simd/loop.h"

namespace tensorlite::detail::cpu {

/// Sums the columns of a matrix, alone or in a row program: down each chain of a few dozen rows,
/// and then over the chains, as sum_order.h has it.
class ColumnSums {
 public:
  ColumnSums() = default;
  ColumnSums(std::int64_t rows, RowTree tree, std::int64_t longest = 32) {
    sum_order::for_chains(
        {{0, rows}, tree, longest},
        [this](RowRange chain) {
          chains_.push_back({chain.end(), 0});
        },
        [this] { ++chains_.back().merges; });
  }

  /// Each has a row of sums.
  [[nodiscard]] std::int64_t chains() const { return std::ssize(chains_); }
  [[nodiscard]] std::int64_t first_row(std::int64_t chain) const {
    return chain > 0 ? chains_[chain - 1].end : 0;
  }

  /// Takes in `rows` rows from number `first` on. Those of one chain have to come in order.
  /// `add_rows(in, totals, rows, width, adds)` sums rows in order, onto the totals if `adds`.
  template <class T, class AddRows>
  void add(Rows<T> in, std::int64_t first, std::int64_t rows, std::int64_t width, T* sums,
           AddRows add_rows) const {
    std::int64_t chain = std::ranges::upper_bound(chains_, first, {}, &Link::end) - chains_.begin();
    for (std::int64_t row = first; row < first + rows; ++chain) {
      const std::int64_t count = std::min(first + rows, chains_[chain].end) - row;
      add_rows(Rows<T>{in.data + (row - first) * in.row_stride, in.row_stride},
               sums + chain * width, count, width, row != first_row(chain));
      row += count;
    }
  }

  /// Leaves the totals in the first row of `sums`. `merge` is as `simd::add_halves`.
  template <class T, class Merge>
  void fold(std::int64_t width, T* sums, Merge merge) const {
    std::array<T*, 64> open;  // NOLINT(*-member-init)
    int depth = 0;
    for (const Link& chain : chains_) {
      open[depth++] = sums;
      sums += width;
      for (int left = chain.merges; left > 0; --left, --depth) {
        merge(open[depth - 2], open[depth - 1], open[depth - 2], width);
      }
    }
  }

 private:
  struct Link {
    std::int64_t end = 0;
    int merges = 0;
  };

  SmallVector<Link, 8> chains_;
};

}  // namespace tensorlite::detail::cpu
