#pragma once

// The kernels that are generated.

#include <span>

#include "backends/cuda/kernels/kernel.h"

namespace tensorlite::detail::cuda {

/// A row program as one kernel, after any product's own. It may leave column sums in Parts.
[[nodiscard]] KernelPtr make_row_program(Gpu& gpu, const Program& program,
                                         const Instruction& instruction, Precision precision);

/// Copies and converts input i to result i, of the same shape, all in one launch or a few.
[[nodiscard]] KernelPtr make_copies(Gpu& gpu, std::span<const Layout> from,
                                    std::span<const Layout> to);

/// Attention and its gradients, in memory that grows with the length and not with its square.
[[nodiscard]] bool has_attention_kernel(const OpCall& call);
[[nodiscard]] KernelPtr make_attention(const KernelSpec& spec);

/// Op::conv_weight_back of one group in float32, whose result has its channels last. It reads the
/// windows where they lie.
[[nodiscard]] KernelPtr make_filter_gradient(const KernelSpec& spec);

}  // namespace tensorlite::detail::cuda
