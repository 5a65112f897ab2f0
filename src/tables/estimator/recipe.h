#pragma once

#include <tensorlite/train/estimator.h>
#include <tensorlite/train/trainer.h>

#include <cstdint>

#include "tables/estimator/training_set.h"

namespace tensorlite::detail {

/// Every choice that the caller left open. Each follows from the table's size and never from a
/// clock, so that a run repeats bit for bit.
///
/// A run of fixed length trains one network. Any other trains, on each of as many folds as its
/// budget allows, a network with the bins and one without; they are numbered in that order.
class Recipe {
 public:
  Recipe(const TrainingSet& set, const TrainOptions& options);

  [[nodiscard]] bool has_fixed_length() const { return options_.epochs || options_.steps; }
  [[nodiscard]] std::int64_t batch_size() const { return batch_size_; }
  /// The length of each network's schedule.
  [[nodiscard]] std::int64_t steps() const { return steps_; }
  [[nodiscard]] std::int64_t networks_per_fold() const { return kinds_; }
  [[nodiscard]] bool has_bins(std::int64_t network) const { return network % kinds_ == 0; }
  /// Whether to train another network after `networks` of them have cost `work`.
  [[nodiscard]] bool goes_on(std::int64_t networks, double work) const;
  /// About how much of the run that is, where `networks` may have a fraction.
  [[nodiscard]] double fraction(double networks, double work) const;

  /// Whether a network is scored after `step`, and how many scores without a gain end it.
  [[nodiscard]] bool validates_after(std::int64_t step) const;
  static constexpr std::int64_t patience = 5;

  [[nodiscard]] Fold fold(std::int64_t index) const;
  [[nodiscard]] std::uint64_t key(std::int64_t network) const;
  [[nodiscard]] Network new_network(std::int64_t network) const;
  [[nodiscard]] TrainerOptions trainer_options(const Network& model, std::int64_t network) const;

 private:
  /// Puts the rows in `order_`, and the ends of each fold's validation rows in `cuts_`.
  void cut_folds();

  const TrainingSet& set_;
  const TrainOptions& options_;
  std::int64_t batch_size_ = 0;
  std::int64_t steps_ = 0;
  std::int64_t kinds_ = 1;
  std::int64_t most_folds_ = 1;
  double fold_cost_ = 0;
  std::vector<std::int64_t> order_;
  std::vector<std::int64_t> cuts_;
};

}  // namespace tensorlite::detail
