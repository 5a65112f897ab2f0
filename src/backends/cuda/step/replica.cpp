#include "backends/cuda/step/replica.h"

#include <algorithm>

#include "compiler/buffer_plan.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {

Replica::Replica(Gpu& gpu, Program program, Precision precision,
                 const std::map<int, std::int64_t>& fixed, std::int64_t reserved)
    : gpu_(&gpu),
      program_(std::move(program)),
      units_(gpu, program_, precision, fixed),
      scratch_(units_.list.size()),
      places_(program_.graph.size()) {
  place_values(fixed, reserved);
}

std::vector<int> Replica::ends() const {
  std::vector<int> ends(units_.list.size());
  std::vector<int> next_on(gpu_->branches.size(), static_cast<int>(ends.size()));
  for (auto time = static_cast<int>(ends.size()); time-- > 0;) {
    const int branch = units_.list[time].branch;
    ends[time] = branch >= 0 ? std::exchange(next_on[branch], time) : time;
  }
  return ends;
}

void Replica::place_values(const std::map<int, std::int64_t>& fixed, std::int64_t reserved) {
  const std::vector<Unit>& units = units_.list;
  const auto forever = static_cast<int>(units.size());
  const std::vector<int> end_of = ends();
  std::map<std::pair<int, bool>, int> last_use;  // By root, and whether of its parts.
  for (int time = 0; time < forever; ++time) {
    for (const std::vector<Operand>* operands : {&units[time].reads, &units[time].writes}) {
      for (const Operand operand : *operands) {
        int& last = last_use[{program_.graph[operand.value].root, operand.is_parts}];
        last = std::max(last, end_of[time]);
      }
    }
  }
  const std::vector<bool> outlives = needed_from(program_, program_.stages.size() - 1);

  BufferPlan plan;
  std::vector<std::pair<std::int64_t*, int>> buffers;
  const auto add = [&](std::int64_t& offset, std::int64_t bytes, int first, int last) {
    buffers.emplace_back(
        &offset,
        plan.add(round_up(std::max<std::int64_t>(bytes, 1), device_alignment), first, last));
  };
  for (int time = 0; time < forever; ++time) {
    const Unit& unit = units[time];
    add(scratch_[time], unit.kernel ? unit.kernel->scratch_bytes : 0, time, end_of[time]);
    for (const auto [root, is_parts] : unit.writes) {
      Place& place = places_[root];
      place.unit = time;
      const bool is_final = !is_parts || !last_use.contains({root, false});
      const int last = outlives[root] && is_final ? forever : last_use.at({root, is_parts});
      if (is_parts) {
        const Parts parts = units_.parts.at(root);
        add(place.parts, parts.count * parts.spacing, time, last);
      } else if (fixed.contains(root)) {
        place.value = fixed.at(root);
      } else {
        add(place.value, layout(root).bytes(), time, last);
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
  return std::ranges::all_of(program_.goals.results, [this](int value) {
    const Place& place = places_[program_.graph[value].root];
    return place.parts >= 0 && units_.list[place.unit].tiles;
  });
}

void Replica::bind(Binding& binding) const {
  for (std::size_t root = 0; root < places_.size(); ++root) {
    if (places_[root].value >= 0) {
      binding.values[root] = binding.workspace + places_[root].value;
    }
  }
}

Addends Replica::result(std::byte* workspace, std::size_t index) const {
  const int root = program_.graph[program_.goals.results[index]].root;
  const Place& place = places_[root];
  if (place.value >= 0) {
    return {workspace + place.value};
  }
  const Parts parts = units_.parts.at(root);
  return {workspace + place.parts, parts.count, parts.spacing};
}

std::vector<std::byte*> Replica::addresses(const Binding& binding, const Unit& unit) const {
  std::vector<std::byte*> all;
  for (const std::vector<Operand>* operands : {&unit.reads, &unit.writes}) {
    for (const auto [value, is_parts] : *operands) {
      all.push_back(is_parts ? binding.workspace + places_[value].parts : address(binding, value));
    }
  }
  return all;
}

void Replica::launch(const Binding& binding, std::size_t index, cudaStream_t stream,
                     Status* status) const {
  const Unit& unit = units_.list[index];
  const std::vector<std::byte*> operands = addresses(binding, unit);
  std::byte* const* const outputs = operands.data() + unit.reads.size();
  gpu_->use();
  unit.kernel->launch({operands.data(), outputs[0], binding.workspace + scratch_[index], stream,
                       status, false, outputs + 1});
}

TileKernel::Launch Replica::tile_launch(const Binding& binding, std::size_t index,
                                        bool checks_results) const {
  const Unit& unit = units_.list[index];
  return {*unit.tiles, addresses(binding, unit), checks_results};
}

}  // namespace tensorlite::detail::cuda
