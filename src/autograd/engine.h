#pragma once

#include <tensorlite/core/tensor.h>

#include <span>
#include <vector>

#include "core/tensor_impl.h"

namespace tensorlite::detail {

struct LeafGradient {
  Tensor leaf;
  Gradient gradient;
};

/// Walks the tape back from `output`, whose gradient is `seed`, and returns the gradient of each
/// of `targets`, undefined for one that it does not reach. Only what leads to them is computed.
/// `other_leaves` gets those that it reaches besides.
[[nodiscard]] std::vector<Gradient> gradients_of(const Tensor& output, const Tensor& seed,
                                                 std::span<const Tensor> targets,
                                                 const BackwardOptions& options,
                                                 std::vector<Tensor>* other_leaves = nullptr);
/// The same for every leaf that is reached.
[[nodiscard]] std::vector<LeafGradient> leaf_gradients(const Tensor& output, const Tensor& seed,
                                                       const BackwardOptions& options);

/// Adds `more` to `total`, both gradients of a tensor of `shape`. Rows stay rows if both are.
void accumulate(Gradient& total, const Gradient& more, const Shape& shape);
/// `gradient` as a tensor of `shape`, or undefined if it is.
[[nodiscard]] Tensor as_whole(const Gradient& gradient, const Shape& shape);

}  // namespace tensorlite::detail
