#pragma once

#include "backends/cpu/kernels/kernel.h"

namespace tensorlite::detail::cpu {

/// The kernel that `make` gives for `wanted`, with copies in scratch memory around it for each
/// operand whose layout or dtype is not the one that `spec` has. With `adds`, it makes the output
/// there too, and then honours Call::accumulate itself.
[[nodiscard]] KernelPtr make_staged(const KernelSpec& spec, const KernelSpec& wanted, bool adds,
                                    KernelPtr (*make)(const KernelSpec&));

}  // namespace tensorlite::detail::cpu
