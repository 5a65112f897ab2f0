#include "strategy/conformance.h"

#include "cuda/step/support.h"
#include "strategy/outcome.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

/// The larger models are with the tests of their layers.
std::vector<std::string> small_scenarios() {
  std::vector<std::string> names = scenario_names();
  names.resize(names.size() - example_scenarios().size() - network_scenarios().size());
  return names;
}

using GpuConformance = ::testing::TestWithParam<std::string>;

TEST_P(GpuConformance, HoldsOnOneTwoAndFourGpus) {
  for (const int count : {1, 2, 4}) {
    EXPECT_TRUE(conforms_closely(GetParam(), run_scenario(GetParam(), on_gpus(count))))
        << count << " GPUs";
  }
}

INSTANTIATE_TEST_SUITE_P(Scenarios, GpuConformance, ::testing::ValuesIn(small_scenarios()),
                         [](const auto& scenario) { return scenario.param; });

TEST(GpuReplicas, ShareAGpuAndRepeatToTheBit) {
  const Device last = gpu_replicas(2).back();
  for (const char* name :
       {"batch_norm", "two_dropouts", "sparse_embedding_small_batches", "clipping"}) {
    for (const std::vector<Device>& list :
         {std::vector<Device>{"cuda:0", "cuda:0"}, {last, "cuda:0", last}}) {
      const StateDict outcome = run_scenario(name, MirroredStrategy({.devices = list}));
      EXPECT_TRUE(conforms_closely(name, outcome)) << list.size() << " replicas";
      EXPECT_THAT(run_scenario(name, MirroredStrategy({.devices = list})), IsExactly(outcome));
    }
  }
}

TEST(GpuReplicas, FailTheSuiteWhenOneScalesItsGradientOrDropsARow) {
  for (const Fault fault : {Fault::scaled_gradient, Fault::dropped_row}) {
    EXPECT_FALSE(conforms_closely("masked_mean", run_scenario("masked_mean", on_gpus(2), fault)));
  }
}

}  // namespace
}  // namespace tensorlite::test
