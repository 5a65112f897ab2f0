#include "strategy/conformance.h"

#include "workers/every/job.h"

namespace tensorlite::test {
namespace {

/// The workers take turns to judge, since they all have the same outcome.
void expect_conforming(const std::vector<std::string>& names, const Strategy& strategy) {
  std::vector<StateDict> outcomes;
  for (const std::string& name : names) {
    outcomes.push_back(run_scenario(name, strategy));
    EXPECT_TRUE(is_same_everywhere(outcomes.back())) << name;
  }
  for (auto turn = strategy.worker_index(); turn < std::ssize(names);
       turn += strategy.worker_count()) {
    EXPECT_TRUE(conforms_as(strategy, names[turn], outcomes[turn]));
  }
}

TEST(Conformance, Holds) { expect_conforming(scenario_names_for(workers()), workers()); }

TEST(Conformance, FailsWhenOneWorkerScalesItsGradient) {
  EXPECT_THAT(conforms("mean", run_scenario("mean", workers(), Fault::scaled_gradient)).message(),
              ::testing::HasSubstr("differs"));
}

TEST(OnCpus, ConformanceHoldsWhenWorkersHaveDifferentNumbersOfReplicas) {
  StrategyOptions options;
  for (int index = 0; index < 3 - workers().worker_index() % 3; ++index) {
    options.devices.emplace_back(Device::Kind::cpu, index);
  }
  expect_conforming({"batch_norm_small_batches", "two_dropouts", "masked_mean", "sparse_embedding",
                     "sparse_embedding_for_all_rows", "rows_against_rows", "weight_penalty",
                     "speech_example", "wide", "tiled", "transformer"},
                    MultiWorkerStrategy(options));
}

}  // namespace
}  // namespace tensorlite::test
