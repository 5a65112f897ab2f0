#pragma once

#include <string>
#include <vector>

#include "strategy/cluster/workers/buckets.h"
#include "strategy/cluster/workers/slices.h"

namespace tensorlite::detail {

/// Turns a worker's parts of a step's gradients into their sums over all workers.
class GradientSum {
 public:
  GradientSum(const Job& job, const Training& training, Feedback& feedback, Slices& slices);

  /// For the step's last program. With `in_slices`, each worker gets only what it updates.
  void plan(const ProgramInfo& program, Piece piece, bool in_slices);
  /// Whether it pays to send some gradients while others are still being computed.
  [[nodiscard]] bool may_overlap() const;
  /// Starts doing so. Every worker has to, and then calls `finish`, or else `give_up` and `settle`.
  void start(Group& group, const Topic& topic);
  void result_is_ready(std::size_t result, std::span<const Part> parts);
  /// `computed` with the sums in place of the parts, valid until the next plan.
  [[nodiscard]] Computed finish(Computed computed, Channel& channel, const Topic& topic);
  void give_up() { buckets_.give_up(); }
  void settle() { buckets_.join(); }

 private:
  /// A matrix that PowerSGD sends as two factors.
  struct Factored {
    std::size_t parameter = 0;
    Tensor factor{};
  };

  [[nodiscard]] Tensor own_part(std::size_t parameter) const;
  void sum_factors(Channel& channel, const Topic& topic);
  void sum_each_factor(Channel& channel, const Topic& topic);

  const Training& training_;
  Feedback& feedback_;
  Slices& slices_;
  bool rounds_;
  bool factors_;
  Piece piece_;
  Buckets buckets_;
  bool is_overlapping_ = false;
  bool follows_tree_ = false;
  std::vector<std::size_t> order_;
  std::vector<Buckets::Item> items_;
  std::vector<int> item_of_result_;
  std::vector<Factored> factored_;
  std::vector<float> packed_;
  std::vector<Part> wholes_;  // By item, for those that come in one piece.
  std::vector<Gradient> gradients_;
};

}  // namespace tensorlite::detail
