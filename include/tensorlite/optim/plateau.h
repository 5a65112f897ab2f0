#pragma once

#include <tensorlite/optim/optimizer.h>

#include <cstdint>
#include <limits>

namespace tensorlite::optim {

/// PyTorch's ReduceLROnPlateau: lowers the learning rate once a score has stopped improving.
///
///     optim::ReduceOnPlateau plateau{.patience = 2};
///     plateau.step(trainer.optimizer(), trainer.evaluate(validation).item());
struct ReduceOnPlateau {
  double factor = 0.1;
  /// How many scores in a row may fail to improve before the next such one lowers the rate.
  std::int64_t patience = 10;
  double threshold = 1e-4;    ///< The share by which a score must beat the best.
  std::int64_t cooldown = 0;  ///< The scores that are not counted after a change.
  double min_learning_rate = 0;
  bool maximize = false;

  /// What it has seen. A checkpoint has the lowered rate; keep these three beside it.
  double best = std::numeric_limits<double>::quiet_NaN();
  std::int64_t bad_scores = 0;
  std::int64_t cooling = 0;

  /// Takes the newest score, and returns whether it lowered the rate. In a job, all workers call
  /// it with the same score.
  bool step(const Optimizer& optimizer, double score);
};

}  // namespace tensorlite::optim
