#pragma once

#include <tensorlite/core/tensor.h>

#include <span>
#include <vector>

#include "core/elements.h"
#include "core/row_tree.h"

namespace tensorlite::detail {

/// A worker compresses one array, so it adds up all its parts first, though they are no subtree.
void add_for_compression(std::span<const Part> parts, DType dtype, std::int64_t count,
                         std::byte* sum);

/// One worker's compression of float32 gradients, with error feedback: what a step leaves unsent
/// is added to the next step's gradient. Nothing that a step does here lasts before `commit`.
///
/// Gradients are parts of a sum over the workers, so only the sum of their residuals matters, and
/// that can be dealt out to any number of them. `index` is a parameter's. Threads may work on
/// different parameters at once.
class Feedback {
 public:
  /// `rank` is PowerSGD's.
  Feedback(const std::vector<Tensor>& parameters, std::int64_t rank);

  /// Rounds the gradient, with the residual, to bfloat16.
  void round(std::size_t index, std::span<const float> gradient, std::span<BFloat16> rounded);
  /// After `round`: keeps for the next step what a sum has lost, in the elements from `first` on.
  void add_lost(std::size_t index, std::int64_t first, std::span<const float> lost);

  /// PowerSGD (Vogels, Karimireddy and Jaggi, 2019), for a parameter that it makes much smaller.
  /// The caller sums what `left` gives over the workers, passes that to `right`, and sums again.
  [[nodiscard]] bool has_low_rank(std::size_t index) const;
  /// [rows, rank], for a parameter taken as [rows, columns].
  [[nodiscard]] Tensor left(std::size_t index, const Tensor& gradient);
  /// [rank, columns].
  [[nodiscard]] Tensor right(std::size_t index, const Tensor& summed_left);
  /// The sum of the gradients, approximately, in the parameter's shape.
  [[nodiscard]] Tensor finish(std::size_t index, const Tensor& summed_right);
  /// After `right`: the orthonormal [rows, rank] whose product with the summed right is that sum.
  [[nodiscard]] const Tensor& directions(std::size_t index) const;

  void commit();
  void discard();

  /// This worker's part of a checkpoint, and the checkpoint's entries from those of all workers.
  [[nodiscard]] StateDict own_state() const;
  [[nodiscard]] static StateDict joined(const std::vector<StateDict>& workers);
  /// Throws Error if `state` has entries of `joined` that are not for these parameters.
  void check_fits(const StateDict& state) const;
  /// Takes the share of `worker` of `workers`, however many wrote it.
  void load(const StateDict& state, int worker, int workers);
  [[nodiscard]] static bool is_in(const StateDict& state);

 private:
  struct Slot {
    Shape shape;
    Tensor residual;
    Tensor basis;  // [rank, columns]: where the last step's power iteration ended.
    // Of the step in progress.
    bool is_used = false;
    Tensor next_residual;
    Tensor next_basis;
    Tensor directions;
  };

  [[nodiscard]] Shape basis_shape(const Slot& slot) const;

  std::vector<Slot> slots_;
  std::int64_t rank_;
};

}  // namespace tensorlite::detail
