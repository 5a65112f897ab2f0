#include "strategy/peers.h"

#include <tensorlite/core/creation.h>

#include <algorithm>
#include <cstring>

#include "core/fail.h"
#include "core/raw_bytes.h"
#include "core/row_tree.h"
#include "core/thread_state.h"
#include "strategy/packing.h"
#include "strategy/strategy_impl.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tensorlite::detail {
namespace {

class Alone final : public Peers {
 public:
  [[nodiscard]] int index() const override { return 0; }
  [[nodiscard]] int count() const override { return 1; }
  [[nodiscard]] std::vector<std::string> gather(std::string_view /*purpose*/,
                                                std::string_view bytes) override {
    return {std::string(bytes)};
  }
  void guard(const std::function<void()>& work) override { work(); }
};

/// Takes the first line off `facts`, as its name and its value.
std::pair<std::string_view, std::string_view> take_fact(std::string_view& facts) {
  const std::string_view line = facts.substr(0, facts.find('\n'));
  facts.remove_prefix(std::min(facts.size(), line.size() + 1));
  const std::size_t tab = line.find('\t');
  return {line.substr(0, tab), line.substr(tab + 1)};
}

}  // namespace

std::string first_difference(std::string_view chiefs, std::string_view others, int worker) {
  auto first = take_fact(chiefs);
  auto second = take_fact(others);
  while (first == second && !(chiefs.empty() && others.empty())) {
    first = take_fact(chiefs);
    second = take_fact(others);
  }
  return first.first == second.first
             ? text("{} is {} on worker 0 and {} on worker {}", first.first, first.second,
                    second.second, worker)
             : text("worker 0 has {} where worker {} has {}", first.first, worker, second.first);
}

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
    if (all[worker] != all[0]) {
      fail("the workers differ: {}. Start them all with the same program, model, data and seed.",
           first_difference(all[0], all[worker], worker));
    }
  }
}

std::optional<Checkpoint> Peers::from_chief(
    std::string_view purpose, const std::function<std::optional<Checkpoint>()>& load) {
  std::optional<Checkpoint> checkpoint = index() == 0 ? load() : std::nullopt;
  if (count() == 1) {
    return checkpoint;
  }
  const std::string sent = gather(purpose, checkpoint ? pack(*checkpoint) : "")[0];
  return index() == 0 || sent.empty() ? checkpoint : unpack_checkpoint(sent);
}

std::vector<double> Peers::share_rows(
    std::string_view purpose, std::int64_t rows,
    const std::function<std::vector<double>(std::int64_t first, std::int64_t count)>& compute) {
  const RowRange own = rows_of({index(), count()}, rows);
  std::vector<double> values = compute(own.first, own.count);
  if (count() == 1) {
    return values;
  }
  const std::vector<std::string> parts = gather(purpose, as_text(std::as_bytes(std::span(values))));
  values.clear();
  for (const std::string& part : parts) {
    values.resize(values.size() + part.size() / sizeof(double));
    std::ranges::copy(part, reinterpret_cast<char*>(values.data() + values.size()) - part.size());
  }
  return values;
}

std::uint64_t hash_of(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH64(bytes.data(), bytes.size(), seed);
}

std::uint64_t hash_of(const Tensor& tensor, std::uint64_t seed) {
  const PlainOps plain;
  const std::string kind = describe(tensor);
  const Tensor values = tensor.detach().to(Device()).contiguous();
  return hash_of(bytes_to_read(values), hash_of(std::as_bytes(std::span(kind)), seed));
}

}  // namespace tensorlite::detail
