// Measures what the step report adds to each step of mlp-small.

#include <tensorlite/nn/losses.h>

#include <iostream>

#include "cuda/step/support.h"
#include "train/report/meter.h"

namespace tl = tensorlite;

namespace {

template <class Action>
double best_microseconds(const Action& action) {
  using Clock = std::chrono::steady_clock;
  constexpr int calls = 1000;
  double best = INFINITY;
  for (int round = 0; round < 40; ++round) {
    const Clock::time_point start = Clock::now();
    for (int call = 0; call < calls; ++call) {
      action();
    }
    best = std::min(best, std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  return best / calls;
}

}  // namespace

int main() {
  tl::Trainer trainer(tl::test::perceptron({32, 64, 32, 1}), tl::test::squared_error);
  const tl::Batch batch{tl::randn({128, 32}), tl::randn({128, 1})};
  const double step = best_microseconds([&] { trainer.step(batch); });

  const auto engine = tl::detail::backend_for({}).make_engine({});
  const tl::detail::StepFacts facts{.programs_run = 1};
  tl::detail::Meter meter;
  const tensorlite::StateDict none;
  auto& optimizer = tensorlite::detail::OptimizerState::of(trainer.optimizer());
  tensorlite::detail::Training training{none, optimizer, {optimizer, 1}};
  const auto team = tensorlite::detail::make_team_of_one(training);
  const double metering = best_microseconds([&] {
    meter.begin_step(*engine, false, {});
    meter.end_step(*engine, *team, facts);
  });
  std::cout << "a step takes " << step << " µs, of which the report " << metering
            << " µs: " << 100 * metering / step << "%\n";
}
