#pragma once

#include <tensorlite/train/estimator.h>

#include "output.h"

namespace tensorlite::cli {

/// Scores the model on `table`: the fields `rows`, `metrics` and `baselines`, `targets` if it has
/// several, and `importance` if that is asked for.
[[nodiscard]] Json score(const DNNRegressor& model, const TableStream& table,
                         const EvaluateOptions& options, bool with_importance);
[[nodiscard]] Json score(const DNNClassifier& model, const TableStream& table,
                         const EvaluateOptions& options, bool with_importance);

/// Those fields for all the rows of the `folds`: each score's mean by their rows, with its standard
/// error, and each fold's own in `folds`. Any importance is the first's.
[[nodiscard]] Json pooled(const std::vector<Json>& folds);

/// Those fields, for people, after the words that begin the first line.
void print_scores(const Json& scores);

}  // namespace tensorlite::cli
