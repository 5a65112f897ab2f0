#include "tables/trees/binned_inputs.h"

#include <algorithm>
#include <numeric>

namespace tensorlite::detail {
namespace {

constexpr std::size_t most_sorted = 20'000;
constexpr std::int64_t most_means = 8;  // Of one category: for as many classes or targets.
constexpr std::int64_t mean_bins = 24;

/// Halfway between neighbouring values, so that about as many rows fall into each bin. A value that
/// many rows have takes only its own.
std::vector<float> edges_among(std::span<const float> values, std::int64_t bins) {
  std::vector<float> sorted(values.begin(), values.begin() + static_cast<std::int64_t>(std::min(
                                                                 values.size(), most_sorted)));
  std::ranges::sort(sorted);
  std::int64_t runs = 1;
  for (std::size_t i = 1; i < sorted.size(); ++i) {
    runs += sorted[i] != sorted[i - 1] ? 1 : 0;
  }
  std::vector<float> edges;
  std::int64_t start = 0;
  for (std::int64_t i = 1; i < std::ssize(sorted); ++i) {
    if (sorted[i] == sorted[i - 1]) {
      continue;
    }
    const std::int64_t left = bins - std::ssize(edges);
    if (--runs < left || (left > 1 && (i - start) * left >= std::ssize(sorted) - start)) {
      const float middle = std::midpoint(sorted[i - 1], sorted[i]);
      edges.push_back(middle < sorted[i] ? middle : sorted[i - 1]);
      start = i;
    }
  }
  return edges;
}

class Binner {
 public:
  Binner(const TrainingSet& set, RowSpan rows, std::int64_t training)
      : set_(set), rows_(rows), training_(training), signal_(set.signal()), values_(rows.size()) {}

  std::vector<BinnedInput> all() && {
    const Encoder& encoder = set_.model.encoder;
    const auto bins = std::clamp<std::int64_t>(training_ / 10, 32, 254);
    std::vector<bool> has_number(encoder.columns().size());
    for (std::int64_t index = 0; index < std::ssize(encoder.slots()); ++index) {
      const Slot& slot = encoder.slots()[index];
      const Feature::Kind kind = encoder.features()[slot.feature].feature.kind;
      if (slot.kind == Slot::Kind::number || slot.kind == Slot::Kind::bins) {
        if (slot.kind == Slot::Kind::number || !has_number[encoder.column_of(slot.feature)]) {
          add({index}, bins);
        }
        has_number[encoder.column_of(slot.feature)] = true;
      } else if (slot.is_input()) {
        if (slot.width <= 2 || kind == Feature::Kind::calendar ||
            kind == Feature::Kind::bucketized) {
          add({index}, bins);
        }
        if (slot.width > 2) {
          add_category(index, slot.width);
        }
      }
    }
    return std::move(inputs_);
  }

 private:
  [[nodiscard]] const float* slots_of(std::size_t i) const {
    return set_.held.encoded.row(rows_[i]);
  }

  /// The rows before `first` have their values already.
  void add(Forest::Input input, std::int64_t bins, std::size_t first = 0) {
    for (std::size_t i = first; i < rows_.size(); ++i) {
      values_[i] = input.of(slots_of(i));
    }
    BinnedInput binned{std::move(input), edges_among(std::span(values_).first(training_), bins),
                       std::vector<std::uint8_t>(rows_.size())};
    std::ranges::transform(values_, binned.bins.begin(), [&](float value) {
      return std::ranges::lower_bound(binned.edges, value) - binned.edges.begin();
    });
    if (!binned.edges.empty()) {
      inputs_.push_back(std::move(binned));
    }
  }

  /// Where categories have few rows, a mean would give a row's own target away. Each training row
  /// then has the mean of the rows before it.
  void add_category(std::int64_t slot, std::int64_t width) {
    constexpr double prior_rows = 8;  // Of the usual target, which each category is given.
    constexpr std::int64_t many_rows = 40;
    constexpr std::int64_t few_categories = 8;
    const bool is_sparse = training_ < many_rows * width;
    std::vector<double> weights;
    for (std::int64_t k = 0; k < std::min(signal_.width(), most_means); ++k) {
      std::vector<double> sums(width + 1);
      weights.assign(width + 1, prior_rows);
      for (std::int64_t i = 0; i < training_; ++i) {
        const auto category = static_cast<std::size_t>(slots_of(i)[slot] + 1);
        values_[i] = static_cast<float>(sums[category] / weights[category]);
        sums[category] += signal_.weight(rows_[i]) * signal_(rows_[i], k);
        weights[category] += signal_.weight(rows_[i]);
      }
      std::vector<float> means(sums.size());
      std::ranges::transform(sums, weights, means.begin(), [](double sum, double weight) {
        return static_cast<float>(sum / weight);
      });
      add({slot, std::move(means)}, is_sparse ? mean_bins : 4 * mean_bins,
          is_sparse ? training_ : 0);
    }
    if (width > few_categories) {
      add({slot, {weights.begin(), weights.end()}}, mean_bins);
    }
  }

  const TrainingSet& set_;
  RowSpan rows_;
  std::int64_t training_;
  Signal signal_;
  std::vector<float> values_;
  std::vector<BinnedInput> inputs_;
};

}  // namespace

std::vector<BinnedInput> binned_inputs(const TrainingSet& set, RowSpan rows,
                                       std::int64_t training) {
  return Binner(set, rows, training).all();
}

}  // namespace tensorlite::detail
