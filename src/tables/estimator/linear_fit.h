#pragma once

#include <vector>

#include "tables/estimator/training_set.h"

namespace tensorlite::detail {

struct LinearFit {
  LinearModel model{};  ///< Fitted on all the rows, or on a large sample of them.
  /// For the folds' validation rows in order, from fits that did not see them.
  std::vector<double> outcomes{};
};

/// A regression under the model's own loss, with the penalty that does best on the folds.
[[nodiscard]] LinearFit fit_linear(const TrainingSet& set, const std::vector<Fold>& folds);
/// The same with an ordinary penalty and less care, for a model that needs it only as a baseline.
[[nodiscard]] LinearModel fit_baseline(const TrainingSet& set);

}  // namespace tensorlite::detail
