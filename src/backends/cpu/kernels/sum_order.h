#pragma once

// The order in which a float32 product or convolution adds up its terms. It follows from their
// number alone, so that neither the hardware nor the threads change a result.
//
// A sum is one chain of fused multiply-adds. One over the rows of a batch, or a very long one, is
// cut into runs that are each a chain. A few runs are added in order, and such groups pairwise.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/memory.h"

namespace tensorlite::detail::cpu::sum_order {

inline constexpr std::int64_t longest_chain = 4096;
inline constexpr std::int64_t run_terms = 512;
inline constexpr std::int64_t group_terms = 16 * run_terms;

[[nodiscard]] constexpr bool is_one_chain(std::int64_t terms, bool sums_rows) {
  return terms <= (sums_rows ? run_terms : longest_chain);
}

/// How many sums `add_runs` needs beside the result.
[[nodiscard]] constexpr int spare_sums(std::int64_t terms) {
  const auto groups = static_cast<std::uint64_t>(ceil_div(terms, group_terms));
  return groups > 1 ? static_cast<int>(std::bit_width(groups - 1)) : 0;
}

/// Adds up `terms` terms in sum number 0. `run(sum, first term, terms, adds)` puts a chain into a
/// sum, or adds it if `adds`; `merge(sum)` adds sum number `sum + 1` to number `sum`.
template <class Run, class Merge>
void add_runs(std::int64_t terms, const Run& run, const Merge& merge, std::int64_t first = 0,
              int sum = 0) {
  if (terms <= group_terms) {
    for (std::int64_t done = 0; done < terms; done += run_terms) {
      run(sum, first + done, std::min(run_terms, terms - done), done > 0);
    }
    return;
  }
  const std::int64_t left = group_terms << (spare_sums(terms) - 1);
  add_runs(left, run, merge, first, sum);
  add_runs(terms - left, run, merge, first + left, sum + 1);
  merge(sum);
}

}  // namespace tensorlite::detail::cpu::sum_order
