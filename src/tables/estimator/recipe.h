#pragma once

#include <tensorlite/train/estimator.h>
#include <tensorlite/train/trainer.h>

#include <cstdint>
#include <vector>

#include "tables/estimator/settings.h"
#include "tables/estimator/training_set.h"

namespace tensorlite::detail {

/// A setting that has a share in the blend, and the round after which it did best.
struct Pick {
  std::int64_t setting = 0;
  double share = 0;
  std::int64_t round = 0;
};

/// One of the networks that train at once.
struct Seat {
  std::int64_t setting = 0;
  std::int64_t fold = 0;  ///< Whose training rows it learns from, if there are folds.
};

/// Every choice that the caller left open. Each follows from the table's size and never from a
/// clock, so that a run repeats bit for bit.
///
/// A run of fixed length trains one network. The first fit of any other trains as many settings on
/// as many folds as its budget allows, and its last fit trains those that were picked on all rows.
class Recipe {
 public:
  /// The schedule has so many parts. After each, the networks are scored or kept.
  static constexpr std::int64_t rounds = 20;
  /// So many scores without a gain end a setting's training.
  static constexpr std::int64_t patience = 5;

  Recipe(const TrainingSet& set, const TrainOptions& options);
  /// For the last fit, after a first that had `copies` networks of each setting.
  Recipe(const TrainingSet& set, const TrainOptions& options, const std::vector<Pick>& picks,
         std::int64_t copies);

  [[nodiscard]] bool has_fixed_length() const { return options_.epochs || options_.steps; }
  /// Gates work through decoupled weight decay, which only AdamW has.
  [[nodiscard]] bool has_gates() const { return options_.optimizer == "adamw"; }
  [[nodiscard]] std::int64_t batch_size() const { return batch_size_; }
  /// The length of the schedule.
  [[nodiscard]] std::int64_t steps() const { return steps_; }
  /// How many rounds are over after `step`.
  [[nodiscard]] std::int64_t rounds_after(std::int64_t step) const {
    return std::min(step, steps_) * rounds / steps_;
  }
  [[nodiscard]] const std::vector<Seat>& seats() const { return seats_; }
  [[nodiscard]] std::int64_t settings() const {
    return seats_.empty() ? 0 : seats_.back().setting + 1;
  }
  /// None in a last fit, or in a run of fixed length that has no validation rows.
  [[nodiscard]] const std::vector<Fold>& folds() const { return folds_; }
  /// Whether the folds hold out training rows, which a network must then leave out of a batch.
  [[nodiscard]] bool masks_rows() const { return !folds_.empty() && set_.validation_rows == 0; }
  /// In a last fit, the round after which a setting is kept. Otherwise 0.
  [[nodiscard]] std::int64_t last_round(std::int64_t setting) const {
    return last_rounds_.empty() ? 0 : last_rounds_[setting];
  }

  [[nodiscard]] std::uint64_t key(std::int64_t seat) const;
  /// Without tensors.
  [[nodiscard]] Network network_of(std::int64_t setting) const;
  [[nodiscard]] double dropout_of(std::int64_t setting) const;
  /// With a network for each seat.
  [[nodiscard]] TrainerOptions trainer_options(const std::vector<Network>& networks) const;

 private:
  [[nodiscard]] Setting setting_of(std::int64_t setting) const;
  void seat_within_budget();

  const TrainingSet& set_;
  const TrainOptions& options_;
  std::int64_t batch_size_ = 0;
  std::int64_t steps_ = 0;
  std::vector<Seat> seats_;  // Setting after setting.
  std::vector<Fold> folds_;
  std::vector<std::int64_t> last_rounds_;
};

}  // namespace tensorlite::detail
