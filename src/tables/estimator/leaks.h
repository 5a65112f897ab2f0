#pragma once

#include "tables/estimator/training_set.h"

namespace tensorlite::detail {

/// Warns of the columns from which alone a target can all but be read off.
/// The column that rows are split by in time is known beforehand, and so is none.
void warn_of_leaks(const FittedModel& model, const LearningRows& rows,
                   const std::string& time_column, const WarningCallback& warn);

}  // namespace tensorlite::detail
