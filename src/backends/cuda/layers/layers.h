#pragma once

#include "backends/cuda/kernels/kernel.h"

namespace tensorlite::detail::cuda {

/// The kernel for a convolution or one of its transposes, of any layouts and dtypes.
[[nodiscard]] KernelPtr make_convolution(const KernelSpec& spec);
/// Whether an Op::conv goes to cuBLAS, which adds a bias and applies a ReLU at no cost. No other
/// takes KernelSpec::has_relu.
[[nodiscard]] bool is_done_as_product(const KernelSpec& spec);

/// Either attention op, or null unless it is of bfloat16 and cuDNN has an engine for the case. Then
/// `note` says why, if tensor cores would have gained anything.
[[nodiscard]] KernelPtr make_attention_on_cudnn(const KernelSpec& spec, std::string_view& note);

/// The kernel for a pooling, recurrent, CTC or length op. Its operands are contiguous
/// float32, float64 or int64, and its output is not empty.
[[nodiscard]] KernelPtr make_layer_kernel(const KernelSpec& spec);

/// Throws the Error for a fault that one of these kernels raised.
[[noreturn]] void fail_layer(const Fault& fault);

}  // namespace tensorlite::detail::cuda
