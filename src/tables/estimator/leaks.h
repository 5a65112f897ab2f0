#pragma once

#include "tables/estimator/training_set.h"

namespace tensorlite::detail {

/// Warns of the columns from which alone a target can all but be read off.
void warn_of_leaks(const FittedModel& model, const LearningRows& rows, const WarningCallback& warn);

}  // namespace tensorlite::detail
