#pragma once

#include <vector>

#include "backends/cuda/generated/generated_kernel.h"
#include "backends/cuda/step/tile_plan.h"

namespace tensorlite::detail::cuda {

/// A value's memory, or that of the blocks' parts of it.
struct Operand {
  int value = 0;
  bool is_parts = false;
};

/// The kernel's parameters are a BasicMail of `mail_words`, the count of the blocks that have
/// ended, whether it is to check its parts of the program's results, the batch's rows, and the
/// `operands`.
[[nodiscard]] KernelSource write_tile_kernel(const Program& program, const TilePlan& plan,
                                             std::span<const Operand> operands,
                                             std::int64_t mail_words);

}  // namespace tensorlite::detail::cuda
