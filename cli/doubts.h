#pragma once

#include "output.h"
#include "problem.h"

namespace tensorlite::cli {

/// Warns of what would make the test's `scores` a poor guide to how the model will do: rows that
/// repeat training's, dated rows that were split at random, and a fixed length that has overfitted.
void warn_of_doubts(const DNNRegressor& model, const Problem& problem, const Arguments& arguments,
                    const Json& scores);
void warn_of_doubts(const DNNClassifier& model, const Problem& problem, const Arguments& arguments,
                    const Json& scores);

}  // namespace tensorlite::cli
