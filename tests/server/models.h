#pragma once

// What the tests of parameter servers train.

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/layers.h>
#include <tensorlite/nn/losses.h>
#include <tensorlite/nn/normalization.h>
#include <tensorlite/train/trainer.h>

#include "support/matchers.h"
#include "support/replicas.h"

namespace tensorlite::test {

/// Has a table and a matrix that are split over servers, and buffers.
struct Recommender : nn::Module<Recommender> {
  nn::Embedding table;
  nn::Linear hidden;
  nn::BatchNorm norm{80, {.epsilon = 0.1}};
  nn::Linear head{80, 1};

  explicit Recommender(std::int64_t rows = 500, std::int64_t width = 64)
      : table(rows, width, {.sparse = true}), hidden(width, 80, {.bias = false}) {}
  void members(nn::Members& members) {
    members.module("table", table);
    members.module("hidden", hidden);
    members.module("norm", norm);
    members.module("head", head);
  }
  [[nodiscard]] Tensor forward(const Tensor& pairs) const {
    return head(tanh(norm(hidden(table(pairs.select(1, 0)) * table(pairs.select(1, 1))))));
  }
};

inline Trainer trainer_for(const Recommender& model, const Strategy& strategy,
                           TrainerOptions options = {
                               .optimizer = optim::SGD{.learning_rate = 0.03, .momentum = 0.5}}) {
  options.strategy = strategy;
  options.seed = 1;
  return {
      model,
      [](const Recommender& net, const Batch& batch) { return mse_loss(net(batch[0]), batch[1]); },
      options};
}

inline Recommender seeded_recommender(std::int64_t rows = 500, std::int64_t width = 64) {
  manual_seed(1);
  return Recommender(rows, width);
}

inline Batch ratings(std::int64_t step, std::int64_t table_rows = 500, std::int64_t rows = 110) {
  manual_seed(100 + step);
  return {randint(0, table_rows, {rows, 2}), randn({rows, 1})};
}

inline void train_until(Trainer& trainer, std::int64_t steps, std::int64_t table_rows = 500) {
  while (trainer.steps() < steps) {
    trainer.step(ratings(trainer.steps(), table_rows));
  }
}

inline StateDict state_after(std::int64_t steps, const Strategy& strategy) {
  Trainer trainer = trainer_for(seeded_recommender(), strategy);
  train_until(trainer, steps);
  return trainer.state_dict();
}

/// Counts the rows that are trained on: under `counting`, each use of row r adds 1 to element r.
struct Tally : nn::Module<Tally> {
  Tensor counts;
  explicit Tally(std::int64_t rows) : counts(zeros({rows}).set_requires_grad()) {}
  void members(nn::Members& members) { members.parameter("counts", counts); }
};

inline Trainer counting(
    const Tally& tally, const Strategy& strategy, std::function<void()> in_loss = [] {}) {
  return {tally,
          [in_loss = std::move(in_loss)](const Tally& model, const Batch& batch) {
            in_loss();
            return -sum(index_select(model.counts, 0, batch[0]));
          },
          {.optimizer = optim::SGD{.learning_rate = 1}, .strategy = strategy, .seed = 1}};
}

/// Step n counts row n.
inline void count_until(Trainer& trainer, std::int64_t steps) {
  while (trainer.steps() < steps) {
    trainer.step({tensor({trainer.steps()})});
  }
}

}  // namespace tensorlite::test
