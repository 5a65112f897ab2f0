#pragma once

#include <tensorlite/strategy/peers.h>
#include <tensorlite/train/trainer.h>

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "tables/estimator/pack.h"

namespace tensorlite::detail {

/// One fit of a run: its networks, their trainer, and the weights that are kept of each.
class Stage {
 public:
  /// It refers to `set` and `options`.
  Stage(const TrainingSet& set, Recipe recipe, const TrainOptions& options);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  [[nodiscard]] const TrainingSet& set() const { return set_; }
  [[nodiscard]] const Recipe& recipe() const { return recipe_; }
  [[nodiscard]] const TrainOptions& options() const { return options_; }
  [[nodiscard]] const Pack& pack() const { return pack_; }
  /// It is made when it is first asked for.
  [[nodiscard]] Trainer& trainer();
  [[nodiscard]] bool has_trainer() const { return trainer_.has_value(); }
  /// Of the schedule.
  [[nodiscard]] std::int64_t steps() const { return trainer_ ? trainer_->steps() : 0; }
  [[nodiscard]] bool is_done() const;

  /// Whether the step that has just been taken ends a round.
  [[nodiscard]] bool ends_round() const;
  /// Keeps and retires networks. Returns the lowest of their validation losses, if there are any.
  std::optional<double> end_round();
  /// Over all the rounds.
  [[nodiscard]] std::optional<double> best_score() const;
  /// Keeps the present weights of the seats that have none kept. Throws Error if the last update
  /// has ruined them.
  void keep_the_rest();

  /// After that, for each seat.
  [[nodiscard]] const Network& kept(std::size_t seat) const { return kept_[seat].value(); }
  [[nodiscard]] std::int64_t kept_round(std::int64_t setting) const {
    return standings_[setting].round;
  }
  /// Of a setting's kept networks, for the folds' validation rows in order.
  [[nodiscard]] std::vector<double> outcomes(std::int64_t setting) const {
    return outcomes(setting, kept_);
  }

  /// All but the trainer's state, as tensors whose names begin with `prefix`.
  [[nodiscard]] StateDict state(const std::string& prefix) const;
  /// Throws Error, naming `source`, unless they fit.
  void restore(const StateDict& tensors, const std::string& prefix, const std::string& source);

 private:
  /// A worker that has returned did not have the weights of the rounds that it missed.
  void take_chiefs_networks(Peers& peers);
  /// Of a setting.
  struct Standing {
    std::int64_t round = 0;  // After which its networks were kept.
    double score = std::numeric_limits<double>::infinity();
    std::int64_t scores_without_gain = 0;
  };
  using Networks = std::vector<std::optional<Network>>;  // By seat.

  [[nodiscard]] bool is_retired(std::int64_t setting) const;
  void retire_settings();
  /// Of the seats that are in training.
  [[nodiscard]] Networks snapshots(const StateDict& weights) const;
  [[nodiscard]] std::vector<double> outcomes(std::int64_t setting, const Networks& networks) const;
  [[nodiscard]] std::vector<double> scores_of(const Networks& networks) const;
  void keep(std::int64_t setting, const Networks& networks);

  const TrainingSet& set_;
  const TrainOptions& options_;
  Recipe recipe_;
  Pack pack_;
  std::optional<Trainer> trainer_;
  std::vector<Standing> standings_;
  Networks kept_;
  Device device_;  // That validates.
};

}  // namespace tensorlite::detail
