#include <tensorlite/optim/plateau.h>

#include <cmath>

#include "optim/optimizer_state.h"
#include "optim/rules.h"

namespace tensorlite::optim {

bool ReduceOnPlateau::step(const Optimizer& optimizer, double score) {
  detail::check_decay("ReduceOnPlateau's factor", factor);
  const double gain = maximize ? score - best : best - score;
  const bool is_better =
      std::isfinite(best) ? gain > threshold * std::abs(best) : !std::isnan(score);
  best = is_better ? score : best;
  bad_scores = is_better || cooling > 0 ? 0 : bad_scores + 1;
  cooling = std::max<std::int64_t>(cooling - 1, 0);
  if (bad_scores <= patience) {
    return false;
  }
  bad_scores = 0;
  cooling = cooldown;
  const double rate = detail::OptimizerState::of(optimizer).unscheduled_rate();
  if (rate > min_learning_rate) {
    optimizer.set_learning_rate(std::max(rate * factor, min_learning_rate));
  }
  return rate > min_learning_rate;
}

}  // namespace tensorlite::optim
