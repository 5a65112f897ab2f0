#include "backends/cpu/memory_map.h"

namespace tensorlite::detail::cpu {

MemoryMap::MemoryMap(const Program& program) : program_(&program), places_(program.graph.size()) {
  const Graph& graph = program.graph;
  std::vector<Life> lives(graph.size());
  int time = 0;
  for (std::size_t index = 0; index < program.stages.size(); ++index, ++time) {
    const auto stage = static_cast<int>(index);
    starts_.push_back(time);
    for (const Instruction& instruction : program.stages[index].instructions) {
      for (const Use use : instruction.outputs) {
        lives[use.value] = {time, time, stage, stage, program.is_partial(use.value), false};
      }
      for (const Use use : instruction.inputs) {
        Life& life = lives[graph[use.value].root];
        life.last = time;
        life.last_stage = stage;
      }
      ++time;
    }
  }
  starts_.push_back(time);

  for (const int value : program.goals.results) {
    lives[graph[value].root].is_result = true;
  }
  for (std::size_t index = 0; index < program.goals.kept.size(); ++index) {
    places_[program.goals.kept[index]] = {Home::kept, static_cast<int>(index)};
  }
  for (std::size_t value = 0; value < graph.size(); ++value) {
    if (graph[value].op == Op::input) {
      places_[value] = {Home::input, graph[value].input};
    } else if (lives[value].first >= 0 && graph[value].op != Op::assign) {
      place_value(static_cast<int>(value), lives[value]);
    }
  }
}

void MemoryMap::place_value(int value, const Life& life) {
  const Schedule& schedule = program_->schedule;
  const std::int64_t bytes = program_->graph[value].layout.bytes();
  const bool by_rows = program_->stages[life.first_stage].by_rows;
  const int forever = starts_.back();
  Place& place = places_[value];
  const bool is_kept = place.home == Home::kept;

  if (life.is_partial && schedule.replicas > 1) {
    place.is_summed = is_kept || life.last > life.first;
    place.parts = per_replica.add(bytes, start(life.first_stage),
                                  place.is_summed ? end(life.first_stage) : forever);
  }
  if (is_kept || !place.is_summed) {
    return;
  }
  if (by_rows && !life.is_partial && !life.is_result && life.last_stage == life.first_stage) {
    place.home = Home::tile;
    place.index =
        per_replica.add(tile_layout(value, schedule.tile_rows).bytes(), life.first, life.last);
    return;
  }
  // Tiles and replicas are at different instructions at once, so a stage of rows is one moment.
  const int last = program_->stages[life.last_stage].by_rows ? end(life.last_stage) : life.last;
  place.index = shared.add(bytes, by_rows ? start(life.first_stage) : life.first,
                           life.is_result ? forever : last);
}

Layout MemoryMap::tile_layout(int value, std::int64_t rows) const {
  const Node& node = program_->graph[value];
  Layout layout = node.layout;
  std::int64_t& size = layout.shape[program_->schedule.placements[value].output_axis()];
  size = size / program_->schedule.rows * rows;
  if (node.root == value) {
    layout.pack();
  } else {
    place_view(node.op, node.attributes, tile_layout(node.inputs[0], rows), layout);
  }
  return layout;
}

Layout MemoryMap::layout(Use use, std::int64_t rows) const {
  const Node& node = program_->graph[use.value];
  if (places_[node.root].home == Home::tile) {
    return tile_layout(use.value, rows);
  }
  Layout layout = node.layout;
  if (use.axis != no_axis) {
    layout.shape[use.axis] = layout.shape[use.axis] / program_->schedule.rows * rows;
  }
  return layout;
}

std::int64_t MemoryMap::bytes_per_row(Use use) const {
  const Node& node = program_->graph[use.value];
  if (use.axis == no_axis || places_[node.root].home == Home::tile) {
    return 0;
  }
  return node.layout.shape[use.axis] / program_->schedule.rows * node.layout.strides[use.axis] *
         element_size(node.layout.dtype);
}

}  // namespace tensorlite::detail::cpu
