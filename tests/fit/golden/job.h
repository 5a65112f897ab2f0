#pragma once

// What the checkpoints in this folder are of. See README.md.

#include <tensorlite/tensorlite.h>

namespace tensorlite::test::golden {

struct Model : nn::Module<Model> {
  nn::Embedding table{9, 12, {.sparse = true}};
  nn::Linear first{12, 12};
  nn::Linear second{12, 12};

  void members(nn::Members& members) {
    members.module("table", table);
    members.module("second", second);
    members.module("first", first);
  }
};

inline Trainer trainer_for(const Strategy& strategy, std::int64_t accumulate_steps) {
  return {Model(),
          [](const Model& net, const Batch& batch) {
            return mse_loss(net.second(tanh(net.first(net.table(batch[0])))), batch[1]);
          },
          {.optimizer = optim::Adam{.learning_rate = 0.05, .epsilon = 0.01},
           .strategy = strategy,
           .accumulate_steps = accumulate_steps}};
}

/// Returns the model's part of the state then.
inline StateDict train_until(Trainer& trainer, std::int64_t steps) {
  while (trainer.steps() < steps) {
    trainer.step(
        {(arange(6) + trainer.steps()) % 9, sin(arange(72).reshape({6, 12}) + trainer.steps())});
  }
  StateDict state = trainer.state_dict();
  std::erase_if(state, [](const auto& entry) { return !entry.first.starts_with("model."); });
  return state;
}

}  // namespace tensorlite::test::golden
