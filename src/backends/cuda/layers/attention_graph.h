#pragma once

#include <memory>

#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/layers/dnn_graph.h"

namespace tensorlite::detail::cuda::layers {

/// Either attention op on four axes of bfloat16, without a mask, a bias or dropout.
///
/// Its stored tensors are the query, the key, the value, the scale, the log-sum-exps and the
/// output; and for the backward pass then the gradient, room for a sum for each query, and the
/// results.
[[nodiscard]] std::unique_ptr<DnnGraph> attention_graph(const KernelSpec& spec);

}  // namespace tensorlite::detail::cuda::layers
