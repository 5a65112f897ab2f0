#include "strategy/conformance.h"

#include "support/matchers.h"
#include "support/replicas.h"

namespace tensorlite::test {
namespace {

using Conformance = ::testing::TestWithParam<std::string>;

TEST_P(Conformance, HoldsForMirroredReplicas) {
  for (const int replicas : {2, 3, 5, 8}) {
    EXPECT_TRUE(conforms(GetParam(), run_scenario(GetParam(), mirrored(replicas))))
        << replicas << " replicas";
  }
}

TEST_P(Conformance, HoldsForStrategiesThatChooseForThemselves) {
  for (const char* name : {"auto", "single", "mirrored"}) {
    EXPECT_TRUE(conforms(GetParam(), run_scenario(GetParam(), make_strategy(name)))) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(Scenarios, Conformance, ::testing::ValuesIn(scenario_names()),
                         [](const auto& scenario) { return scenario.param; });

TEST(ConformanceSuite, FailsWhenOneReplicaScalesItsGradientOrDropsARow) {
  for (const Fault fault : {Fault::scaled_gradient, Fault::dropped_row}) {
    for (const char* name : {"mean", "masked_mean", "batch_norm", "clipping"}) {
      EXPECT_TRUE(conforms(name, run_scenario(name, one_thread(), fault)));
      for (const int replicas : {2, 3, 8}) {
        EXPECT_THAT(conforms(name, run_scenario(name, mirrored(replicas), fault)).message(),
                    ::testing::HasSubstr("differs"));
      }
    }
  }
}

TEST(ConformanceSuite, FailsWhenOnlyTheOrderOfASumChanges) {
  for (const char* name : {"mean", "masked_mean", "batch_norm", "clipping"}) {
    const StateDict outcome = run_scenario(name, mirrored(2), Fault::other_order);
    EXPECT_FALSE(conforms(name, outcome));
    EXPECT_TRUE(conforms_closely(name, outcome));
  }
}

TEST(ConformanceSuite, FailsWhenARunningStatisticDrifts) {
  const StateDict outcome = run_scenario("batch_norm", one_thread());
  outcome.at("state.model.batch_norm.running_var") *= 1 + 2e-7;
  EXPECT_FALSE(conforms("batch_norm", outcome));
}

}  // namespace
}  // namespace tensorlite::test
