#include "strategy/compile.h"

#include "compiler/passes.h"

namespace tensorlite::detail {
namespace {

RowSplit split_if_possible(const Graph& graph, const std::vector<bool>& live, std::int64_t rows) {
  return rows >= 2 ? split_rows(graph, live, rows)
                   : RowSplit{std::vector<Placement>(graph.size()), {}};
}

std::vector<Node> nodes_of(const Graph& graph, const std::vector<int>& values) {
  std::vector<Node> nodes;
  nodes.reserve(values.size());
  for (const int value : values) {
    nodes.push_back(graph[value]);
  }
  return nodes;
}

Schedule cpu_schedule(const StrategyImpl& strategy, const Graph& graph,
                      const std::vector<bool>& live, std::int64_t rows, Compiled& compiled) {
  Plan plan = strategy.plan(graph, live, rows);
  for (int replica = 0; replica < plan.schedule.replicas; ++replica) {
    compiled.rows_per_replica.push_back(plan.schedule.rows_of(replica));
  }
  compiled.threads = plan.schedule.threads;
  compiled.is_mirrored = plan.is_mirrored;
  compiled.crowding = plan.crowding;
  compiled.gathered = nodes_of(graph, plan.gathered);
  return std::move(plan.schedule);
}

}  // namespace

Compiled compile(const StrategyImpl& strategy, const Backend& backend, Engine& engine, int gpus,
                 const Graph& graph, const Goals& goals, std::int64_t rows, const Share* share) {
  const auto inputs = std::ranges::count(graph, Op::input, &Node::op);
  Program whole{graph, goals, static_cast<int>(inputs)};
  rewrite(whole, backend);

  const bool is_sharded = share != nullptr || gpus > 1;
  const std::vector<bool> live = find_live(whole.graph, whole.goals);
  const RowSplit split = is_sharded ? split_if_possible(whole.graph, live, rows) : RowSplit();
  const Share process = share != nullptr ? *share : Share{0, rows};
  const int pieces = std::max(gpus, 1);

  Compiled compiled;
  std::vector<Program> programs;
  for (int index = 0; index < pieces; ++index) {
    const Share piece = process.piece(index, pieces);
    Shard own = is_sharded ? shard(whole.graph, live, whole.goals, split, rows, piece)
                           : Shard{whole.graph, whole.goals};
    Program& program = programs.emplace_back();
    program.graph = std::move(own.graph);
    program.goals = std::move(own.goals);
    program.first_row = piece.first;
    compiled.is_part = program.goals.is_part;
    const std::vector<bool> needed = find_live(program.graph, program.goals);
    if (gpus == 0) {
      program.schedule = cpu_schedule(strategy, program.graph, needed, piece.rows, compiled);
    } else {
      // Its stages of rows are what a GPU may run as one kernel, a tile of rows to a block.
      program.schedule = {piece.rows, piece.rows, 1, 1,
                          split_if_possible(program.graph, needed, piece.rows).placements};
      compiled.rows_per_replica.push_back(piece.rows);
      compiled.is_mirrored = gpus > 1 || strategy.name() == "mirrored";
    }
    fuse(program, needed, backend.fusion_limits());
    for (const Stage& stage : program.stages) {
      for (const Instruction& instruction : stage.instructions) {
        compiled.flops += program.arithmetic(instruction);
      }
    }
  }
  if (is_sharded) {
    compiled.gathered = nodes_of(whole.graph, split.gathered);
  }
  compiled.constants = std::move(whole.constants);
  compiled.executable = engine.compile(std::move(programs));
  return compiled;
}

}  // namespace tensorlite::detail
