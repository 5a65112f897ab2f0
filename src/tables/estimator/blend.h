#pragma once

#include <vector>

#include "tables/estimator/stage.h"
#include "tables/trees/boosting.h"

namespace tensorlite::detail {

/// The parts that a model is to have, in the shares that did best on held-out rows. By default, a
/// single network.
struct Blend {
  std::vector<Pick> picks{{.share = 1}};
  double forest_share = 0;
  Growth growth{};
  double linear_share = 0;
  double penalty = 1;
  /// Of the blend, for the folds' validation rows in order.
  std::vector<double> outcomes{};
};

/// Among the settings of a first fit that has kept a network for each seat, trees and a linear
/// model. All the workers of a job call it.
[[nodiscard]] Blend choose_blend(const Stage& stage);

/// The stage's networks, with trees and a linear model that are fitted to all its training rows.
/// It has no intervals yet.
[[nodiscard]] FittedModel assemble(const Stage& stage, const Blend& blend);

}  // namespace tensorlite::detail
