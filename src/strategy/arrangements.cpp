#include "strategy/arrangements.h"

#include <algorithm>

namespace tensorlite::detail {

std::vector<Arrangement> arrangements_for(const StrategyImpl& strategy, const Cost& cost,
                                          Schedule schedule) {
  const bool has_rows = std::ranges::any_of(schedule.placements, &Placement::by_rows);
  // Leaves out the replicas that would find no block.
  const auto arrange = [&](int replicas, int threads) {
    schedule.replicas = replicas;
    const std::vector<RowRange> shares = schedule.rows_by_replica();
    const auto busy = static_cast<int>(std::max<std::int64_t>(
        std::ranges::count_if(shares, [](RowRange share) { return share.count > 0; }), 1));
    const auto most = static_cast<double>(std::ranges::max(shares, {}, &RowRange::count).count);
    return Arrangement{
        busy, threads,
        cost.microseconds(busy, threads, most / std::max(static_cast<double>(schedule.rows), 1.0))};
  };
  if (strategy.named_replicas() > 1 && has_rows) {
    return {{strategy.named_replicas(), strategy.threads()}};
  }

  // The estimates are rough. More cores have to promise a clear gain to come first, and only a
  // clear loss rules them out.
  constexpr double clear_gain = 0.9;
  constexpr double clear_loss = 1.15;
  const Arrangement alone = arrange(1, 1);
  const bool may_mirror = has_rows && strategy.name() != "single" && strategy.named_replicas() == 0;
  std::vector<Arrangement> all;
  const auto consider = [&](Arrangement one) {
    if (one.microseconds < clear_loss * alone.microseconds &&
        one.microseconds != alone.microseconds) {
      all.push_back(one);
    }
  };
  for (int threads = strategy.threads(); threads > 1; threads -= threads / 2) {
    const Arrangement mirrored = arrange(may_mirror ? threads : 1, threads);
    if (mirrored.replicas > 1) {
      consider(arrange(mirrored.replicas, threads));
    }
    if (mirrored.replicas == 1 || strategy.name() != "mirrored") {
      consider(arrange(1, threads));
    }
  }
  std::ranges::stable_sort(all, {}, &Arrangement::microseconds);
  const bool gains = !all.empty() && all[0].microseconds < clear_gain * alone.microseconds;
  all.insert(gains ? all.end() : all.begin(), alone);
  return all;
}

}  // namespace tensorlite::detail
