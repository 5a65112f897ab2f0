#pragma once

#include <tensorlite/nn/module.h>

#include <string>
#include <vector>

#include "tables/estimator/batches.h"

namespace tensorlite::detail {

/// The networks of all the seats as one module with one loss, so that a step of them all is one
/// compiled program.
class Pack : public nn::Module<Pack> {
 public:
  /// With new weights. It refers to both arguments.
  Pack(const TrainingSet& set, const Recipe& recipe);

  void members(nn::Members& members);
  [[nodiscard]] const std::vector<Network>& networks() const { return networks_; }
  /// What the names of a seat's tensors begin with.
  [[nodiscard]] std::string prefix(std::size_t seat) const;

  /// Takes a setting's networks out of the loss.
  void retire(std::int64_t setting) { is_retired_[setting] = true; }
  [[nodiscard]] std::int64_t in_training() const;
  /// The sum of the mean losses of those that are.
  [[nodiscard]] Tensor loss(const Batch& batch) const;

 private:
  [[nodiscard]] Tensor loss_of(std::size_t seat, const Batch& batch) const;

  const TrainingSet* set_;
  const Recipe* recipe_;
  BatchLayout layout_;
  std::vector<Network> networks_;
  std::vector<bool> is_retired_;
};

}  // namespace tensorlite::detail
