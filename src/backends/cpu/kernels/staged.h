#pragma once

#include "backends/cpu/kernels/kernel.h"

namespace tensorlite::detail::cpu {

/// The kernel that `make` gives for `wanted`, with copies in scratch memory around it for each
/// operand whose layout or dtype is not the one that `spec` has.
[[nodiscard]] KernelPtr make_staged(const KernelSpec& spec, const KernelSpec& wanted,
                                    KernelPtr (*make)(const KernelSpec&));

}  // namespace tensorlite::detail::cpu
