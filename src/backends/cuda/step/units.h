#pragma once

// The launches of a program, in their order.

#include <map>
#include <memory>
#include <vector>

#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/step/tile_kernel.h"

namespace tensorlite::detail::cuda {

/// One kernel or a few. With neither kind, the caller has to carry it out: Op::host and
/// Op::all_sum.
struct Unit {
  std::vector<const Instruction*> instructions{};  // None, if it adds up what others left in parts.
  KernelPtr kernel{};
  std::unique_ptr<TileKernel> tiles{};
  std::vector<Operand> reads{};
  std::vector<Operand> writes{};
  /// The one of Gpu::branches that it runs on, or -1. It has ended before the next one there
  /// starts.
  int branch = -1;

  [[nodiscard]] bool is(Op op) const { return !kernel && !tiles && instructions[0]->op == op; }
};

struct Units {
  /// The sums in `fixed` are added up at once. A result of a TileKernel that nothing else reads is
  /// left in its parts, for the update to add.
  Units(Gpu& gpu, const Program& program, Precision precision,
        const std::map<int, std::int64_t>& fixed);

  std::vector<Unit> list;
  std::map<int, Parts> parts;  // By root.
};

/// By root: whether the program's goals need it, or its stages from `stage` on.
[[nodiscard]] std::vector<bool> needed_from(const Program& program, std::size_t stage);

}  // namespace tensorlite::detail::cuda
