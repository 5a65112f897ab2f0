#include "tables/trees/boosting.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <limits>
#include <optional>

#include "data/shuffle.h"

namespace tensorlite::detail {
namespace {

constexpr std::int64_t least_rows = 40;
constexpr std::int64_t most_outputs = 32;
constexpr std::int64_t least_trees = 100;
constexpr std::int64_t most_trees = 1200;
/// In the units of Booster::tree_cost, for all the folds of a table of ordinary size.
constexpr double usual_budget = 2e9;
/// The trees are scored this many times, and that many scores without a gain end them.
constexpr std::int64_t rounds = 40;
constexpr std::int64_t patience = 4;

bool can_serve(const TrainingSet& set, const Fold& fold) {
  return std::ssize(fold.training) >= least_rows && set.model.target.outputs() <= most_outputs;
}

std::uint64_t key_of(std::int64_t seed, std::size_t booster) {
  return mix(mix(seed, hash_text("trees")), booster);
}

/// Calls `work` with each number below `count`, on at most `threads` threads.
template <class Work>
void share_out(std::size_t count, std::int64_t threads, const Work& work) {
  const std::size_t step = std::clamp<std::size_t>(threads, 1, count);
  const auto take_share = [&](std::size_t first) {
    for (std::size_t index = first; index < count; index += step) {
      work(index);
    }
  };
  std::vector<std::future<void>> others;
  for (std::size_t first = 1; first < step; ++first) {
    others.push_back(std::async(std::launch::async | std::launch::deferred, take_share, first));
  }
  take_share(0);
  for (std::future<void>& other : others) {
    other.get();
  }
}

}  // namespace

ForestChoice choose_forest(const TrainingSet& set, const std::vector<Fold>& folds,
                           std::int64_t seed, std::int64_t threads) {
  if (!can_serve(set, folds[0])) {
    return {};
  }
  std::vector<std::optional<Booster>> boosters(folds.size());
  share_out(folds.size(), threads,
            [&](std::size_t f) { boosters[f].emplace(set, folds[f], key_of(seed, f + 1)); });
  double cost = 0;
  for (const std::optional<Booster>& booster : boosters) {
    if (!booster.value().can_grow()) {
      return {};
    }
    cost += booster.value().tree_cost();
  }
  const double budget =
      usual_budget * std::max(1.0, std::sqrt(static_cast<double>(set.own_rows()) / 50'000));
  const double most = std::clamp<double>(
      std::min(budget / cost, 2.0 * static_cast<double>(set.own_rows())), least_trees, most_trees);
  const double first_rate = std::min(0.1, 20 / most);
  const double last_rate = std::min(0.4, 250 / most);
  const std::vector<std::int64_t> held_out = validation_rows_of(folds);
  ForestChoice choice;
  double lowest = std::numeric_limits<double>::infinity();
  for (std::int64_t round = 1, best = 0; round <= std::min(rounds, best + patience); ++round) {
    const Growth growth{std::llround(most * static_cast<double>(round) / rounds), first_rate,
                        (last_rate - first_rate) / most};
    share_out(folds.size(), threads, [&](std::size_t f) { boosters[f].value().grow(growth); });
    std::vector<double> outcomes;
    for (const std::optional<Booster>& booster : boosters) {
      std::ranges::copy(booster.value().outcomes(), std::back_inserter(outcomes));
    }
    if (const double loss = set.loss(outcomes, held_out); loss < lowest) {
      lowest = loss;
      best = round;
      choice = {growth, std::move(outcomes)};
    }
  }
  return choice;
}

Forest fit_forest(const TrainingSet& set, Growth growth, std::int64_t seed) {
  Fold all{all_rows(set.own_rows())};
  shuffle_rows(all.training, key_of(seed, 0));
  Booster booster(set, all, key_of(seed, 0));
  if (!booster.can_grow()) {
    return {};
  }
  growth.trees += growth.trees / 12;  // More rows bear more.
  booster.grow(growth);
  return booster.forest();
}

std::vector<double> rough_outcomes(const TrainingSet& set, const Fold& fold) {
  if (!can_serve(set, fold)) {
    return {};
  }
  Booster booster(set, fold, key_of(0, 0));
  if (!booster.can_grow()) {
    return {};
  }
  booster.grow({least_trees, 0.15});
  return booster.outcomes();
}

}  // namespace tensorlite::detail
