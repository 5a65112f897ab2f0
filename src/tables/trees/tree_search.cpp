#include "tables/trees/tree_search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "data/shuffle.h"

namespace tensorlite::detail {
namespace {

constexpr std::size_t at_once = 3;

/// About normal, with a deviation of 1.
float bell(std::uint64_t bits) {
  float sum = 0;
  for (unsigned part = 0; part < 3; ++part) {
    sum += static_cast<float>(bits >> (16 * part) & 0xFFFFU) / 0x1p15F - 1;
  }
  return sum;
}

/// `kept` was the whole, and becomes one of its two parts. `added` becomes the other.
void divide(float* __restrict kept, float* __restrict added, std::int64_t count, bool swaps) {
  for (std::int64_t i = 0; i < count; ++i) {
    kept[i] -= added[i];
  }
  if (swaps) {
    std::swap_ranges(kept, kept + count, added);
  }
}

}  // namespace

template <std::size_t Count>
void TreeSearch::count(const std::vector<BinnedInput>& inputs,
                       std::span<const std::int32_t> offered, std::size_t first,
                       std::int64_t level) {
  std::array<const std::uint8_t*, Count> of_row{};
  std::array<Derivatives*, Count> histograms{};
  std::array<std::int64_t, Count> bins{};
  for (std::size_t j = 0; j < Count; ++j) {
    const BinnedInput& input = inputs[offered[first + j]];
    bins[j] = std::ssize(input.edges) + 1;
    sums_[first + j].histogram.assign(bins[j] << std::max<std::int64_t>(level - 1, 0), {});
    histograms[j] = sums_[first + j].histogram.data();
    of_row[j] = input.bins.data();
  }
  for (const Entry entry : std::span(entries_).first(listed_)) {
    for (std::size_t j = 0; j < Count; ++j) {
      Derivatives& sum = histograms[j][entry.leaf * bins[j] + of_row[j][entry.row]];
      sum = {sum.slope + entry.derivatives.slope, sum.curvature + entry.derivatives.curvature};
    }
  }
}

void TreeSearch::add_level(Sums& sums, std::int64_t bins, std::int64_t level, bool are_above) {
  const std::int64_t parents = std::ssize(sums.histogram) / bins;
  const Derivatives* const histogram = sums.histogram.data();
  const std::int64_t first = level == 0 ? 0 : parents * bins;
  sums.slopes.resize(std::max<std::size_t>(sums.slopes.size(), first + parents * bins));
  sums.curvatures.resize(sums.slopes.size());
  for (std::int64_t start = 0; start < parents * bins; start += bins) {
    Derivatives sum;
    for (std::int64_t at = start; at < start + bins; ++at) {
      sums.slopes[first + at] = sum.slope += histogram[at].slope;
      sums.curvatures[first + at] = sum.curvature += histogram[at].curvature;
    }
  }
  if (level > 0) {
    divide(sums.slopes.data(), &sums.slopes[first], first, !are_above);
    divide(sums.curvatures.data(), &sums.curvatures[first], first, !are_above);
  }
}

TreeSearch::Best TreeSearch::best_of(const Sums& sums, std::int64_t bins, std::int64_t level,
                                     float penalty) {
  gains_.assign(bins - 1, 0);
  float* __restrict const gains = gains_.data();
  for (std::int64_t start = 0; start < bins << level; start += bins) {
    const float* const slopes = &sums.slopes[start];
    const float* const curvatures = &sums.curvatures[start];
    const float slope = slopes[bins - 1];
    const float curvature = curvatures[bins - 1];
    if (curvature <= 0) {
      continue;
    }
    for (std::int64_t bin = 0; bin < bins - 1; ++bin) {
      const float rest = slope - slopes[bin];
      const float below = std::abs(curvatures[bin]) + penalty;
      const float above = std::abs(curvature - curvatures[bin]) + penalty;
      gains[bin] += (slopes[bin] * slopes[bin] * above + rest * rest * below) / (below * above);
    }
  }
  const auto best = std::ranges::max_element(gains_);
  return {*best, static_cast<std::uint8_t>(best - gains_.begin())};
}

bool TreeSearch::divide_rows(const BinnedInput& input, Question question,
                             std::span<const std::int32_t> rows,
                             std::span<const Derivatives> derivatives, std::int64_t level) {
  constexpr std::size_t most_asked = 256;
  const std::uint8_t* const of_row = input.bins.data();
  const auto is_above = [&](std::int32_t row) { return of_row[row] > question.bin; };
  const std::span<const std::int32_t> some = rows.first(std::min(rows.size(), most_asked));
  const bool are_above = 2 * std::ranges::count_if(some, is_above) <= std::ssize(some);
  Entry* const entries = entries_.data();
  std::int32_t* const leaves = leaves_.data();
  std::size_t listed = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const bool side = is_above(rows[i]);
    entries[listed] = {rows[i], leaves[i], derivatives[i]};
    listed += side == are_above ? 1 : 0;
    leaves[i] += (side ? 1 : 0) << level;
  }
  listed_ = listed;
  return are_above;
}

std::vector<Question> TreeSearch::find(const std::vector<BinnedInput>& inputs,
                                       std::span<const std::int32_t> offered,
                                       std::span<const std::int32_t> rows,
                                       std::span<const Derivatives> derivatives,
                                       const Settings& settings, std::uint64_t key) {
  sums_.resize(offered.size());
  leaves_.assign(rows.size(), 0);
  listed_ = rows.size();
  entries_.resize(std::max(entries_.size(), listed_));
  double squares = 0;
  double curvature = settings.penalty;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    entries_[i] = {rows[i], 0, derivatives[i]};
    squares += derivatives[i].slope * derivatives[i].slope;
    curvature += derivatives[i].curvature;
  }
  const auto noise = static_cast<float>(settings.noise * squares / curvature);
  std::vector<Question> questions;
  bool are_above = true;
  for (std::int64_t level = 0; level < settings.depth; ++level) {
    float most = -std::numeric_limits<float>::infinity();
    Question question{offered[0]};
    for (std::size_t j = 0; j < offered.size(); ++j) {
      if (j >= offered.size() - offered.size() % at_once) {
        count<1>(inputs, offered, j, level);
      } else if (j % at_once == 0) {
        count<at_once>(inputs, offered, j, level);
      }
      const std::int64_t bins = std::ssize(inputs[offered[j]].edges) + 1;
      add_level(sums_[j], bins, level, are_above);
      const Best best = best_of(sums_[j], bins, level, settings.penalty);
      if (const float gain = best.gain + noise * bell(mix(mix(key, level), j)); gain > most) {
        most = gain;
        question = {offered[j], best.bin};
      }
    }
    questions.push_back(question);
    if (level + 1 == settings.depth) {
      break;
    }
    are_above = divide_rows(inputs[question.input], question, rows, derivatives, level);
  }
  return questions;
}

}  // namespace tensorlite::detail
