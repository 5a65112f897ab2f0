#pragma once

#include "strategy/cluster/workers/group.h"
#include "strategy/team.h"

namespace tensorlite::detail {

/// Has each worker update only its slice of each large parameter, and keep only that slice of the
/// optimizer's state. The new weights travel while the next forward pass begins.
///
/// In a job that outlives a worker, each also updates the next one's slice, and the weights travel
/// within the step. The chief's needs no second copy, as the job ends with it.
///
/// Small parameters and models are not worth the round trips. Nor is one whose whole gradient each
/// worker has anyway, such as a large embedding, worth sending. Every worker updates those, as it
/// does on GPUs, with compression, and for an optimizer that is written in ops.
class Slices {
 public:
  /// This worker's part of the optimizer's state as of its last update, even if it loads another.
  struct Held {
    OptimizerState::Arrays arrays;
    std::vector<std::int64_t> firsts;

    [[nodiscard]] StateDict named(bool only_averages) const;
  };

  Slices(const Job& job, Training& training) : job_(job), training_(training) {}

  /// Shares out anew among the group's members, each of which has all of the state.
  void deal(const Group& group);
  [[nodiscard]] bool is_on() const { return is_on_; }
  /// Its first gradient settles whether a parameter is sliced.
  void settle(std::size_t parameter, bool comes_in_parts);
  /// After that, by worker: the elements that it updates, or none if each does all.
  [[nodiscard]] std::span<const RowRange> of(std::size_t parameter) const {
    return by_parameter_[parameter] ? *by_parameter_[parameter] : std::span<const RowRange>();
  }

  /// As OptimizerState::update, if it `is_on`. All workers call it, and `add_up` gives the total of
  /// their squares.
  [[nodiscard]] bool update(std::span<const Gradient> gradients, int threads, Group& group,
                            ClusterReport& traffic, const std::function<double(ExactSum)>& add_up);
  /// In a job that outlives a worker, that ends with a transaction.
  static constexpr std::string_view sharing = "sharing the new weights";

  [[nodiscard]] std::shared_ptr<const Held> held() const { return held_; }
  /// What all workers have `named`, put together again. Throws Error if a part is missing.
  [[nodiscard]] static OptimizerState::Arrays joined(const std::vector<StateDict>& workers,
                                                     const std::vector<Tensor>& parameters);

 private:
  struct Parcel;
  /// Of those that a worker updates, the elements that it answers for.
  [[nodiscard]] RowRange own(std::size_t parameter, int worker) const;
  void hold(bool whole);
  void send_weights(std::span<const std::size_t> parameters, Group& group, ClusterReport& traffic);
  void send(std::span<const std::size_t> parameters, std::shared_ptr<Parcel>& parcel, Group& group,
            ClusterReport& traffic);
  void mend_weights(std::span<const std::size_t> parameters, Group& group);

  const Job& job_;
  Training& training_;
  Piece piece_;
  std::int64_t generation_ = 0;
  bool is_on_ = false;
  std::vector<std::optional<std::vector<RowRange>>> by_parameter_;
  std::shared_ptr<Held> held_ = std::make_shared<Held>();
  std::vector<std::shared_ptr<Parcel>> parcels_;  // Kept so that their memory is.
};

}  // namespace tensorlite::detail
