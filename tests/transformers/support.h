#pragma once

#include <tensorlite/autograd/gradcheck.h>

#include <limits>

#include "networks/support.h"
#include "transformers/reference.h"

namespace tensorlite::test {

constexpr double hidden = -std::numeric_limits<double>::infinity();

/// A sum in which each element counts differently, and which has second derivatives.
inline Tensor uneven_sum(const Tensor& y) {
  const Tensor factors = sin(arange(y.numel())).reshape(y.shape()).to(y.dtype());
  return sum(y * (factors + 0.25 * y));
}

/// Trains copies of `model` op by op, and replayed on one and on three replicas, on new batches.
template <class Model, class Loss>
void expect_replay_to_agree(const Model& model, const Loss& loss,
                            const std::function<Batch()>& new_batch) {
  const std::vector<Batch> batches{new_batch(), new_batch(), new_batch()};
  std::vector<Tensor> expected;
  for (const Mode mode : {Mode::eager, Mode::replayed, Mode::replicas}) {
    SCOPED_TRACE(static_cast<int>(mode));
    const Model own = model.clone();
    Trainer trainer =
        make_trainer(mode, own, loss, {.optimizer = optim::SGD{.learning_rate = 0.1}, .seed = 5});
    std::vector<Tensor> results;
    results.reserve(batches.size());
    for (const Batch& batch : batches) {
      results.push_back(trainer.step(batch).loss.clone());
    }
    manual_seed(6);  // For a loss that draws.
    results.push_back(trainer.evaluate(batches[0]));
    std::ranges::copy(own.parameters(), std::back_inserter(results));
    if (mode == Mode::eager) {
      expected = results;
      continue;
    }
    expect_all_near(results, expected, 1e-4);
    const TrainerReport report = trainer.report();
    EXPECT_EQ(report.replayed_steps, 2);
    EXPECT_EQ(report.replicas, mode == Mode::replicas ? 3 : 1);
  }
}

}  // namespace tensorlite::test
