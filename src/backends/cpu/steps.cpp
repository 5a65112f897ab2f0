#include "backends/cpu/steps.h"

#include "backends/cpu/kernel_spec.h"

namespace tensorlite::detail::cpu {

using Home = MemoryMap::Home;

Steps::Steps(const Program& program, const Tiling& tiling, bool packs_weights)
    : program_(program), tiling_(tiling), packs_weights_(packs_weights), map_(program, tiling) {
  for (int result = 0; result < std::ssize(program.goals.results); ++result) {
    results_in_.emplace(program.graph[program.goals.results[result]].root, result);
  }
  for (std::size_t index = 0; index < program.stages.size(); ++index) {
    stages.push_back(compile_stage(index));
  }
  for (const int value : program.goals.results) {
    const int root = program.graph[value].root;
    const MemoryMap::Place& place = map_.place(root);
    if (place.is_summed) {
      const bool has_rows = program.schedule.placements[root].output_axis() != no_axis;
      results.push_back({address_of({value}, 0), -1,
                         has_rows && program.schedule.is_shared() && !place.is_gathered});
    } else {
      Sum& sum = sums[sum_of_.at(root)];
      sum.result = static_cast<int>(results.size());
      results.push_back({sum.parts, sum_of_.at(root), program.schedule.is_shared()});
    }
  }
  for (const auto& [arena, bytes] :
       {std::pair(&map_.shared, &shared_bytes), std::pair(&map_.per_replica, &replica_bytes),
        std::pair(&map_.per_slot, &slot_bytes)}) {
    arena->solve();
    *bytes = round_up(arena->total_bytes(), page_bytes);
  }
  relocate_all();
}

Address Steps::address_of(Use use, std::int64_t rows) const {
  const MemoryMap::Place& place = map_.place(program_.graph[use.value].root);
  return {place.home, place.index, map_.offset_bytes(use, rows), map_.bytes_per_row(use)};
}

/// The number of the instruction's weight, if that is to be kept packed. Else -1.
int Steps::weight_of(const Instruction& instruction) {
  if (!packs_weights_ || instruction.op != Op::linear) {
    return -1;
  }
  const Use use = instruction.inputs[1];
  const Node& node = program_.graph[use.value];
  const Node& root = program_.graph[node.root];
  if (root.op != Op::input || use.axis != no_axis || node.layout.dtype != float32 ||
      node.layout.numel() == 0) {
    return -1;
  }
  const auto found = std::ranges::find(weights, use.value, &Weight::value) - weights.begin();
  if (found == std::ssize(weights)) {
    weights.push_back({use.value, root.input, node.layout});
  }
  return static_cast<int>(found);
}

void Steps::list_outputs(const Instruction& instruction, Stage& stage) {
  for (const Use use : instruction.outputs) {
    const MemoryMap::Place& place = map_.place(use.value);
    const Layout* const layout = &program_.graph[use.value].layout;
    if (place.is_gathered) {
      stage.gathered.push_back({layout, use.axis, address_of({use.value}, 0)});
    } else if (place.parts >= 0) {
      const int number = sum_of_[use.value] = static_cast<int>(sums.size());
      sums.push_back({layout, &instruction, {Home::slot, place.parts}});
      if (place.is_summed) {
        sums.back().total = address_of(use, 0);
        stage.sums.push_back(number);
      }
    }
  }
}

Step Steps::compile_step(const Instruction& instruction, std::int64_t rows) {
  KernelSpec spec = spec_for(program_, map_, instruction, rows, tiling_);
  const Operands operands(instruction);
  Step step;
  for (const Use use : operands.inputs) {
    step.operands.push_back(address_of(use, rows));
  }
  step.inputs = operands.inputs.size();
  for (const Use use : operands.outputs) {
    const auto sum = sum_of_.find(use.value);
    step.operands.push_back(sum != sum_of_.end() ? sums[sum->second].parts : address_of(use, rows));
    if (sum != sum_of_.end()) {
      step.sums.push_back(sum->second);
    } else if (!program_.schedule.is_shared() && (rows == 0 || tiling_.tiles == 1)) {
      for (auto [next, end] = results_in_.equal_range(use.value); next != end; ++next) {
        step.results.push_back(next->second);
      }
    }
  }
  most_operands = std::max(most_operands, step.operands.size());
  step.weight = weight_of(instruction);
  spec.has_packed_weight = step.weight >= 0;
  step.kernel = make_kernel(spec);
  step.instruction = &instruction;
  return step;
}

Steps::Stage Steps::compile_stage(std::size_t index) {
  const detail::Stage& stage = program_.stages[index];
  Stage compiled{stage.by_rows, {}, {}, {}};
  if (stage.by_rows) {
    for (const std::vector<Tile>& tiles : tiling_.by_replica) {
      for (const Tile& tile : tiles) {
        compiled.by_tile_rows[tile.rows.count];
      }
    }
  } else {
    compiled.by_tile_rows[0];
  }
  int time = map_.start(index);
  for (const Instruction& instruction : stage.instructions) {
    list_outputs(instruction, compiled);
    std::int64_t scratch_bytes = 0;
    std::int64_t memo_bytes = 0;
    for (auto& [rows, steps] : compiled.by_tile_rows) {
      steps.push_back(compile_step(instruction, rows));
      scratch_bytes = std::max(scratch_bytes, steps.back().kernel->scratch_bytes);
      memo_bytes = std::max(memo_bytes, steps.back().kernel->memo_bytes);
    }
    const Home home = stage.by_rows ? Home::tile : Home::shared;
    BufferPlan& arena = stage.by_rows ? map_.per_replica : map_.shared;
    const Address scratch{home, arena.add(scratch_bytes, time, time)};
    const Address memo =
        memo_bytes > 0 ? Address{home, arena.add(memo_bytes, map_.start(index), map_.end(index))}
                       : scratch;
    for (auto& variant : compiled.by_tile_rows) {
      variant.second.back().scratch = scratch;
      variant.second.back().memo = memo;
    }
    ++time;
  }
  return compiled;
}

void Steps::relocate(Address& address) const {
  if (address.home != Home::input && address.home != Home::kept) {
    address.offset += (address.home == Home::shared ? map_.shared
                       : address.home == Home::tile ? map_.per_replica
                                                    : map_.per_slot)
                          .offset(address.index);
  }
}

void Steps::relocate_all() {
  for (Stage& stage : stages) {
    for (auto& variant : stage.by_tile_rows) {
      for (Step& step : variant.second) {
        for (Address& operand : step.operands) {
          relocate(operand);
        }
        relocate(step.scratch);
        relocate(step.memo);
      }
    }
    for (Gathered& value : stage.gathered) {
      relocate(value.values);
    }
  }
  for (Sum& sum : sums) {
    relocate(sum.parts);
    if (sum.result < 0) {
      relocate(sum.total);
    }
  }
  for (Output& result : results) {
    relocate(result.address);
  }
}

}  // namespace tensorlite::detail::cpu
