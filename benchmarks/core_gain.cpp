// Measures how many times as fast a step is on all cores as on one. Usage: core_gain [WORKLOAD...]
//
// The two take short turns in one process, so that a change in the machine's speed meets both. A
// third turn gives the ceiling: the steps that all cores take when each trains a model of its own.

#include <tensorlite/tensorlite.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <future>
#include <string>
#include <vector>

#include "timing.h"
#include "workloads.h"

namespace benchmarks {
namespace {

namespace tl = tensorlite;

constexpr int rounds = 21;
constexpr double seconds_a_turn = 0.1;
constexpr double seconds_to_settle = 1;

double steps_a_second_apart(std::vector<tl::Trainer>& trainers, const tl::Batch& batch) {
  std::vector<std::future<double>> runs;
  runs.reserve(trainers.size());
  for (tl::Trainer& trainer : trainers) {
    runs.push_back(std::async(std::launch::async, [&trainer, &batch] {
      return step_seconds(trainer, batch, seconds_a_turn);
    }));
  }
  double total = 0;
  for (std::future<double>& run : runs) {
    total += 1 / run.get();
  }
  return total;
}

void measure(const std::string& name) {
  const Workload workload = make_workload(name, {});
  const tl::Batch batch = workload.random_batch();
  const auto trainer_on = [&](const tl::Strategy& strategy) {
    tl::Trainer trainer(workload.model.clone(), workload.loss,
                        {.optimizer = adam, .strategy = strategy});
    trainer.step(batch);
    return trainer;
  };
  const tl::Strategy automatic = tl::Strategy();
  tl::Trainer together = trainer_on(automatic);
  std::vector<tl::Trainer> apart;
  apart.reserve(automatic.threads());
  for (std::int64_t core = 0; core < automatic.threads(); ++core) {
    apart.push_back(trainer_on(tl::OneDeviceStrategy({.threads = 1})));
  }
  step_seconds(together, batch, seconds_to_settle);

  std::vector<double> gains;
  std::vector<double> ceilings;
  for (int round = 0; round < rounds; ++round) {
    const double alone = step_seconds(apart[0], batch, seconds_a_turn);
    gains.push_back(alone / step_seconds(together, batch, seconds_a_turn));
    ceilings.push_back(alone * steps_a_second_apart(apart, batch));
  }
  std::ranges::sort(gains);
  std::printf("%-24s %.2fx, quartiles [%.2f, %.2f], ceiling %.2fx\n", name.c_str(), median(gains),
              gains[rounds / 4], gains[rounds * 3 / 4], median(ceilings));
  std::fflush(stdout);
}

}  // namespace
}  // namespace benchmarks

int main(int argc, char** argv) try {
  std::vector<std::string> names(argv + 1, argv + argc);
  if (names.empty()) {
    names = {"mlp:4-8-1:8",
             "mlp:16-32-16-1:128",
             "mlp:700-900-5:7",
             "mlp-small",
             "mlp-medium",
             "mlp-wide",
             "gelu-wide",
             "resmlp-small",
             "resmlp-medium",
             "pinn",
             "gpt-small",
             "gpt-long",
             "cnn",
             "resnet",
             "lstm-ctc"};
  }
  std::for_each(names.begin(), names.end(), benchmarks::measure);
} catch (const std::exception& error) {
  std::fprintf(stderr, "core_gain: %s\n", error.what());
  return 1;
}
