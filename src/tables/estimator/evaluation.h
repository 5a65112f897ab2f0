#pragma once

#include <tensorlite/train/estimator.h>

#include "tables/estimator/fitted_model.h"
#include "tables/estimator/metrics.h"

namespace tensorlite::detail {

/// Of a model and its two baselines. It refers to the model.
struct Scores {
  Scorer model;
  Scorer constant;
  Scorer linear;
  ExampleFacts facts{};

  [[nodiscard]] RegressionMetrics regression() const;
  [[nodiscard]] ClassificationMetrics classification() const;
};

[[nodiscard]] Scores evaluate(const FittedModel& model, const Table& table,
                              const EvaluateOptions& options);
[[nodiscard]] Scores evaluate(const FittedModel& model, const TableStream& table,
                              const EvaluateOptions& options);

[[nodiscard]] std::vector<ColumnImportance> permutation_importance(
    const FittedModel& model, const Table& table, const ImportanceOptions& options);

}  // namespace tensorlite::detail
