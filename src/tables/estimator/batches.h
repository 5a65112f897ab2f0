#pragma once

#include <tensorlite/data/dataset.h>

#include <optional>

#include "tables/estimator/recipe.h"

namespace tensorlite::detail {

/// Where a batch has what. It begins with a network's inputs, as InputBuffer gives them.
struct BatchLayout {
  BatchLayout(const TrainingSet& set, const Recipe& recipe);

  /// The dense inputs without the bins, if some networks have those and some do not.
  std::optional<std::size_t> unbinned;
  std::size_t labels = 0;
  /// The first of the rows' weights, unless all count alike. Where folds mask rows, each has its
  /// own.
  std::optional<std::size_t> weights;
  std::size_t size = 0;
  bool with_bins = false;
};

/// The batches of a fit. Each follows from its step alone, so a checkpoint needs no position in the
/// data. It refers to both arguments.
[[nodiscard]] Dataset batches_of(const TrainingSet& set, const Recipe& recipe);

}  // namespace tensorlite::detail
