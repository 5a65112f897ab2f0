#pragma once

#include <vector>

#include "tables/estimator/training_set.h"

namespace tensorlite::detail {

/// The model that mixes the networks with bins, those without and a linear model in the shares
/// that do best on held-out rows. `networks` has the same kinds for each of `folds`, fold by fold.
[[nodiscard]] FittedModel blend(const TrainingSet& set, const std::vector<Fold>& folds,
                                const std::vector<Network>& networks, Peers& peers);

}  // namespace tensorlite::detail
