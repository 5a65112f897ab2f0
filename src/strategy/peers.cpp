#include <tensorlite/strategy/peers.h>

#include <algorithm>
#include <numeric>

#include "core/row_tree.h"
#include "strategy/facts.h"
#include "strategy/packing.h"
#include "strategy/strategy_impl.h"

namespace tensorlite {
namespace {

using detail::StrategyImpl;

class Alone final : public Peers {
 public:
  [[nodiscard]] int index() const override { return 0; }
  [[nodiscard]] int count() const override { return 1; }
  [[nodiscard]] bool may_change() const override { return false; }
  [[nodiscard]] std::vector<std::string> gather_shares(
      std::string_view /*purpose*/, const std::function<std::string(int, int)>& give) override {
    return {give(0, 1)};
  }
  void guard(const std::function<void()>& work) override { work(); }
};

}  // namespace

Peers& Peers::of(const Strategy& strategy) {
  static constinit Alone alone;
  Peers* const peers = StrategyImpl::of(strategy).peers();
  return peers != nullptr ? *peers : alone;
}

bool Peers::any(std::string_view purpose, bool says_so) {
  return count() == 1 ? says_so : std::ranges::count(gather(purpose, says_so ? "y" : ""), "y") > 0;
}

void Peers::require_same(std::string_view purpose, std::string_view facts) {
  const std::vector<std::string> all = gather(purpose, facts);
  for (int worker = 1; worker < count(); ++worker) {
    const std::string_view own = worker == index() ? facts : all[worker];
    detail::require_same_facts(all[0], own.empty() ? all[0] : own, worker);
  }
}

std::optional<Checkpoint> Peers::from_chief(
    std::string_view purpose, const std::function<std::optional<Checkpoint>()>& load) {
  std::optional<Checkpoint> checkpoint = index() == 0 ? load() : std::nullopt;
  if (count() == 1) {
    return checkpoint;
  }
  const std::string sent = gather(purpose, checkpoint ? detail::pack(*checkpoint) : "")[0];
  return index() == 0 || sent.empty() ? checkpoint : detail::unpack_checkpoint(sent);
}

std::vector<double> Peers::share_rows(
    std::string_view purpose, std::int64_t rows,
    const std::function<std::vector<double>(std::int64_t first, std::int64_t count)>& compute) {
  if (count() == 1) {
    return compute(0, rows);
  }
  const std::vector<std::string> parts = gather_shares(purpose, [&](int share, int shares) {
    const detail::RowRange own = detail::rows_of({std::min(share, shares - 1), shares}, rows);
    const std::vector<double> some =
        share < shares ? compute(own.first, own.count) : std::vector<double>();
    return std::string(detail::as_text(some));
  });
  return detail::values_in<double>(std::accumulate(parts.begin(), parts.end(), std::string()));
}

void introduce_run(const Strategy& strategy, std::string_view facts) {
  StrategyImpl::of(strategy).describe_run(facts);
}

std::vector<double> agreed_values(const Strategy& strategy, std::vector<double> values) {
  return StrategyImpl::of(strategy).agreed(std::move(values));
}

}  // namespace tensorlite
