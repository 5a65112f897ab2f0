#pragma once

#include <tensorlite/io/checkpoint.h>

#include "tables/estimator/training_set.h"

namespace tensorlite::detail {

struct EarlierModel {
  FittedModel model;
  bool is_saved;
};

/// For the checkpoint of a run that chose its length by an earlier recipe, and so cannot go on: the
/// model that it had saved or else one of its networks, which is not saved yet. It warns of that.
/// Throws Error if that model would replace another.
[[nodiscard]] EarlierModel model_of_earlier_run(const TrainingSet& set,
                                                const Checkpoint& checkpoint,
                                                const TrainOptions& options);

}  // namespace tensorlite::detail
