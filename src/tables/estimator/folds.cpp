#include "tables/estimator/folds.h"

#include <algorithm>
#include <numeric>

#include "core/fail.h"
#include "data/shuffle.h"
#include "tables/cells/cells.h"
#include "tables/split.h"

namespace tensorlite::detail {
namespace {

/// The ends of each fold's validation rows in `order`, after a 0.
std::vector<std::int64_t> cuts_in(RowSpan order, const std::vector<double>& keys,
                                  std::int64_t count, const SplitBy& by) {
  const std::int64_t rows = std::ssize(order);
  const std::int64_t pieces = std::min<std::int64_t>(rows, rows > 5000 ? 10 : 5);
  const std::int64_t span = std::min(rows, pieces * most_validation_rows);
  std::vector<std::int64_t> cuts{0};
  while (std::ssize(cuts) <= count && cuts.back() < rows) {
    std::int64_t cut = std::max(span * std::ssize(cuts) / pieces, cuts.back() + 1);
    while (!keys.empty() && cut < rows && keys[order[cut]] == keys[order[cut - 1]]) {
      ++cut;
    }
    if (cuts.size() == 1 && cut == rows) {  // Most rows have the lowest key.
      cut = std::ranges::count_if(keys, [&](double key) { return key > keys[order.back()]; });
      if (cut == 0) {
        fail(
            "train: all the training rows have the same {}, so none can be held out. Add rows, or "
            "give epochs or steps.",
            shown(split_column(by)));
      }
    }
    cuts.push_back(cut);
  }
  return cuts;
}

}  // namespace

std::vector<Fold> cut_folds(const TrainingSet& set, const TrainOptions& options,
                            std::int64_t count) {
  const std::uint64_t key = mix(options.seed, hash_text("folds"));
  std::vector<std::int64_t> order = all_rows(set.own_rows());
  shuffle_rows(order, key);
  if (set.validation_rows > 0) {
    std::vector<std::int64_t> validation(set.validation_rows);
    std::iota(validation.begin(), validation.end(), set.own_rows());
    return {{order, validation}};
  }
  if (order.size() < 2) {
    fail("train: one row is too few to hold any out. Add rows, or give epochs or steps.");
  }
  // Rows with equal keys stay together, and the highest keys are held out first.
  const std::vector<double>& keys = set.split_keys;
  if (!keys.empty()) {
    std::ranges::stable_sort(order, std::greater(), [&](std::int64_t row) { return keys[row]; });
  }
  const std::vector<std::int64_t> cuts = cuts_in(order, keys, count, options.validation_by);
  std::vector<Fold> folds;
  for (std::size_t index = 0; index + 1 < cuts.size(); ++index) {
    Fold& fold = folds.emplace_back(
        Fold{order, {order.begin() + cuts[index], order.begin() + cuts[index + 1]}});
    fold.training.erase(fold.training.begin() + cuts[index],
                        fold.training.begin() + cuts[index + 1]);
    shuffle_rows(fold.training, mix(key, index));
  }
  return folds;
}

}  // namespace tensorlite::detail
