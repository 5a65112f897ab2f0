#include "backends/cuda/step/tile_plan.h"

#include <algorithm>
#include <set>

#include "backends/cuda/generated/source.h"
#include "compiler/buffer_plan.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

using Kind = TileStep::Kind;

constexpr std::int64_t least_tile_rows = 4;
constexpr std::int64_t most_whole_work = 1 << 12;  // Of one step that a block does for all.
constexpr std::int64_t most_tile_work = 1 << 20;   // Beyond it, cuBLAS wins back its launches.
constexpr std::int64_t most_part_elements = 1 << 21;
constexpr std::size_t most_steps = 320;
constexpr std::size_t most_operands = 200;  // Their addresses and the mail share 4 KiB.

std::int64_t work_of(const TileStep& step) { return step.sizes.numel() * step.depth; }

bool is_small(const TileStep& step) { return work_of(step) <= most_whole_work; }

/// Whether element i of the step is element i of the root, or of its tile.
bool goes_in_order(const TileStep& step, const TileAccess& access) {
  return access.offset == 0 && access.step == 0 &&
         Walk(step.sizes, access.strides).is_contiguous() &&
         access.per_row == (step.has_rows ? step.sizes.numel() : 0);
}

/// Whether it does nothing but cast all of a weight to bfloat16, in the order in which that lies.
bool casts_weight(const Program& program, const TileStep& step) {
  if (step.op != Op::copy || step.is_piece) {
    return false;
  }
  const Node& weight = program.graph[step.accesses[1].root];
  const Layout& cast = program.graph[step.accesses[0].root].layout;
  return weight.is_parameter && cast.dtype == bfloat16 && cast.shape == weight.layout.shape &&
         goes_in_order(step, step.accesses[0]) && goes_in_order(step, step.accesses[1]);
}

class Planner {
 public:
  Planner(const Gpu& gpu, const Program& program) : gpu_(gpu), program_(program) {}

  bool add(TilePlan::Instructions instructions) {
    return std::ranges::all_of(instructions, [this](const Instruction& instruction) {
      const std::optional<std::vector<TileStep>> steps = tile_steps(program_, instruction);
      if (steps) {
        steps_.insert(steps_.end(), steps->begin(), steps->end());
      }
      return steps.has_value() && steps_.size() <= most_steps;
    });
  }

  /// Leaves to the loads those casts that only this kernel reads. False if large steps remain.
  bool fold_casts(const std::vector<bool>& is_needed_later) {
    std::erase_if(steps_, [&](const TileStep& step) {
      const int root = step.accesses[0].root;
      const bool folds = casts_weight(program_, step) && !is_needed_later[root];
      if (folds) {
        plan_.homes[root].cast_of = step.accesses[1].root;
        plan_.homes.try_emplace(step.accesses[1].root);
      }
      return folds;
    });
    return std::ranges::all_of(steps_, is_small);
  }

  bool choose_tile() {
    std::int64_t work_per_row = 0;
    std::int64_t part_elements = 1;
    for (const TileStep& step : steps_) {
      // A batch gets the same kernels, and so the same bits, whether it is gathered here or sent.
      const bool counts = (step.has_rows || step.sums_rows) && step.kind != Kind::lookup;
      work_per_row += counts ? work_of(step) : 0;
      part_elements += step.accesses[0].is_in_parts ? step.sizes.numel() : 0;
    }
    const std::int64_t rows = program_.schedule.rows;
    const std::int64_t most_blocks =
        std::clamp<std::int64_t>(most_part_elements / part_elements, 1, gpu_.multiprocessors);
    plan_.tile_rows = std::max(std::min(least_tile_rows, rows), ceil_div(rows, most_blocks));
    plan_.blocks = static_cast<int>(ceil_div(rows, plan_.tile_rows));
    return work_per_row * plan_.tile_rows <= most_tile_work;
  }

  /// Puts each step that has been added in the earliest phase in which it can run.
  void schedule() {
    for (TileStep& step : steps_) {
      std::size_t phase = plan_.last_block_phase;
      for (const TileAccess& access : std::span(step.accesses).subspan(1)) {
        if (const auto made = made_in_.find(access.root); made != made_in_.end()) {
          const TilePlan::Loop* const loop = find_loop(made->second, step);
          const bool is_at_hand = loop != nullptr && TilePlan::is_at_hand(*loop, step, access);
          phase = std::max(phase, made->second + (is_at_hand ? 0 : 1));
        }
      }
      plan_.phases.resize(std::max(plan_.phases.size(), phase + 1));
      TilePlan::Loop* loop = find_loop(phase, step);
      if (loop == nullptr) {
        loop = &plan_.phases[phase].emplace_back(TilePlan::Loop{step.sizes.numel(), step.has_rows});
      }
      // The parts of a concatenation are all there only after the last.
      std::size_t& made = made_in_[step.accesses[0].root];
      made = std::max(made, phase);
      loop->steps.push_back(std::move(step));
    }
    steps_.clear();
  }

  /// What is added from now on is for the block that ends last. It first adds up the sums that
  /// `after` reads.
  void begin_last_block(TilePlan::Instructions after) {
    plan_.last_block_phase = plan_.phases.size();
    std::set<int> sums;
    for (const Instruction& instruction : after) {
      for (const Use use : instruction.inputs) {
        const int root = program_.graph[use.value].root;
        if (made_in_.contains(root) && program_.is_partial(root) && sums.insert(root).second) {
          const Layout& layout = program_.graph[root].layout;
          const std::int64_t spacing = TilePlan::part_bytes(layout) / element_size(layout.dtype);
          steps_.push_back({.kind = Kind::reduction,
                            .op = Op::sum,
                            .arithmetic = layout.dtype,
                            .sizes = {layout.numel()},
                            .depth = plan_.blocks,
                            .accesses = {{root, 0, {1}}, {root, 0, {1}, spacing, 0, true}}});
        }
      }
    }
  }

  std::optional<TilePlan> place(const std::vector<bool>& is_needed_later) && {
    note_reads();
    BufferPlan buffers;
    std::vector<std::pair<TilePlan::Home*, int>> placed;
    std::size_t operands = 0;
    for (auto& [root, home] : plan_.homes) {
      const Reads& reads = reads_[root];
      const bool is_stored = home.is_made && (!home.has_parts || reads.is_summed);
      // The block that ends last has only its own tile in shared memory.
      home.is_global = home.is_made
                           ? (is_stored && is_needed_later[root]) || (has_rows(root) && reads.whole)
                           : home.cast_of < 0;
      if (reads.last > 0 && (home.is_made ? !home.is_global : is_worth_loading(root))) {
        home.is_tile = home.is_made ? has_rows(root) : reads.by_tile;
        const int first = home.is_made ? reads.first_write : 0;
        placed.emplace_back(&home, buffers.add(lay_out(root, home), first, reads.last));
      }
      operands += (home.is_global ? 1 : 0) + (home.has_parts ? 1 : 0);
    }
    buffers.solve();
    for (const auto& [home, buffer] : placed) {
      home->shared = buffers.offset(buffer);
    }
    plan_.shared_bytes = buffers.total_bytes() + 4;
    return plan_.shared_bytes <= gpu_.shared_bytes && operands <= most_operands
               ? std::optional(std::move(plan_))
               : std::nullopt;
  }

 private:
  /// How a root is read from memory. Times count the phases from 1, after the loads.
  struct Reads {
    int first_write = 0;
    int last = 0;
    bool by_tile = false;
    bool whole = false;
    bool is_factor = false;
    bool is_looked_up = false;
    bool is_scattered = false;  // A block reads other parts of it than one run of its own rows.
    bool is_summed = false;     // From its parts.
    bool keeps_to_lines = true;
  };

  TilePlan::Loop* find_loop(std::size_t phase, const TileStep& step) {
    for (TilePlan::Loop& loop : plan_.phases[phase]) {
      if (loop.count == step.sizes.numel() && loop.has_rows == step.has_rows) {
        return &loop;
      }
    }
    return nullptr;
  }

  [[nodiscard]] bool has_rows(int root) const {
    return program_.schedule.placements[root].output_axis() != no_axis;
  }

  void note_reads() {
    for (int time = 1; time <= std::ssize(plan_.phases); ++time) {
      for (const TilePlan::Loop& loop : plan_.phases[time - 1]) {
        for (const TileStep& step : loop.steps) {
          const TileAccess& result = step.accesses[0];
          TilePlan::Home& home = plan_.homes[result.root];
          if (!std::exchange(home.is_made, true)) {
            reads_[result.root].first_write = time;
          }
          home.has_parts = home.has_parts || result.is_in_parts;
          for (std::size_t index = 1; index < step.accesses.size(); ++index) {
            if (step.accesses[index].root >= 0 &&
                !TilePlan::is_at_hand(loop, step, step.accesses[index])) {
              note_read(step, index, time);
            }
          }
        }
      }
    }
  }

  void note_read(const TileStep& step, std::size_t index, int time) {
    const TileAccess& access = step.accesses[index];
    const Layout& root = program_.graph[access.root].layout;
    plan_.homes.try_emplace(access.root);
    Reads& reads = reads_[access.root];
    if (access.is_in_parts) {
      reads.is_summed = true;
      return;
    }
    reads.last = time;
    (access.per_row != 0 ? reads.by_tile : reads.whole) = true;
    reads.is_factor |= step.kind == Kind::product;
    reads.is_looked_up |= step.kind == Kind::lookup && index == 1;
    reads.is_scattered |=
        access.per_row != 0 && access.per_row * program_.schedule.rows != root.numel();

    // Whether no move along an axis carries over into the next line.
    const std::int64_t width = root.rank() > 1 ? root.shape.back() : 1;
    std::int64_t reach =
        access.offset % width + access.step % width * (step.sums_rows ? width : step.depth - 1);
    for (std::size_t axis = 0; axis < step.sizes.size(); ++axis) {
      reach += access.strides[axis] % width *
               (axis == 0 && step.has_rows ? width : step.sizes[axis] - 1);
    }
    reads.keeps_to_lines &= reach < width && access.per_row % width == 0;
  }

  /// Weights and the tile's rows are all asked for at the start, so that their waits overlap.
  [[nodiscard]] bool is_worth_loading(int root) const {
    constexpr std::int64_t most_bytes = 16 << 10;
    const Layout& layout = program_.graph[root].layout;
    const Reads& reads = reads_.at(root);
    const std::int64_t bytes =
        reads.by_tile ? layout.bytes() / program_.schedule.rows * plan_.tile_rows : layout.bytes();
    const bool has_rows_first = layout.rank() > 0 && layout.shape[0] % program_.schedule.rows == 0;
    return layout.is_contiguous() && !reads.is_looked_up && !reads.is_scattered &&
           !(reads.by_tile && (reads.whole || !has_rows_first)) &&
           (reads.is_factor || bytes <= most_bytes);
  }

  /// Its bytes in shared memory. With an odd pitch, neither a weight's lines nor its columns
  /// collide in the memory's banks.
  std::int64_t lay_out(int root, TilePlan::Home& home) {
    const Layout& layout = program_.graph[root].layout;
    if (!home.is_made && reads_[root].is_factor && reads_[root].keeps_to_lines &&
        layout.rank() > 1) {
      home.width = layout.shape.back();
      home.pitch = home.width | 1;
    }
    const std::int64_t elements =
        home.is_tile ? layout.numel() / program_.schedule.rows * plan_.tile_rows : layout.numel();
    return elements / home.width * home.pitch * element_size(TilePlan::shared_dtype(layout.dtype));
  }

  const Gpu& gpu_;
  const Program& program_;
  TilePlan plan_;
  std::vector<TileStep> steps_;         // That are still to be scheduled.
  std::map<int, std::size_t> made_in_;  // The phase, by root.
  std::map<int, Reads> reads_;
};

}  // namespace

bool TilePlan::can_take(const Program& program, Instructions whole) {
  constexpr std::size_t most = 32;
  return whole.size() <= most && std::ranges::all_of(whole, [&](const Instruction& each) {
           const auto steps = tile_steps(program, each);
           return steps && std::ranges::all_of(*steps, [&](const TileStep& step) {
                    return is_small(step) || casts_weight(program, step);
                  });
         });
}

std::optional<TilePlan> TilePlan::make(const Gpu& gpu, const Program& program, Instructions before,
                                       Instructions rows, Instructions after,
                                       const std::vector<bool>& is_needed_later) {
  Planner planner(gpu, program);
  if (!planner.add(before) || !planner.fold_casts(is_needed_later) || !planner.add(rows) ||
      !planner.choose_tile()) {
    return {};
  }
  planner.schedule();
  planner.begin_last_block(after);
  if (!planner.add(after)) {
    return {};
  }
  planner.schedule();
  return std::move(planner).place(is_needed_later);
}

bool TilePlan::is_at_hand(const Loop& loop, const TileStep& step, const TileAccess& access) {
  return step.kind == Kind::formula && goes_in_order(step, access) &&
         std::ranges::any_of(loop.steps, [&](const TileStep& earlier) {
           const TileAccess& result = earlier.accesses[0];
           return result.root == access.root && !result.is_in_parts && !earlier.is_piece;
         });
}

std::int64_t TilePlan::part_bytes(const Layout& sum) {
  constexpr std::int64_t line = 128;
  return round_up(sum.bytes(), line);
}

}  // namespace tensorlite::detail::cuda
