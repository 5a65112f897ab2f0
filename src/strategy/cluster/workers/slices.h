#pragma once

#include <future>
#include <memory>
#include <vector>

#include "strategy/cluster/workers/group.h"
#include "strategy/team.h"

namespace tensorlite::detail {

/// Has each worker update only its slice of each large parameter, and keep only that slice of the
/// optimizer's state. The new weights travel while the next forward pass begins.
///
/// Small parameters and models are not worth the round trips. Nor is one whose whole gradient each
/// worker has anyway, such as a large embedding, worth sending. Every worker updates those, as it
/// does on GPUs, with compression, and for an optimizer that is written in ops.
class Slices {
 public:
  Slices(const Job& job, Training& training);

  /// Its first gradient settles whether a parameter is sliced.
  void settle(std::size_t parameter, bool comes_in_parts);
  /// After that, by worker: its elements, or none if each has all.
  [[nodiscard]] std::span<const RowRange> of(std::size_t parameter) const {
    return by_parameter_[parameter] ? *by_parameter_[parameter] : std::span<const RowRange>();
  }

  /// As OptimizerState::update. All workers call it. `waited` gets the time spent on the others.
  [[nodiscard]] bool update(std::span<const Gradient> gradients, int threads, Group& group,
                            const Topic& topic, ClusterReport& traffic, double& waited);

  /// This worker's slices of the optimizer's state as of its last update, even if it loads another.
  [[nodiscard]] std::shared_ptr<const OptimizerState::Arrays> held() const { return held_; }
  /// Those as named tensors, and all workers' put together again.
  [[nodiscard]] static StateDict named(const OptimizerState::Arrays& held, bool only_averages);
  [[nodiscard]] static OptimizerState::Arrays joined(const std::vector<StateDict>& workers,
                                                     std::size_t parameters);

 private:
  struct Parcel;

  void send_weights(std::span<const std::size_t> parameters, Group& group, ClusterReport& traffic);
  void send(std::span<const std::size_t> parameters, std::shared_ptr<Parcel>& parcel, Group& group,
            ClusterReport& traffic);

  int worker_;
  int workers_;
  Training& training_;
  bool is_on_ = false;
  std::vector<std::optional<std::vector<RowRange>>> by_parameter_;
  std::shared_ptr<OptimizerState::Arrays> held_ = std::make_shared<OptimizerState::Arrays>();
  std::vector<std::shared_ptr<Parcel>> parcels_;  // Kept so that their memory is.
};

}  // namespace tensorlite::detail
