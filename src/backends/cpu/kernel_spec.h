#pragma once

#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/memory_map.h"
#include "backends/cpu/tiling.h"

namespace tensorlite::detail::cpu {

/// What an instruction reads and writes. A change in place writes to its first input.
struct Operands {
  explicit Operands(const Instruction& instruction);

  std::span<const Use> inputs;
  std::span<const Use> outputs;
};

/// For a tile of `rows` of the batch's rows, or for all of them if that is 0.
[[nodiscard]] KernelSpec spec_for(const Program& program, const MemoryMap& map,
                                  const Instruction& instruction, std::int64_t rows,
                                  const Tiling& tiling);

}  // namespace tensorlite::detail::cpu
