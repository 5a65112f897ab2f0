#include "backends/cuda/step/replica.h"

#include <algorithm>

#include "compiler/buffer_plan.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {

Replica::Replica(Gpu& gpu, Program program, Precision precision,
                 const std::map<int, std::int64_t>& fixed, std::int64_t reserved)
    : gpu_(&gpu), program_(std::move(program)), places_(program_.graph.size()) {
  choose_units(precision);
  place_values(fixed, reserved);
}

std::vector<int> Replica::Unit::outputs() const {
  std::vector<int> values;
  for (const Instruction* each : instructions()) {
    for (const Use use : each->outputs) {
      values.push_back(use.value);
    }
  }
  return values;
}

std::vector<bool> Replica::needed_from(std::size_t stage) const {
  const Graph& graph = program_.graph;
  std::vector<bool> needed(graph.size());
  for (const std::vector<int>* values : {&program_.goals.kept, &program_.goals.results}) {
    for (const int value : *values) {
      needed[graph[value].root] = true;
    }
  }
  for (; stage < program_.stages.size(); ++stage) {
    for (const Instruction& instruction : program_.stages[stage].instructions) {
      for (const Use use : instruction.inputs) {
        needed[graph[use.value].root] = true;
      }
    }
  }
  return needed;
}

void Replica::choose_units(Precision precision) {
  const std::vector<Stage>& stages = program_.stages;
  const std::size_t count = stages.size() - 1;  // The assignments are the caller's.
  const auto is_small = [&](std::size_t stage) {
    return stage < count && !stages[stage].by_rows &&
           TileKernel::can_take(program_, stages[stage].instructions);
  };
  // Stages `first` to `last` as one kernel, around the stage of rows `middle`.
  const auto fuse_stages = [&](std::size_t first, std::size_t middle, std::size_t last) {
    const auto beside = [&](std::size_t stage) {
      return stage != middle ? TileKernel::Instructions(stages[stage].instructions)
                             : TileKernel::Instructions();
    };
    Unit unit;
    unit.tiles = TileKernel::make(*gpu_, program_, beside(first), stages[middle].instructions,
                                  beside(last), needed_from(last + 1));
    for (std::size_t stage = first; unit.tiles && stage <= last; ++stage) {
      for (const Instruction& instruction : stages[stage].instructions) {
        unit.fused.push_back(&instruction);
      }
    }
    return unit;
  };

  for (std::size_t stage = 0; stage < count; ++stage) {
    const std::size_t middle = is_small(stage) ? stage + 1 : stage;
    if (middle < count && stages[middle].by_rows) {
      const std::size_t last = is_small(middle + 1) ? middle + 1 : middle;
      if (Unit unit = fuse_stages(stage, middle, last); unit.tiles) {
        units_.push_back(std::move(unit));
        stage = last;
        continue;
      }
    }
    for (const Instruction& instruction : stages[stage].instructions) {
      units_.push_back(unit_for(instruction, precision));
    }
  }
}

Replica::Unit Replica::unit_for(const Instruction& instruction, Precision precision) const {
  Unit unit;
  unit.instruction = &instruction;
  if (instruction.op == Op::host || instruction.op == Op::all_sum) {
    return unit;
  }
  const int output = instruction.outputs[0].value;
  KernelSpec spec{gpu_,           instruction.op,         instruction.attributes,     {},
                  layout(output), instruction.rows.steps, activation_of(instruction), precision};
  for (const Use use : instruction.inputs) {
    spec.inputs.push_back(layout(use.value));
  }
  for (const Use use : std::span(instruction.outputs).subspan(1)) {
    spec.later.push_back(layout(use.value));
  }
  const bool has_own_rows =
      program_.schedule.placements[output].by_rows() || program_.schedule.rows < 2;
  spec.first_row = has_own_rows ? program_.first_row : 0;
  gpu_->use();
  unit.kernel = make_kernel(spec);
  return unit;
}

std::vector<int> Replica::last_reads() const {
  const Graph& graph = program_.graph;
  const auto forever = static_cast<int>(units_.size());
  std::vector<int> last_read(graph.size(), -1);
  for (int time = 0; time < forever; ++time) {
    for (const Instruction* instruction : units_[time].instructions()) {
      for (const Use use : instruction->inputs) {
        last_read[graph[use.value].root] = time;
      }
    }
  }
  for (const Instruction& assignment : assignments()) {
    last_read[graph[assignment.inputs[1].value].root] = forever;
  }
  for (const int value : program_.goals.kept) {
    last_read[value] = forever;
  }
  return last_read;
}

void Replica::place_values(const std::map<int, std::int64_t>& fixed, std::int64_t reserved) {
  const auto forever = static_cast<int>(units_.size());
  const std::vector<int> last_read = last_reads();
  const std::vector<bool> outlives = needed_from(program_.stages.size());

  const auto end_of = [&](int root) {
    return outlives[root] ? forever : std::max(places_[root].unit, last_read[root]);
  };

  BufferPlan plan;
  std::vector<std::pair<std::int64_t*, int>> buffers;
  const auto add = [&](std::int64_t& offset, std::int64_t bytes, int first, int last) {
    buffers.emplace_back(
        &offset,
        plan.add(round_up(std::max<std::int64_t>(bytes, 1), device_alignment), first, last));
  };
  for (int time = 0; time < forever; ++time) {
    Unit& unit = units_[time];
    add(unit.scratch, unit.kernel ? unit.kernel->scratch_bytes : 0, time, time);
    for (const int root : unit.outputs()) {
      Place& place = places_[root];
      place.unit = time;
      const auto given = fixed.find(root);
      const bool has_parts = unit.tiles && program_.is_partial(root);
      const bool stays_in_parts = has_parts && last_read[root] < 0 && given == fixed.end();
      if (has_parts) {
        add(place.parts, unit.tiles->blocks() * unit.tiles->part_bytes(root), time,
            stays_in_parts ? forever : time);
      }
      if (stays_in_parts) {
        continue;
      }
      if (has_parts && !unit.tiles->sums(root)) {
        unit.sums.push_back(root);
      }
      if (given != fixed.end()) {
        place.value = given->second;
      } else if (!(unit.tiles && unit.tiles->keeps_to_itself(root))) {
        add(place.value, layout(root).bytes(), time, end_of(root));
      }
    }
  }
  plan.solve();
  for (const auto& [offset, buffer] : buffers) {
    *offset = reserved + plan.offset(buffer);
  }
  workspace_bytes_ = reserved + plan.total_bytes();
}

std::size_t Replica::ready_after(int value) const {
  return places_[program_.graph[value].root].unit + 1;
}

bool Replica::checks_own_results() const {
  const std::vector<int>& results = program_.goals.results;
  return std::all_of(results.begin(), results.end(),
                     [this](int value) { return places_[program_.graph[value].root].parts >= 0; });
}

void Replica::bind(Binding& binding) const {
  binding.parts.assign(places_.size(), nullptr);
  std::vector<bool> is_result(places_.size());
  for (std::size_t root = 0; root < places_.size(); ++root) {
    if (places_[root].value >= 0) {
      binding.values[root] = binding.workspace + places_[root].value;
    }
    if (places_[root].parts >= 0) {
      binding.parts[root] = binding.workspace + places_[root].parts;
    }
  }
  for (const int value : program_.goals.results) {
    is_result[program_.graph[value].root] = true;
  }
  for (std::size_t index = 0; index < units_.size(); ++index) {
    const Unit& unit = units_[index];
    if (!unit.tiles) {
      continue;
    }
    std::vector<PartSum> sums;
    sums.reserve(unit.sums.size());
    for (const int root : unit.sums) {
      sums.push_back({binding.values[root], binding.parts[root], unit.tiles->part_bytes(root),
                      static_cast<int>(layout(root).numel()), layout(root).dtype == int64});
    }
    binding.code[index] = {
        unit.tiles->bind(binding.values, binding.parts, is_result),
        DeviceBlock::copy_of(*gpu_, sums.data(), std::ssize(sums) * sizeof(PartSum))};
  }
}

Addends Replica::result(std::byte* workspace, std::size_t index) const {
  const int root = program_.graph[program_.goals.results[index]].root;
  const Place& place = places_[root];
  if (place.value >= 0) {
    return {workspace + place.value};
  }
  const TileKernel& tiles = *units_[place.unit].tiles;
  return {workspace + place.parts, tiles.blocks(), tiles.part_bytes(root)};
}

void Replica::launch(const Binding& binding, std::size_t index, Status* status,
                     bool checks_results) const {
  const Unit& unit = units_[index];
  gpu_->use();
  if (unit.tiles) {
    const auto& [code, sums] = binding.code.at(index);
    unit.tiles->launch(code, status, checks_results);
    std::int64_t largest = 0;
    for (const int root : unit.sums) {
      largest = std::max(largest, layout(root).numel());
    }
    if (largest > 0) {
      launch_part_sums(reinterpret_cast<const PartSum*>(sums.data()),
                       static_cast<int>(unit.sums.size()), static_cast<int>(largest),
                       unit.tiles->blocks(), gpu_->stream);
    }
    return;
  }
  SmallVector<std::byte*, 12> operands;
  for (const std::vector<Use>* uses : {&unit.instruction->inputs, &unit.instruction->outputs}) {
    for (const Use use : *uses) {
      operands.push_back(address(binding, use.value));
    }
  }
  std::byte* const* const outputs = operands.data() + unit.instruction->inputs.size();
  unit.kernel->launch({operands.data(), outputs[0], binding.workspace + unit.scratch, gpu_->stream,
                       status, false, outputs + 1});
}

}  // namespace tensorlite::detail::cuda
