#pragma once

#include <vector>

#include "tables/estimator/training_set.h"

namespace tensorlite::detail {

struct LinearChoice {
  double penalty = 1;
  /// For the folds' validation rows in order, from fits that did not see them.
  std::vector<double> outcomes{};
};

/// The penalty that does best on the folds.
[[nodiscard]] LinearChoice choose_linear(const TrainingSet& set, const std::vector<Fold>& folds);
/// A regression under the model's own loss, on all the training rows or a large sample of them.
[[nodiscard]] LinearModel fit_linear(const TrainingSet& set, double penalty);

}  // namespace tensorlite::detail
