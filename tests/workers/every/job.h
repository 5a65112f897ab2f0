#pragma once

// For tests that run in every worker of a job at once. They use EXPECT and not ASSERT, so that a
// worker which finds a fault stays in step with the others.

#include <tensorlite/tensorlite.h>

#include "strategy/facts.h"
#include "support/matchers.h"
#include "support/replicas.h"

namespace tensorlite::test {

inline Strategy workers(const std::string& compression = "none") {
  return MultiWorkerStrategy({.compression = compression});
}

inline bool is_last_worker() { return workers().worker_index() + 1 == workers().worker_count(); }

/// Whether all workers have the same bits.
inline bool is_same_everywhere(const StateDict& state) {
  std::uint64_t hash = 0;
  for (const auto& entry : state) {
    hash = detail::hash_of(entry.second, hash);
  }
  const auto own = static_cast<double>(hash >> 20);
  return workers().sum_over_workers({own})[0] ==
         own * static_cast<double>(workers().worker_count());
}

inline Tensor squared_error(const nn::Sequential& model, const Batch& batch) {
  return mse_loss(model(batch[0]), batch[1]);
}

/// With a `width` of 400, its gradients fill two buckets.
inline nn::Sequential perceptron(std::int64_t width) {
  manual_seed(1);
  return nn::Sequential{nn::Linear(6, width),     nn::Tanh(),
                        nn::Linear(width, width), nn::Tanh(),
                        nn::Linear(width, 50),    nn::Linear(50, 1)};
}

inline constexpr double weights_at_400 = 7 * 400 + 401 * 400 + 401 * 50 + 51;

inline Batch examples(std::int64_t rows) {
  manual_seed(2);
  const Tensor x = randn({rows, 6});
  return {x, sin(sum(x, 1)).reshape({rows, 1})};
}

inline Trainer trainer_of(std::int64_t width, const Strategy& strategy) {
  return {perceptron(width),
          squared_error,
          {.optimizer = optim::SGD{.learning_rate = 0.01}, .strategy = strategy}};
}

/// The distance between two models' weights.
inline double distance(const StateDict& a, const StateDict& b) {
  double squares = 0;
  for (const auto& entry : a) {
    if (entry.first.starts_with("model.")) {
      squares += sum(square(entry.second.to(float64) - b.at(entry.first))).item();
    }
  }
  return std::sqrt(squares);
}

}  // namespace tensorlite::test
