#pragma once

#include <cstdint>
#include <vector>

#include "tables/estimator/training_set.h"

namespace tensorlite::detail {

/// At most `count` folds, which hold out different rows; where rows are split by time, the first
/// holds out the newest. A set with validation rows has one fold, of those. Each fold's training
/// rows are in an order drawn at random. Throws Error if no row can be held out.
[[nodiscard]] std::vector<Fold> cut_folds(const TrainingSet& set, const TrainOptions& options,
                                          std::int64_t count);

}  // namespace tensorlite::detail
