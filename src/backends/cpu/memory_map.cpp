#include "backends/cpu/memory_map.h"

namespace tensorlite::detail::cpu {

MemoryMap::MemoryMap(const Program& program, const Tiling& tiling)
    : program_(&program), own_(program.schedule.own()), places_(program.graph.size()) {
  const Graph& graph = program.graph;
  std::vector<Life> lives(graph.size());
  int time = 0;
  for (std::size_t index = 0; index < program.stages.size(); ++index, ++time) {
    const auto stage = static_cast<int>(index);
    starts_.push_back(time);
    for (const Instruction& instruction : program.stages[index].instructions) {
      for (const Use use : instruction.outputs) {
        lives[use.value] = {time, time, stage, stage, program.is_partial(use.value)};
      }
      for (const Use use : instruction.inputs) {
        Life& life = lives[graph[use.value].root];
        life.last = time;
        life.last_stage = stage;
        life.is_needed_whole = life.is_needed_whole || !program.stays_in_tile(use);
      }
      ++time;
    }
  }
  starts_.push_back(time);

  for (std::size_t index = 0; index < program.goals.results.size(); ++index) {
    const int value = program.goals.results[index];
    const ResultUse use = program.goals.use_of(index);
    Life& life = lives[graph[value].root];
    life.is_result = true;
    life.is_needed_whole =
        life.is_needed_whole ||
        !(life.is_partial ? use == ResultUse::parts
                          : use == ResultUse::own_rows && program.stays_in_tile({value, 0}));
  }
  for (std::size_t index = 0; index < program.goals.kept.size(); ++index) {
    places_[program.goals.kept[index]] = {Home::kept, static_cast<int>(index)};
    lives[program.goals.kept[index]].is_needed_whole = true;
  }
  for (std::size_t value = 0; value < graph.size(); ++value) {
    if (graph[value].op == Op::input) {
      places_[value] = {Home::input, graph[value].input};
    } else if (lives[value].first >= 0 && graph[value].op != Op::assign) {
      place_value(static_cast<int>(value), lives[value], tiling);
    }
  }
}

void MemoryMap::place_value(int value, const Life& life, const Tiling& tiling) {
  const Schedule& schedule = program_->schedule;
  std::int64_t bytes = program_->graph[value].layout.bytes();
  const bool by_rows = program_->stages[life.first_stage].by_rows;
  const int forever = starts_.back();
  Place& place = places_[value];
  const bool is_kept = place.home == Home::kept;
  const bool has_rows = schedule.placements[value].output_axis() != no_axis;

  if (life.is_partial && (tiling.tiles > 1 || schedule.is_shared())) {
    place.is_summed = life.is_needed_whole || !life.is_result;
    place.parts = per_slot.add(bytes, start(life.first_stage),
                               place.is_summed ? end(life.first_stage) : forever);
  }
  place.is_gathered = has_rows && schedule.is_shared() && life.is_needed_whole;
  if (is_kept || !place.is_summed) {
    return;
  }
  if (by_rows && !life.is_partial && !life.is_result && life.last_stage == life.first_stage) {
    place.home = Home::tile;
    place.index =
        per_replica.add(tile_layout(value, tiling.most_rows).bytes(), life.first, life.last);
    return;
  }
  if (has_rows && schedule.is_shared() && !place.is_gathered && !life.is_result) {
    place.is_own = true;
    bytes = tile_layout(value, own_.count).bytes();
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
  Layout layout = places_[node.root].is_own ? tile_layout(use.value, own_.count) : node.layout;
  if (use.axis != no_axis) {
    layout.shape[use.axis] = node.layout.shape[use.axis] / program_->schedule.rows * rows;
  }
  return layout;
}

std::int64_t MemoryMap::bytes_per_row(Use use) const {
  if (use.axis == no_axis || places_[program_->graph[use.value].root].home == Home::tile) {
    return 0;
  }
  const Layout row = layout(use, 1);
  return row.shape[use.axis] * row.strides[use.axis] * element_size(row.dtype);
}

std::int64_t MemoryMap::offset_bytes(Use use, std::int64_t rows) const {
  const bool is_own = places_[program_->graph[use.value].root].is_own;
  return layout(use, rows).offset_bytes() - (is_own ? own_.first * bytes_per_row(use) : 0);
}

}  // namespace tensorlite::detail::cpu
