#pragma once

#include <cstdint>
#include <vector>

#include "tables/trees/booster.h"

namespace tensorlite::detail {

struct ForestChoice {
  Growth growth{};
  /// For the folds' validation rows in order, from trees that did not see them.
  std::vector<double> outcomes{};
};

/// The number of trees that does best on the folds, within a budget. Any number of `threads` gives
/// the same.
[[nodiscard]] ForestChoice choose_forest(const TrainingSet& set, const std::vector<Fold>& folds,
                                         std::int64_t seed, std::int64_t threads);
/// On all the training rows, or a large sample of them. It has no trees if no input varies.
[[nodiscard]] Forest fit_forest(const TrainingSet& set, Growth growth, std::int64_t seed);
/// The outcomes of a few quick trees on a fold's validation rows. Empty where trees cannot serve.
[[nodiscard]] std::vector<double> rough_outcomes(const TrainingSet& set, const Fold& fold);

}  // namespace tensorlite::detail
