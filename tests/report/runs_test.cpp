// What real runs record. Sleeping gives a time its lower bound; nothing here has an upper one.

#include <thread>

#include "cuda/step/support.h"
#include "support/matchers.h"
#include "train/report/meter.h"

namespace tensorlite::test {
namespace {

using detail::Timings;

constexpr int steps = 10;

void nap() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }
Batch rows(std::int64_t count) { return {randn({count, 200}), randn({count, 100})}; }

Timings after_steps(Trainer& trainer, const std::function<Batch(int)>& batch) {
  for (int step = 0; step <= steps; ++step) {
    trainer.step(batch(step));
  }
  return *trainer.report().timings;
}

TEST(Meter, TakesTheTimeBetweenStepsAsInput) {
  Trainer trainer(perceptron({200, 100}), squared_error);
  const Timings timings = after_steps(trainer, [](int) { return nap(), rows(64); });
  EXPECT_EQ(timings.steps, steps);
  EXPECT_EQ(timings.input_kind, InputKind::own_loop);
  EXPECT_GE(timings.input, steps * 1e-3);
  EXPECT_EQ(timings.unreplayed_steps + timings.reading_steps, 0);
  // The layer and its weights' gradient are a product each, and the rest is small beside them.
  EXPECT_NEAR(timings.flops / (steps * 2 * 2.0 * 64 * 200 * 100), 1, 0.02);
  EXPECT_GT(trainer.report().peak_gflops, 0);
}

TEST(Meter, DoesNotTakeEvaluationAsInput) {
  Trainer trainer(perceptron({200, 100}), squared_error);
  const Timings timings = after_steps(trainer, [&](int) {
    static_cast<void>(trainer.evaluate(rows(4)));
    return nap(), rows(4);
  });
  EXPECT_EQ(timings.input, 0);
  EXPECT_GE(timings.other, steps * 1e-3);
}

TEST(Meter, TakesTheInputOfFitFromItsDataset) {
  Trainer trainer(perceptron({200, 100}), squared_error);
  const Dataset data = Dataset::from_tensors({randn({8, 200}), randn({8, 100})}).batch(4);
  const FitProgress done =
      fit(trainer, data.map([](const Batch& batch) { return nap(), batch; }),
          {.steps = steps + 1, .progress = [](const FitProgress&) { return nap(), true; }});
  const Timings timings = *trainer.report().timings;
  EXPECT_EQ(timings.input_kind, InputKind::dataset);
  EXPECT_GE(timings.input, steps * 1e-3);
  EXPECT_LT(timings.input, done.input_seconds);
  EXPECT_GE(timings.other, steps * 1e-3);
  fit(trainer, data.prefetch());
  EXPECT_EQ(trainer.report().timings->input_kind, InputKind::prefetched);
}

TEST(Meter, CountsReadsAndStepsThatWereNotReplayed) {
  Trainer reading(perceptron({200, 100}), [](const nn::Sequential& net, const Batch& batch) {
    const Tensor loss = squared_error(net, batch);
    return loss.item() > 0 ? loss : -loss;
  });
  const Timings timings = after_steps(reading, [](int) { return rows(4); });
  EXPECT_EQ(timings.reading_steps, steps);
  EXPECT_GT(timings.reading_seconds, 0);

  Trainer changing(perceptron({200, 100}), squared_error);
  EXPECT_EQ(after_steps(changing, [](int step) { return rows(step + 2); }).unreplayed_steps, steps);
}

TEST(Meter, KnowsOfReplicasBeyondTheCores) {
  Trainer trainer(perceptron({200, 100}), squared_error,
                  {.strategy = MirroredStrategy({.devices = {"cpu:0", "cpu:1"}, .threads = 1})});
  const Timings timings = after_steps(trainer, [](int) { return rows(8); });
  EXPECT_EQ(timings.cpu_replicas, 2);
  EXPECT_EQ(timings.cores, 1);
  EXPECT_GT(timings.crowding, 1);
  EXPECT_THAT(trainer.report().devices, ::testing::ElementsAre(Device("cpu:0"), Device("cpu:1")));
}

TEST(ChooseHardware, RefusesANegativeLength) {
  Trainer trainer(perceptron({200, 100}), squared_error);
  EXPECT_ERROR(trainer.choose_hardware(rows(4), -1), "choose_hardware", "-1");
}

}  // namespace
}  // namespace tensorlite::test
