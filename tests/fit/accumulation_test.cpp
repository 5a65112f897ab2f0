#include <tensorlite/tensorlite.h>

#include "support/files.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

Trainer trainer_for(std::int64_t accumulate_steps, const optim::Schedule& schedule = {}) {
  manual_seed(1);
  return {nn::Sequential{nn::Linear(3, 4), nn::Tanh(), nn::Linear(4, 1)},
          [](auto& net, const Batch& batch) { return mse_loss(net(batch[0]), batch[1]); },
          {.optimizer = optim::SGD{.learning_rate = 0.2, .momentum = 0.5},
           .schedule = schedule,
           .clip_norm = 2,
           .accumulate_steps = accumulate_steps}};
}

Dataset rows(std::int64_t count, std::int64_t batch_size) {
  const Tensor x = sin(arange(3 * count).reshape({count, 3}));
  return Dataset::from_tensors({x, square(sum(x, 1, true))}).batch(batch_size);
}

void expect_same_weights(const Trainer& actual, const Trainer& expected) {
  const StateDict state = actual.state_dict();
  for (const auto& entry : expected.state_dict()) {
    if (entry.first.starts_with("model.") || entry.first.starts_with("optimizer.")) {
      EXPECT_THAT(state.at(entry.first), IsCloseTo(entry.second)) << entry.first;
    }
  }
}

TEST(Accumulation, OfUnevenBatchesIsTheLargeBatch) {
  Trainer whole = trainer_for(1);
  Trainer parts = trainer_for(2);
  fit(whole, rows(33, 64), {.epochs = 3});
  fit(parts, rows(33, 32), {.epochs = 3});
  expect_same_weights(parts, whole);
}

TEST(Accumulation, IsAppliedWhenFitEndsInsideAWindowAndThenStartsAfresh) {
  Trainer whole = trainer_for(1);
  Trainer parts = trainer_for(4);
  for (int run = 0; run < 2; ++run) {
    fit(whole, rows(23, 16));
    fit(parts, rows(23, 4));
    expect_same_weights(parts, whole);
  }
}

TEST(Accumulation, IsAppliedWhenFitIsStoppedAndStillResumesToTheSameBits) {
  const TempDir folder;
  FitOptions options{.steps = 11, .checkpoint = folder / "run"};
  options.progress = [](const FitProgress& progress) { return progress.steps < 6; };
  Trainer stopped = trainer_for(4);
  fit(stopped, rows(23, 4), options);
  Trainer whole = trainer_for(1);
  fit(whole, rows(23, 16));
  expect_same_weights(stopped, whole);

  Trainer resumed = trainer_for(4);
  fit(resumed, rows(23, 4), {.steps = 11, .checkpoint = options.checkpoint, .resume = true});
  Trainer unbroken = trainer_for(4);
  fit(unbroken, rows(23, 4), {.steps = 11});
  EXPECT_THAT(resumed.state_dict(), IsExactly(unbroken.state_dict()));
}

TEST(Accumulation, GivesTheScheduleTheStepsThatFitCounts) {
  Trainer whole = trainer_for(1, optim::CosineSchedule{25});
  Trainer parts = trainer_for(4, optim::CosineSchedule{100});
  fit(whole, rows(16, 16), {.steps = 25});
  fit(parts, rows(16, 4), {.steps = 100});
  expect_same_weights(parts, whole);
  EXPECT_EQ(parts.optimizer().learning_rate(), 0);

  std::vector<std::int64_t> asked;
  const auto schedule = [&](std::int64_t step) {
    asked.push_back(step);
    return 1.0;
  };
  Trainer first = trainer_for(4, schedule);
  fit(first, rows(16, 4), {.steps = 6});
  Trainer second = trainer_for(1, schedule);
  second.load_state_dict(first.state_dict());
  fit(first, rows(16, 4), {.steps = 5});
  fit(second, rows(16, 4), {.steps = 2});
  EXPECT_THAT(asked, ::testing::ElementsAre(0, 4, 6, 10, 6, 7));
}

}  // namespace
}  // namespace tensorlite::test
