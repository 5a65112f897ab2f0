#pragma once

// The order in which a kernel adds up its terms, which neither the hardware nor the threads change.
//
// A sum over the rows of a batch follows their RowTree. The terms of a block, or of any other sum,
// are one chain of additions, unless there are too many. They are then halved in the same way.

#include <algorithm>
#include <cstdint>
#include <limits>

#include "backends/cpu/simd/simd.h"
#include "core/memory.h"
#include "core/row_tree.h"

namespace tensorlite::detail::cpu::sum_order {

/// The longest chain of a product that sums over rows, and of any other.
inline constexpr std::int64_t run_terms = 512;
inline constexpr std::int64_t longest_chain = 4096;
inline constexpr std::int64_t endless = std::numeric_limits<std::int64_t>::max();

[[nodiscard]] constexpr bool is_one_chain(std::int64_t terms) { return terms <= longest_chain; }

/// The terms of a subtree. Each of its rows has as many, side by side.
struct Terms {
  RowRange range;
  RowTree tree{};
  std::int64_t longest = run_terms;

  [[nodiscard]] bool is_chain() const {
    return tree.is_block(tree.all()) && range.count <= longest;
  }

  [[nodiscard]] std::pair<Terms, Terms> halves() const {
    const bool is_block = tree.is_block(tree.all());
    const std::int64_t rows = is_block ? 0 : tree.all().halves().first.count;
    const std::int64_t left =
        is_block ? round_up(range.halves().first.count, 8) : range.count / tree.rows * rows;
    return {
        {{range.first, left}, {rows, tree.block_rows}, longest},
        {{range.first + left, range.count - left}, {tree.rows - rows, tree.block_rows}, longest}};
  }
};

/// Calls `visit(terms)` for each chain in order, and `merge()` whenever the last two sums are the
/// halves of a subtree.
template <class Visit, class Merge>
void for_chains(const Terms& terms, const Visit& visit, const Merge& merge) {
  if (terms.is_chain()) {
    visit(terms.range);
    return;
  }
  const auto [left, right] = terms.halves();
  for_chains(left, visit, merge);
  for_chains(right, visit, merge);
  merge();
}

/// Adds up `terms` in sum number 0, taking a chain, or a subtree of up to `most` terms, at a time.
/// `run(sum, terms, adds)` puts that into a sum, or adds it if `adds`; `merge(sum)` adds sum number
/// `sum + 1` to number `sum`.
template <class Run, class Merge>
void add_up(const Terms& terms, std::int64_t most, const Run& run, const Merge& merge,
            int sum = 0) {
  const auto is_one_run = [most](const Terms& some) {
    return some.range.count <= most || some.is_chain();
  };
  if (is_one_run(terms)) {
    run(sum, terms, false);
    return;
  }
  const auto [left, right] = terms.halves();
  add_up(left, most, run, merge, sum);
  if (is_one_run(right)) {
    run(sum, right, true);
  } else {
    add_up(right, most, run, merge, sum + 1);
    merge(sum);
  }
}

/// How many sums `add_up` needs beside the result.
[[nodiscard]] inline int spare_sums(const Terms& terms, std::int64_t most = 0) {
  int spares = 0;
  add_up(
      terms, most, [&](int sum, const Terms&, bool) { spares = std::max(spares, sum); },
      [](int) {});
  return spares;
}

[[nodiscard]] inline std::int64_t longest_chain_of(const Terms& terms) {
  std::int64_t longest = 0;
  for_chains(
      terms, [&](RowRange chain) { longest = std::max(longest, chain.count); }, [] {});
  return longest;
}

}  // namespace tensorlite::detail::cpu::sum_order
