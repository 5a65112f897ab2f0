#include "tables/estimator/stage.h"

#include <tensorlite/core/creation.h>

#include <algorithm>
#include <cmath>

#include "core/fail.h"

namespace tensorlite::detail {
namespace {

constexpr const char* standings_name = "standings";

}  // namespace

Stage::Stage(const TrainingSet& set, Recipe recipe, const TrainOptions& options)
    : set_(set),
      options_(options),
      recipe_(std::move(recipe)),
      pack_(set, recipe_),
      standings_(recipe_.settings()),
      kept_(recipe_.seats().size()) {}

Trainer& Stage::trainer() {
  if (!trainer_) {
    trainer_.emplace(
        pack_, [](const Pack& pack, const Batch& batch) { return pack.loss(batch); },
        recipe_.trainer_options(pack_.networks()));
  }
  return *trainer_;
}

bool Stage::is_retired(std::int64_t setting) const {
  const Standing& standing = standings_[setting];
  return !recipe_.has_fixed_length() && (standing.scores_without_gain >= Recipe::patience ||
                                         (recipe_.folds().empty() && standing.round > 0));
}

void Stage::retire_settings() {
  for (std::int64_t setting = 0; setting < recipe_.settings(); ++setting) {
    if (is_retired(setting)) {
      pack_.retire(setting);
    }
  }
}

bool Stage::is_done() const { return steps() >= recipe_.steps() || pack_.in_training() == 0; }

bool Stage::ends_round() const {
  return (!recipe_.has_fixed_length() || !recipe_.folds().empty()) &&
         recipe_.rounds_after(steps()) > recipe_.rounds_after(steps() - 1);
}

Stage::Networks Stage::snapshots(const StateDict& weights) const {
  Networks networks(kept_.size());
  for (std::size_t seat = 0; seat < networks.size(); ++seat) {
    if (const std::int64_t setting = recipe_.seats()[seat].setting; !is_retired(setting)) {
      networks[seat]
          .emplace(recipe_.network_of(setting))
          .adopt(weights, pack_.prefix(seat), "train");
    }
  }
  return networks;
}

std::vector<double> Stage::outcomes(std::int64_t setting, const Networks& networks) const {
  Peers& peers = Peers::of(options_.strategy);
  std::vector<double> all;
  for (std::int64_t fold = 0; fold < std::ssize(recipe_.folds()); ++fold) {
    const RowSpan rows = recipe_.folds()[fold].validation;
    std::vector<double> mean;
    double count = 0;
    for (std::size_t seat = 0; seat < networks.size(); ++seat) {
      if (const Seat& own = recipe_.seats()[seat]; own.setting != setting || own.fold != fold) {
        continue;
      }
      const Network network = networks[seat].value().to(device_);
      const std::vector<double> more = peers.share_rows(
          "validating", std::ssize(rows), [&](std::int64_t first, std::int64_t some) {
            return set_.outcomes(network, rows.subspan(first, some));
          });
      mean.resize(more.size());
      ++count;
      std::ranges::transform(mean, more, mean.begin(), [&](double before, double x) {
        return before + (x - before) / count;
      });
    }
    all.insert(all.end(), mean.begin(), mean.end());
  }
  return all;
}

std::vector<double> Stage::scores_of(const Networks& networks) const {
  const std::vector<std::int64_t> rows = validation_rows_of(recipe_.folds());
  std::vector<double> scores(standings_.size(), std::numeric_limits<double>::infinity());
  for (std::int64_t setting = 0; setting < recipe_.settings(); ++setting) {
    if (!is_retired(setting)) {
      scores[setting] = set_.loss(outcomes(setting, networks), rows);
    }
  }
  return agreed_values(options_.strategy, scores);
}

void Stage::keep(std::int64_t setting, const Networks& networks) {
  for (std::size_t seat = 0; seat < kept_.size(); ++seat) {
    if (recipe_.seats()[seat].setting == setting) {
      kept_[seat] = networks[seat];
    }
  }
  standings_[setting].round = recipe_.rounds_after(steps());
}

std::optional<double> Stage::end_round() {
  if (recipe_.folds().empty()) {
    for (std::int64_t setting = 0; setting < recipe_.settings(); ++setting) {
      if (recipe_.last_round(setting) == recipe_.rounds_after(steps())) {
        keep(setting, snapshots(trainer().averaged_weights()));
      }
    }
    retire_settings();
    return std::nullopt;
  }
  const TrainerReport report = trainer().report();
  device_ = report.is_on_gpus() ? report.devices[0] : Device();
  const Networks networks = snapshots(recipe_.has_fixed_length() ? pack_.clone().state_dict()
                                                                 : trainer().averaged_weights());
  const std::vector<double> scores = scores_of(networks);
  device_ = {};
  for (std::int64_t setting = 0; setting < recipe_.settings() && !recipe_.has_fixed_length();
       ++setting) {
    Standing& standing = standings_[setting];
    if (scores[setting] < standing.score) {
      standing = {.score = scores[setting]};
      keep(setting, networks);
    } else {
      ++standing.scores_without_gain;
    }
  }
  retire_settings();
  return std::ranges::min(scores);
}

std::optional<double> Stage::best_score() const {
  const double best = std::ranges::min(standings_, {}, &Standing::score).score;
  return std::isfinite(best) ? std::optional(best) : std::nullopt;
}

void Stage::keep_the_rest() {
  for (std::size_t seat = 0; seat < kept_.size(); ++seat) {
    if (kept_[seat]) {
      continue;
    }
    // A step checks the weights that it starts from, so nothing has checked the last update.
    Network last = recipe_.network_of(recipe_.seats()[seat].setting);
    last.adopt(pack_.networks()[seat].clone().state_dict(), "", "train");
    const std::vector<double> outputs =
        last.run(set_.model.encoder, set_.held.encoded,
                 all_rows(std::min<std::int64_t>(set_.own_rows(), 256)));
    if (!std::ranges::all_of(outputs, [](double y) { return std::isfinite(y); })) {
      fail(
          "train: after step {} the outputs are not finite, and any saved model is as it was. "
          "Lower the learning rate.",
          steps());
    }
    kept_[seat] = std::move(last);
  }
  if (Peers& peers = Peers::of(options_.strategy); peers.may_change()) {
    take_chiefs_networks(peers);
  }
}

void Stage::take_chiefs_networks(Peers& peers) {
  const auto all_kept = [this] {
    Checkpoint all;
    for (std::size_t seat = 0; seat < kept_.size(); ++seat) {
      for (const auto& entry : kept(seat).state_dict()) {
        all.tensors.emplace(text("{}.{}", seat, entry.first), entry.second);
      }
    }
    return all;
  };
  const StateDict chiefs = peers.from_chief("ending a fit", all_kept).value().tensors;
  for (std::size_t seat = 0; seat < kept_.size(); ++seat) {
    kept_[seat]
        .emplace(recipe_.network_of(recipe_.seats()[seat].setting))
        .adopt(chiefs, text("{}.", seat), "train");
  }
}

StateDict Stage::state(const std::string& prefix) const {
  if (recipe_.has_fixed_length()) {
    return {};
  }
  std::vector<double> numbers;
  for (const Standing& standing : standings_) {
    numbers.insert(numbers.end(), {static_cast<double>(standing.round), standing.score,
                                   static_cast<double>(standing.scores_without_gain)});
  }
  StateDict tensors{{prefix + standings_name, tensor(numbers, {recipe_.settings(), 3})}};
  for (std::size_t seat = 0; seat < kept_.size(); ++seat) {
    if (kept_round(recipe_.seats()[seat].setting) > 0) {
      for (const auto& entry : kept(seat).state_dict()) {
        tensors.emplace(text("{}{}.{}", prefix, seat, entry.first), entry.second);
      }
    }
  }
  return tensors;
}

void Stage::restore(const StateDict& tensors, const std::string& prefix,
                    const std::string& source) {
  if (recipe_.has_fixed_length()) {
    return;
  }
  const std::vector<double> numbers =
      stored_tensor(tensors, prefix + standings_name, {recipe_.settings(), 3}, float64, source)
          .to_vector<double>();
  for (std::size_t setting = 0; setting < standings_.size(); ++setting) {
    standings_[setting] = {std::llround(numbers[3 * setting]), numbers[3 * setting + 1],
                           std::llround(numbers[3 * setting + 2])};
  }
  for (std::size_t seat = 0; seat < kept_.size(); ++seat) {
    if (const std::int64_t setting = recipe_.seats()[seat].setting; kept_round(setting) > 0) {
      kept_[seat]
          .emplace(recipe_.network_of(setting))
          .adopt(tensors, text("{}{}.", prefix, seat), source);
    }
  }
  retire_settings();
}

}  // namespace tensorlite::detail
