#pragma once

#include <vector>

#include "tables/estimator/training_set.h"

namespace tensorlite::detail {

/// For each time among the inputs: how much higher the model's answers are for the newest training
/// rows than they would have been for the same rows some time before.
[[nodiscard]] std::vector<Trend> fit_trends(const FittedModel& model, const TrainingSet& set);

/// For a time with seasons, by output: how far a row's rise over one period usually is from the
/// trend.
[[nodiscard]] std::vector<double> changes_in_a_period(const FittedModel& model,
                                                      const TrainingSet& set, const Slot& lateness);

/// Each held training row's time, for the column of a lateness slot. A missing one is the median.
[[nodiscard]] std::vector<double> times_of(const TrainingSet& set, const Slot& lateness);

}  // namespace tensorlite::detail
