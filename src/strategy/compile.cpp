#include "strategy/compile.h"

#include <set>

#include "compiler/passes.h"
#include "compiler/shard.h"
#include "core/clock.h"

namespace tensorlite::detail {
namespace {

/// Of this process's rows.
double arithmetic_of(const Program& program) {
  const Schedule& schedule = program.schedule;
  const double share =
      static_cast<double>(schedule.own().count) / std::max(static_cast<double>(schedule.rows), 1.0);
  double flops = 0;
  for (const Stage& stage : program.stages) {
    for (const Instruction& instruction : stage.instructions) {
      flops += program.arithmetic(instruction) * (stage.by_rows ? share : 1);
    }
  }
  return flops;
}

std::int64_t count_fused_kernels(const Program& program) {
  std::set<std::vector<std::int64_t>> distinct;
  for (const Stage& stage : program.stages) {
    for (const Instruction& instruction : stage.instructions) {
      std::vector<std::int64_t> form{static_cast<int>(instruction.op), instruction.rows.width};
      for (const RowStep& step : instruction.rows.steps) {
        form.push_back(static_cast<int>(step.op));
      }
      if (instruction.rows.steps.size() > 1 || kind_of(instruction.op) == OpKind::product) {
        distinct.insert(std::move(form));
      }
    }
  }
  return std::ssize(distinct);
}

std::vector<bool> inputs_read_whole(const Program& program, std::size_t inputs) {
  std::vector<bool> is_read(inputs);
  for (const Stage& stage : program.stages) {
    for (const Instruction& instruction : stage.instructions) {
      for (const Use use : instruction.inputs) {
        const Node& root = program.graph[program.graph[use.value].root];
        if (root.op == Op::input && !program.stays_in_tile(use)) {
          is_read[root.input] = true;
        }
      }
    }
  }
  return is_read;
}

}  // namespace

Hardware::Hardware(const Strategy& chosen, EngineOptions options)
    : strategy(chosen),
      gpus(options.gpus),
      device(gpus.empty() ? Device() : gpus[0]),
      precision(options.precision),
      engine(backend_for(device).make_engine(std::move(options))) {}

Compiled::Compiled(const Hardware& hardware, Program program, std::int64_t rows, Piece share)
    : piece(share),
      hardware_(hardware),
      whole_(std::move(program)),
      rows_(rows),
      follows_tree_(hardware.gpus.empty() && !StrategyImpl::of(hardware.strategy).compresses()) {
  rewrite(whole_, backend_for(hardware.device), hardware.precision, rows);
  live_ = find_live(whole_.graph, whole_.goals);
  split_ = split_rows(whole_.graph, live_, rows);
  reads_whole.resize(whole_.recorded_inputs + whole_.constants.size());
  is_incomplete.resize(whole_.goals.results.size());
  for (const int value : split_.gathered) {
    gathered.push_back(whole_.graph[value]);
  }
  hardware.gpus.empty() ? plan_for_cpu() : build_for_gpus();
  if (piece.count == 1 && ways_[0].rows_per_replica.size() == 1 &&
      StrategyImpl::of(hardware.strategy).named_replicas() <= 1) {
    gathered.clear();
  }
}

Program Compiled::shard_of(RowRange own, bool is_first) {
  Shard part = shard(whole_.graph, live_, whole_.goals, split_, rows_, own, is_first);
  for (const int input : part.inputs_read_whole) {
    reads_whole[input] = true;
  }
  if (piece.count > 1) {
    is_incomplete = part.goals.is_part;
  }
  return {.graph = std::move(part.graph), .goals = std::move(part.goals), .first_row = own.first};
}

void Compiled::plan_for_cpu() {
  const Clock::time_point start = Clock::now();
  if (!follows_tree_ && piece.count > 1) {
    const RowRange own = rows_of(piece, rows_);
    Program part = shard_of(own, piece.index == 0);
    whole_.graph = std::move(part.graph);
    whole_.goals = std::move(part.goals);
    rows_ = own.count;
    live_ = find_live(whole_.graph, whole_.goals);
    split_ = split_rows(whole_.graph, live_, rows_);
  }
  const std::int64_t block_rows = block_rows_for(whole_.graph, split_, rows_);
  piece.block_rows = follows_tree_ ? block_rows : 1;
  scheduled_ = follows_tree_ ? piece : Piece{0, 1, block_rows};
  for (const Placement& place : split_.placements) {
    whole_.row_sums.push_back(place.is_partial() ? place.plan : RowPlan());
  }
  arrangements_ = arrangements_for(StrategyImpl::of(hardware_.strategy),
                                   cost_.emplace(whole_.graph, live_, split_, rows_),
                                   {rows_, split_.placements, scheduled_});
  ways_.resize(arrangements_.size());
  build(0);
  if (ways_.size() > 1) {
    tuner_.emplace(arrangements_, seconds_since(start));
  }
}

Compiled::Way& Compiled::way() {
  const std::size_t index = tuner_ ? tuner_->choice() : 0;
  if (!ways_[index].executable) {
    build(index);
  }
  return ways_[index];
}

std::optional<Cut> Compiled::cut() const {
  return follows_tree_ ? std::optional(Cut{{rows_, piece.block_rows}, piece.count}) : std::nullopt;
}

void Compiled::build(std::size_t index) {
  const int replicas = arrangements_[index].replicas;
  const int threads = arrangements_[index].threads;
  const Cost& cost = cost_.value();
  Program program = whole_;
  Schedule& schedule =
      program.schedule = {rows_, split_.placements, scheduled_, rows_, replicas, threads};
  Way& way = ways_[index];
  way = {{}, {}, threads, replicas > threads ? cost.crowding(replicas, threads) : 1};
  for (const RowRange share : schedule.rows_by_replica()) {
    way.rows_per_replica.push_back(share.count);
  }
  if (threads <= replicas) {
    schedule.tile_rows = cost.tile_rows(std::ranges::max(way.rows_per_replica));
  }
  if (replicas == 1 && !schedule.is_shared() && schedule.tile_rows >= rows_) {
    std::ranges::fill(schedule.placements, Placement());
  }
  fuse(program, live_, backend_for(hardware_.device).fusion_limits());
  flops = arithmetic_of(program);
  fused_kernels = count_fused_kernels(program);
  if (schedule.is_shared()) {
    reads_whole = inputs_read_whole(program, reads_whole.size());
  }
  std::vector<Program> programs;
  programs.push_back(std::move(program));
  way.executable = hardware_.engine->compile(std::move(programs));
  for (std::size_t result = 0; follows_tree_ && result < is_incomplete.size(); ++result) {
    is_incomplete[result] = way.executable->is_incomplete(result);
  }
}

void Compiled::build_for_gpus() {
  const auto gpus = static_cast<int>(hardware_.gpus.size());
  Way& way = ways_.emplace_back();
  std::vector<Program> programs(gpus);
  for (int index = 0; index < gpus; ++index) {
    const RowRange own = RowTree{rows_, 1}.share(rows_of(piece, rows_), index, gpus);
    Program& program = programs[index] = piece.count > 1 || gpus > 1
                                             ? shard_of(own, piece.index == 0 && index == 0)
                                             : Program{whole_.graph, whole_.goals};
    const std::vector<bool> needed = find_live(program.graph, program.goals);
    // Its stages of rows are what a GPU may run as one kernel, a tile of rows to a block.
    program.schedule = {
        own.count, split_rows(program.graph, needed, own.count).placements, {}, own.count};
    fuse(program, needed, backend_for(hardware_.device).fusion_limits());
    flops += arithmetic_of(program);
    way.rows_per_replica.push_back(own.count);
  }
  way.executable = hardware_.engine->compile(std::move(programs));
}

}  // namespace tensorlite::detail
