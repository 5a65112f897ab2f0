#include "tables/estimator/blend.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "tables/estimator/linear_fit.h"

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

/// A row that several folds held out has the mean of their answers, as the model will.
Calibration calibration_of(const TrainingSet& set, std::size_t target,
                           std::span<const double> outcomes, RowSpan rows) {
  const FittedTarget& fitted = set.model.target;
  const std::int64_t output = fitted.central(target);
  std::map<std::int64_t, Moments> errors;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    errors[rows[i]].add(outcomes[i * fitted.outputs() + output], 1);
  }
  std::vector<HeldOutRow> held_out;
  held_out.reserve(errors.size());
  for (const auto& entry : errors) {
    const std::int64_t row = entry.first;
    const double actual = set.held.targets[row * fitted.scales.size() + target];
    const double prediction =
        fitted.scales[target].predicted(set.label(row, output) + entry.second.mean);
    held_out.push_back({set.held.encoded.row(row), prediction, std::abs(prediction - actual)});
  }
  return calibrate(set.model.encoder, held_out);
}

}  // namespace

FittedModel blend(const TrainingSet& set, const std::vector<Fold>& folds,
                  const std::vector<Network>& networks, Peers& peers) {
  const std::size_t kinds = networks.size() / folds.size();
  std::vector<std::vector<double>> outcomes(kinds);
  for (std::size_t i = 0; i < networks.size(); ++i) {
    std::ranges::copy(set.outcomes(networks[i], folds[i / kinds].validation, peers),
                      std::back_inserter(outcomes[i % kinds]));
  }
  std::vector<std::int64_t> held_out;
  for (const Fold& fold : folds) {
    std::ranges::copy(fold.validation, std::back_inserter(held_out));
  }
  LinearFit linear = fit_linear(set, folds);
  outcomes.push_back(std::move(linear.outcomes));
  const std::vector<int> shares = best_shares(set, outcomes, held_out);

  FittedModel model = set.model;
  for (std::size_t i = 0; i < networks.size(); ++i) {
    if (shares[i % kinds] > 0) {
      model.members.push_back(
          {networks[i], shares[i % kinds] / static_cast<double>(parts * folds.size())});
    }
  }
  model.linear = std::move(linear.model);
  model.linear_share = shares.back() / static_cast<double>(parts);
  const std::vector<double> blended = blend_of(outcomes, shares);
  for (std::size_t target = 0; target < model.target.scales.size(); ++target) {
    model.calibrations.push_back(calibration_of(set, target, blended, held_out));
  }
  return model;
}

}  // namespace tensorlite::detail
