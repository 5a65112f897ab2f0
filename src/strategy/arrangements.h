#pragma once

#include <vector>

#include "compiler/cost.h"
#include "strategy/strategy_impl.h"

namespace tensorlite::detail {

/// One way to run a program on the CPU's cores. They all give the same bits.
struct Arrangement {
  int replicas = 1;
  int threads = 1;          // Those beyond the replicas work inside ops.
  double microseconds = 0;  // By estimate.
};

/// Those that `strategy` allows and that may be the fastest for the rows of `schedule`, the
/// likeliest first.
[[nodiscard]] std::vector<Arrangement> arrangements_for(const StrategyImpl& strategy,
                                                        const Cost& cost, Schedule schedule);

}  // namespace tensorlite::detail
