// The tuner is given times, so no clock is read here.

#include "strategy/tuner.h"

#include <gmock/gmock.h>

namespace tensorlite::test {
namespace {

using detail::Arrangement;
using detail::Tuner;

/// Runs for about `seconds`. Returns the time taken over the least that would have been possible.
double run_for(Tuner& tuner, const std::vector<double>& times, double seconds) {
  const double fastest = std::ranges::min(times);
  double spent = 0;
  double runs = 0;
  for (; spent < seconds; ++runs) {
    const double time = times[tuner.choice()];
    tuner.observe(time);
    spent += time;
  }
  return spent / (runs * fastest);
}

const std::vector<Arrangement> two_then_one{{2, 2, 30}, {1, 1, 45}};

TEST(Tuner, SoonLeavesAnEstimateThatWasWrong) {
  Tuner tuner(two_then_one, 1e-3);
  EXPECT_LT(run_for(tuner, {59e-6, 50e-6}, 3), 1.03);
}

TEST(Tuner, SpendsLittleOnTrialsThatLose) {
  for (const double step : {5e-5, 0.01, 0.3}) {
    Tuner tuner(std::vector<Arrangement>{{16, 16, 1}, {1, 16, 1.3}, {8, 8, 2}, {1, 1, 14}}, 1e-3);
    EXPECT_LT(run_for(tuner, {step, 1.5 * step, 2 * step, 15 * step}, std::max(20.0, 3000 * step)),
              1.015)
        << step;
  }
}

TEST(Tuner, FollowsAMachineThatBecomesBusyAndFreeAgain) {
  Tuner tuner(two_then_one, 1e-3);
  EXPECT_LT(run_for(tuner, {30e-6, 50e-6}, 10), 1.01);
  EXPECT_LT(run_for(tuner, {150e-6, 50e-6}, 10), 1.03);
  EXPECT_LT(run_for(tuner, {30e-6, 50e-6}, 30), 1.06);
}

TEST(Tuner, SoonComesBackAfterAPassingDisturbance) {
  Tuner tuner(two_then_one, 1e-3);
  run_for(tuner, {3e-3, 5e-3}, 10);
  ASSERT_LT(run_for(tuner, {6e-3, 5e-3}, 0.15), 1.19);  // Staying would give 1.2.
  EXPECT_LT(run_for(tuner, {3e-3, 5e-3}, 1), 1.15);
}

}  // namespace
}  // namespace tensorlite::test
