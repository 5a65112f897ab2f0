#pragma once

#include <map>
#include <memory>
#include <vector>

#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/step/addends.h"
#include "backends/cuda/step/tile_kernel.h"
#include "core/update.h"

namespace tensorlite::detail::cuda {

/// One replica's program, with its kernels chosen and its values placed in a workspace.
class Replica {
 public:
  /// A launch, or an instruction that the caller has to carry out: Op::host and Op::all_sum.
  struct Unit {
    const Instruction* instruction = nullptr;  // Null for `tiles`.
    KernelPtr kernel;
    std::int64_t scratch = 0;
    std::unique_ptr<TileKernel> tiles;
    std::vector<const Instruction*> fused;
    std::vector<int> sums;  // Whose parts a second launch adds up.

    [[nodiscard]] std::vector<const Instruction*> instructions() const {
      return tiles ? fused : std::vector{instruction};
    }
    [[nodiscard]] std::vector<int> outputs() const;
    [[nodiscard]] bool is(Op op) const { return instruction != nullptr && instruction->op == op; }
  };

  /// The addresses of one run, and what has been sent to the GPU for them.
  struct Binding {
    std::byte* workspace = nullptr;
    std::vector<std::byte*> values;  // By root: where its layouts' offsets count from.
    std::vector<std::byte*> parts;
    std::map<std::size_t, std::pair<DeviceBlock, DeviceBlock>>
        code;  // By unit: for tiles and sums.
  };

  /// `fixed` gives some results their place within the first `reserved` bytes of the workspace.
  /// They are then added up over the tiles; others may be left as Addends.
  Replica(Gpu& gpu, Program program, Precision precision, const std::map<int, std::int64_t>& fixed,
          std::int64_t reserved);
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  [[nodiscard]] Gpu& gpu() const { return *gpu_; }
  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] const Layout& layout(int value) const { return program_.graph[value].layout; }
  [[nodiscard]] std::span<const Unit> units() const { return units_; }
  [[nodiscard]] std::span<const Instruction> assignments() const {
    return program_.stages.back().instructions;
  }
  [[nodiscard]] std::int64_t workspace_bytes() const { return workspace_bytes_; }
  /// The number of units after which `value` is there.
  [[nodiscard]] std::size_t ready_after(int value) const;
  /// Whether all results are parts that their kernel can check itself.
  [[nodiscard]] bool checks_own_results() const;

  /// Completes a binding that has its workspace, and the `values` of the inputs.
  void bind(Binding& binding) const;
  [[nodiscard]] std::byte* address(const Binding& binding, int value) const {
    return binding.values[program_.graph[value].root] + layout(value).offset_bytes();
  }
  [[nodiscard]] Addends result(std::byte* workspace, std::size_t index) const;
  /// Queues a unit that has a kernel.
  void launch(const Binding& binding, std::size_t index, Status* status, bool checks_results) const;

 private:
  struct Place {
    std::int64_t value = -1;  // Offsets in the workspace, where it has these.
    std::int64_t parts = -1;
    int unit = -1;
  };

  void choose_units(Precision precision);
  [[nodiscard]] Unit unit_for(const Instruction& instruction, Precision precision) const;
  /// By root, the last unit that reads it, or -1. Beyond the last, if it is kept or assigned.
  [[nodiscard]] std::vector<int> last_reads() const;
  [[nodiscard]] std::vector<bool> needed_from(std::size_t stage) const;
  void place_values(const std::map<int, std::int64_t>& fixed, std::int64_t reserved);

  Gpu* gpu_;
  Program program_;
  std::vector<Unit> units_;
  std::vector<Place> places_;  // By root.
  std::int64_t workspace_bytes_ = 0;
};

}  // namespace tensorlite::detail::cuda
