// The promise beyond the conformance suite's counts: other machines, changing shapes and resuming.

#include <tensorlite/tensorlite.h>

#include "backends/cpu/isa.h"
#include "strategy/conformance.h"
#include "support/matchers.h"
#include "support/replicas.h"

namespace tensorlite::test {
namespace {

/// A change to a kernel or to the order of sums changes these. Any machine can record them anew.
const std::pair<const char*, const char*> recorded[] = {{"two_dropouts", "b1d2c02b9fe4cdd0"},
                                                        {"batch_norm", "f916c8c06b8d22a6"},
                                                        {"class_weighted", "63b1846f649a573f"},
                                                        {"wide", "3b925fdd9a90a58e"},
                                                        {"tiled", "1faa225e560af8e9"},
                                                        {"float64", "b3a3ffe0ca0e2364"},
                                                        {"second_derivatives", "23a5eee74737a77b"},
                                                        {"transformer", "8d08844c395c7d49"},
                                                        {"resnet", "d2e79b99184de526"},
                                                        {"recommender", "9c3253d41f69ab6c"},
                                                        {"speech_example", "4e3e18dc26cd1b87"},
                                                        {"images_example", "c0022413ecec13ab"}};

TEST(SameBits, OnEveryMachineThatFusesMultiplyAndAdd) {
  if (!detail::cpu::fuses_multiply_add()) {
    GTEST_SKIP() << "needs AVX2, AVX-512 or NEON";
  }
  for (const auto& scenario : recorded) {
    EXPECT_EQ(fingerprint(run_scenario(scenario.first, one_thread())), scenario.second)
        << scenario.first;
  }
}

Tensor squared_error(const nn::Sequential& model, const Batch& batch) {
  return mse_loss(model(batch[0]), batch[1]);
}

Trainer trainer_on(const Strategy& strategy) {
  manual_seed(1);
  return {nn::Sequential{nn::Linear(7, 40), nn::GELU(), nn::Dropout(0.1), nn::Linear(40, 1)},
          squared_error,
          {.strategy = strategy, .clip_norm = 0.3, .accumulate_steps = 3}};
}

/// Every batch has a new size, so that no step is replayed.
void train_until(Trainer& trainer, std::int64_t steps) {
  while (trainer.steps() < steps) {
    manual_seed(trainer.steps());
    const std::int64_t rows = 90 + trainer.steps();
    trainer.step({randn({rows, 7}), randn({rows, 1})});
  }
}

TEST(SameBits, AfterAResumeOnOtherReplicasThoughTheShapesKeepChanging) {
  Trainer unbroken = trainer_on(one_thread());
  train_until(unbroken, 80);

  Trainer first = trainer_on(mirrored(3));
  train_until(first, 40);  // In the middle of an accumulation.
  Trainer second = trainer_on(mirrored(2));
  second.load_state_dict(first.state_dict());
  train_until(second, 80);
  EXPECT_THAT(second.state_dict(), IsExactly(unbroken.state_dict()));
  EXPECT_EQ(second.report().fingerprint, unbroken.report().fingerprint);
  EXPECT_NE(first.report().fingerprint, unbroken.report().fingerprint);
}

TEST(SameBits, InEvaluationAndPrediction) {
  manual_seed(2);
  const Batch batch{randn({1000, 7}), randn({1000, 1})};
  const Trainer alone = trainer_on(one_thread());
  for (const int replicas : {2, 3, 5, 8}) {
    const Trainer trainer = trainer_on(mirrored(replicas));
    EXPECT_THAT(trainer.evaluate(batch), IsExactly(alone.evaluate(batch)));
    EXPECT_THAT(trainer.predict(batch[0]), IsExactly(alone.predict(batch[0])));
  }
}

TEST(Fingerprint, TellsNamesShapesAndTheLastBitApart) {
  const std::string own = fingerprint({{"a", ones({2, 3})}});
  EXPECT_THAT(own, ::testing::MatchesRegex("[0-9a-f]{16}"));
  EXPECT_EQ(own, fingerprint({{"a", ones({3, 2}).t()}}));
  EXPECT_NE(own, fingerprint({{"b", ones({2, 3})}}));
  EXPECT_NE(own, fingerprint({{"a", ones({3, 2})}}));
  EXPECT_NE(own, fingerprint({{"a", full({2, 3}, std::nextafter(1.0F, 2.0F))}}));
}

}  // namespace
}  // namespace tensorlite::test
