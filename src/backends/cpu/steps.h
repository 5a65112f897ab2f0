#pragma once

#include <map>
#include <vector>

#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/memory_map.h"

namespace tensorlite::detail::cpu {

/// An operand's address, as far as it is known before a run.
struct Address {
  MemoryMap::Home home = MemoryMap::Home::shared;
  int index = 0;  // Of an input or kept result, or of a buffer in its arena.
  std::int64_t offset = 0;
  std::int64_t per_row = 0;
};

/// An instruction's kernel for some number of rows.
struct Step {
  KernelPtr kernel;
  std::vector<Address> operands;  // The inputs, then the outputs.
  std::size_t inputs = 0;
  int weight = -1;  // Among those that are kept packed.
  Address scratch;
  Address memo;
  SmallVector<int, 2> sums;     // Those of Steps::sums that it makes a part of.
  SmallVector<int, 2> results;  // Those that it completes in one piece.
  const Instruction* instruction = nullptr;
};

/// A program's kernels and the places of their operands.
class Steps {
 public:
  /// One that comes in parts.
  struct Sum {
    const Layout* layout;
    const Instruction* instruction;
    Address parts;
    Address total{};
    int result = -1;  // Or else the one that the parts are left as.
  };
  struct Gathered {
    const Layout* layout;
    int axis;
    Address values;
  };
  struct Stage {
    bool by_rows = false;
    std::map<std::int64_t, std::vector<Step>> by_tile_rows;  // A whole stage has the one key 0.
    std::vector<int> sums;                                   // Those to be completed at its end.
    std::vector<Gathered> gathered;
  };
  struct Output {
    Address address;
    int sum = -1;  // If it is left in parts.
    bool is_incomplete = false;
  };
  struct Weight {
    int value;
    int input;
    Layout layout;
  };

  /// With `packs_weights`, those of linear layers are listed, and their kernels take them packed.
  Steps(const Program& program, const Tiling& tiling, bool packs_weights);

  std::vector<Stage> stages;
  std::vector<Sum> sums;
  std::vector<Output> results;
  std::vector<Weight> weights;
  std::size_t most_operands = 0;
  // The arenas' sizes. They are whole pages, so that prefetching never crosses into another core's.
  static constexpr std::int64_t page_bytes = 4096;
  std::int64_t shared_bytes = 0;
  std::int64_t replica_bytes = 0;
  std::int64_t slot_bytes = 0;

 private:
  [[nodiscard]] Address address_of(Use use, std::int64_t rows) const;
  int weight_of(const Instruction& instruction);
  void list_outputs(const Instruction& instruction, Stage& stage);
  Step compile_step(const Instruction& instruction, std::int64_t rows);
  Stage compile_stage(std::size_t index);
  void relocate(Address& address) const;
  void relocate_all();

  const Program& program_;
  const Tiling& tiling_;
  bool packs_weights_;
  MemoryMap map_;
  std::map<int, int> sum_of_;  // These two are by value.
  std::multimap<int, int> results_in_;
};

}  // namespace tensorlite::detail::cpu
