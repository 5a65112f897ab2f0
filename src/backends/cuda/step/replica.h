#pragma once

#include <map>
#include <memory>
#include <vector>

#include "backends/cuda/step/addends.h"
#include "backends/cuda/step/units.h"
#include "core/update.h"

namespace tensorlite::detail::cuda {

/// One replica's program, with its kernels chosen and its values placed in a workspace.
class Replica {
 public:
  /// The addresses of one run.
  struct Binding {
    std::byte* workspace = nullptr;
    std::vector<std::byte*> values;  // By root: where its layouts' offsets count from.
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
  [[nodiscard]] std::span<const Unit> units() const { return units_.list; }
  [[nodiscard]] std::span<const Instruction> assignments() const {
    return program_.stages.back().instructions;
  }
  [[nodiscard]] std::int64_t workspace_bytes() const { return workspace_bytes_; }
  /// The number of units after which `value` is there.
  [[nodiscard]] std::size_t ready_after(int value) const;
  /// Whether all results are parts that a TileKernel can check itself.
  [[nodiscard]] bool checks_own_results() const;

  /// Completes a binding that has its workspace, and the `values` of the inputs.
  void bind(Binding& binding) const;
  [[nodiscard]] std::byte* address(const Binding& binding, int value) const {
    return binding.values[program_.graph[value].root] + layout(value).offset_bytes();
  }
  [[nodiscard]] Addends result(std::byte* workspace, std::size_t index) const;
  /// Queues a unit that has a kernel.
  void launch(const Binding& binding, std::size_t index, cudaStream_t stream, Status* status) const;
  /// For one that has tiles.
  [[nodiscard]] TileKernel::Launch tile_launch(const Binding& binding, std::size_t index,
                                               bool checks_results) const;

 private:
  struct Place {
    std::int64_t value = -1;  // Offsets in the workspace, where it has these.
    std::int64_t parts = -1;
    int unit = -1;  // The last that writes either.
  };

  /// By unit, the last one beside which it may still be running.
  [[nodiscard]] std::vector<int> ends() const;
  void place_values(const std::map<int, std::int64_t>& fixed, std::int64_t reserved);
  /// Of a unit's reads, and then of its writes.
  [[nodiscard]] std::vector<std::byte*> addresses(const Binding& binding, const Unit& unit) const;

  Gpu* gpu_;
  Program program_;
  Units units_;
  std::vector<std::int64_t> scratch_;  // By unit.
  std::vector<Place> places_;          // By root.
  std::int64_t workspace_bytes_ = 0;
};

}  // namespace tensorlite::detail::cuda
