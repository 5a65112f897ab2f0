#pragma once

// The calls to cuBLASLt and cuBLAS. The sizes of their products are not 0, and the strides are
// valid also on axes of size 1.

#include "backends/cuda/kernels/gemm.h"

namespace tensorlite::detail::cuda {

/// On cuBLASLt with a fused epilogue, or null if it has no algorithm. It sums in float32.
[[nodiscard]] KernelPtr make_fused_gemm(const GemmSpec& spec);

/// On cuBLAS, which takes every shape, in full precision and without the bias and the ReLU.
[[nodiscard]] KernelPtr make_plain_gemm(const GemmSpec& spec);

}  // namespace tensorlite::detail::cuda
