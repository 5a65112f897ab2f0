#include "tables/estimator/blend.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tables/estimator/linear_fit.h"
#include "tables/estimator/trend.h"

namespace tensorlite::detail {
namespace {

/// Shares are whole parts, so that a model of next to no use gets none and costs nothing.
constexpr int parts = 20;

std::vector<double> blend_of(const std::vector<std::vector<double>>& outcomes,
                             const std::vector<int>& shares) {
  std::vector<double> blended(outcomes[0].size());
  for (std::size_t kind = 0; kind < shares.size(); ++kind) {
    for (std::size_t i = 0; i < blended.size(); ++i) {
      blended[i] += outcomes[kind][i] * shares[kind] / parts;
    }
  }
  return blended;
}

/// Moves one part at a time from kind to kind while that lowers the loss, which is convex.
std::vector<int> best_shares(const TrainingSet& set,
                             const std::vector<std::vector<double>>& outcomes, RowSpan rows) {
  std::vector<int> shares(outcomes.size());
  shares.back() = parts;
  double loss = set.loss(blend_of(outcomes, shares), rows);
  for (bool improved = true; std::exchange(improved, false);) {
    for (std::size_t move = 0; move < shares.size() * shares.size(); ++move) {
      std::vector<int> moved = shares;
      ++moved[move % shares.size()];
      if (--moved[move / shares.size()] < 0 || moved == shares) {
        continue;
      }
      const double moved_loss = set.loss(blend_of(outcomes, moved), rows);
      if (moved_loss < loss) {
        loss = moved_loss;
        shares = std::move(moved);
        improved = true;
      }
    }
  }
  return shares;
}

}  // namespace

Blend choose_blend(const Stage& stage) {
  const TrainOptions& options = stage.options();
  const TrainingSet& set = stage.set();
  const Recipe& recipe = stage.recipe();
  std::vector<std::vector<double>> outcomes;
  outcomes.reserve(recipe.settings());
  for (std::int64_t setting = 0; setting < recipe.settings(); ++setting) {
    outcomes.push_back(stage.outcomes(setting));
  }
  ForestChoice forest =
      choose_forest(set, recipe.folds(), options.seed, options.strategy.threads());
  if (forest.growth.trees > 0) {
    outcomes.push_back(std::move(forest.outcomes));
  }
  LinearChoice linear = choose_linear(set, recipe.folds());
  outcomes.push_back(std::move(linear.outcomes));
  const std::vector<int> own = best_shares(set, outcomes, validation_rows_of(recipe.folds()));
  const std::vector<double> agreed = agreed_values(options.strategy, {own.begin(), own.end()});
  Blend blend{.picks = {},
              .forest_share = forest.growth.trees > 0 ? agreed[recipe.settings()] / parts : 0,
              .growth = forest.growth,
              .linear_share = agreed.back() / parts,
              .penalty = linear.penalty,
              .outcomes = blend_of(outcomes, {agreed.begin(), agreed.end()})};
  for (std::int64_t setting = 0; setting < recipe.settings(); ++setting) {
    if (agreed[setting] > 0) {
      blend.picks.push_back({setting, agreed[setting] / parts, stage.kept_round(setting)});
    }
  }
  return blend;
}

FittedModel assemble(const Stage& stage, const Blend& blend) {
  const TrainingSet& set = stage.set();
  const std::vector<Seat>& seats = stage.recipe().seats();
  FittedModel model = set.model;
  for (const Pick& pick : blend.picks) {
    const auto copies =
        static_cast<double>(std::ranges::count(seats, pick.setting, &Seat::setting));
    for (std::size_t seat = 0; seat < seats.size(); ++seat) {
      if (seats[seat].setting == pick.setting) {
        model.members.push_back({stage.kept(seat), pick.share / copies});
      }
    }
  }
  model.linear = fit_linear(set, blend.penalty);
  if (blend.forest_share > 0) {
    model.forest = fit_forest(set, blend.growth, stage.options().seed);
  }
  model.linear_share = blend.linear_share;
  (model.forest.trees() > 0 ? model.forest_share : model.linear_share) += blend.forest_share;
  model.trends = fit_trends(model, set);
  return model;
}

}  // namespace tensorlite::detail
