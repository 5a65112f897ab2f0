#include "backends/cpu/kernels/multiplier.h"

#include "backends/cpu/kernels/sum_order.h"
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

/// The float32 kernels add up a whole subtree in their registers.
template <class T>
constexpr std::int64_t terms_at_once = std::is_same_v<T, float> ? sum_order::run_terms : 0;

/// Lists the chains of a run in `room`.
std::span<const Chain> chains_of(const sum_order::Terms& terms, Chain* room) {
  Chain* next = room;
  sum_order::for_chains(
      terms,
      [&](RowRange chain) {
        *next++ = {static_cast<std::int16_t>(chain.count), 0};
      },
      [&] { ++next[-1].merges; });
  return {room, next};
}

template <class T, class Multiply>
void multiply_in_runs(const Product<T>& p, RowTree tree, T* spares, Multiply multiply) {
  const auto matrix_of = [&](int sum) {
    return sum == 0 ? p.c : Matrix<T>{spares + (sum - 1) * p.m * p.n, p.n};
  };
  const auto run = [&](int sum, const sum_order::Terms& terms, bool adds) {
    Product<T> part = p.pass(terms.range.first, terms.range.count);
    part.sums_rows = true;
    part.accumulate = adds || (p.accumulate && terms.range.first == 0);
    if (spares != nullptr) {
      part.c = matrix_of(sum);
      part.relu = false;
      part.gate = {};
    }
    std::array<Chain, sum_order::run_terms> chains;  // NOLINT(*-member-init)
    if (!terms.is_chain()) {
      part.chains = chains_of(terms, chains.data());
    }
    multiply(part);
  };
  const auto merge = [&](int sum) {
    for (std::int64_t row = 0; row < p.m; ++row) {
      T* const to = matrix_of(sum).at(row, 0);
      simd::add_halves<T>(to, matrix_of(sum + 1).at(row, 0), to, p.n);
    }
  };
  sum_order::add_up({{0, p.k}, tree}, terms_at_once<T>, run, merge);
  if (spares != nullptr) {
    activate(p);
  }
}

}  // namespace

template <class T>
Multiplier<T>::Multiplier(std::int64_t m, std::int64_t n, std::int64_t k, RowTree tree)
    : tree_(tree) {
  const sum_order::Terms terms{{0, k}, tree};
  if constexpr (std::is_same_v<T, float>) {
    break_even_ = simd::sparse_break_even(
        m, n, k, tree.is_block(tree.all()) ? k : sum_order::longest_chain_of(terms));
    spare_ =
        std::max(simd::dense_scratch(m, n, k), break_even_ > 0 ? simd::sparse_scratch(m, n, k) : 0);
    if (k > 0 && k <= sum_order::run_terms && !terms.is_chain()) {
      chains_.resize(k);
      chains_.resize(chains_of(terms, chains_.data()).size());
    }
  } else {
    spare_ = std::min(k, sum_order::longest_chain) * simd::doubles_per_term;
  }
  spare_ = round_up(spare_, cache_line);
  const int spares = sum_order::spare_sums(terms, terms_at_once<T>);
  has_spares_ = spares > 0;
  scratch_ =
      spare_ + round_up(spares * std::min(m, spare_rows) * std::min(n, spare_columns), cache_line);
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
    return;
  }
  bool is_sparse = false;
  if constexpr (std::is_same_v<T, float>) {
    is_sparse = break_even_ > 0 && simd::density(p) < break_even_;
  }
  const auto multiply = [&](const Product<T>& part) {
    if constexpr (std::is_same_v<T, float>) {
      const bool skips = is_sparse && part.chains.size() <= simd::most_sparse_chains;
      (skips ? simd::multiply_sparse : simd::multiply_dense)(part, scratch);
    } else {
      simd::multiply_doubles(part, scratch);
    }
  };
  if (!p.sums_rows && sum_order::is_one_chain(p.k)) {
    multiply(p);
    return;
  }
  if (!chains_.empty()) {
    Product<T> run = p;
    run.sums_rows = true;
    run.chains = {chains_.data(), chains_.size()};
    multiply(run);
    return;
  }
  const std::int64_t rows = has_spares_ ? blocking::even_block(p.m, spare_rows) : p.m;
  const std::int64_t columns = has_spares_ ? spare_columns : p.n;
  for (std::int64_t row = 0; row < p.m; row += rows) {
    for (std::int64_t column = 0; column < p.n; column += columns) {
      multiply_in_runs(
          p.part(row, std::min(rows, p.m - row), column, std::min(columns, p.n - column)), tree_,
          has_spares_ ? scratch + spare_ : nullptr, multiply);
    }
  }
}

template class Multiplier<float>;
template class Multiplier<double>;

}  // namespace tensorlite::detail::cpu
