#pragma once

#include <tensorlite/train/estimator.h>

#include "tables/estimator/training_set.h"

namespace tensorlite::detail {

struct RunOutcome {
  std::optional<FittedModel> model{};  ///< None if the run was stopped and was not to keep it.
  std::optional<FittedModel> before_test_rows{};  ///< If the model has learnt from test rows.
  TrainResult result{};
};

/// Trains a model, and keeps its checkpoints and saves it as `options` say.
[[nodiscard]] RunOutcome train_model(const TrainingRows& table, Task task, const DNNOptions& what,
                                     const TrainOptions& options);

}  // namespace tensorlite::detail
