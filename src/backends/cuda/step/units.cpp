#include "backends/cuda/step/units.h"

#include <algorithm>

#include "backends/cuda/generated/families.h"
#include "backends/cuda/kernels/families.h"
#include "backends/cuda/kernels/sequence.h"
#include "backends/cuda/step/ends.h"

namespace tensorlite::detail::cuda {
namespace {

using Instructions = TilePlan::Instructions;

class Chooser {
 public:
  Chooser(Gpu& gpu, const Program& program, Precision precision,
          const std::map<int, std::int64_t>& fixed, Units& units)
      : gpu_(gpu),
        program_(program),
        graph_(program.graph),
        precision_(precision),
        fixed_(fixed),
        units_(units) {}

  void run() {
    const std::vector<Stage>& stages = program_.stages;
    const std::size_t count = stages.size() - 1;  // The assignments are the caller's.
    const auto is_small = [&](std::size_t stage) {
      return stage < count && !stages[stage].by_rows &&
             TilePlan::can_take(program_, stages[stage].instructions);
    };
    for (std::size_t stage = 0; stage < count; ++stage) {
      const std::size_t middle = is_small(stage) ? stage + 1 : stage;
      const bool has_rows = middle < count && stages[middle].by_rows;
      const std::size_t last = has_rows && is_small(middle + 1) ? middle + 1 : middle;
      if (has_rows && add_tiles(stage, middle, last)) {
        stage = last;
      } else {
        add_stage(stages[stage].instructions);
      }
    }
    add_totals();
    choose_branches();
  }

 private:
  [[nodiscard]] const Layout& layout(int value) const { return graph_[value].layout; }

  /// Stages `first` to `last` as one kernel, around the stage of rows `middle`.
  bool add_tiles(std::size_t first, std::size_t middle, std::size_t last) {
    const std::vector<Stage>& stages = program_.stages;
    const auto beside = [&](std::size_t stage) {
      return stage != middle ? Instructions(stages[stage].instructions) : Instructions();
    };
    const std::optional<TilePlan> plan =
        TilePlan::make(gpu_, program_, beside(first), stages[middle].instructions, beside(last),
                       needed_from(program_, last + 1));
    if (!plan) {
      return false;
    }
    Unit unit{.tiles = std::make_unique<TileKernel>(gpu_, program_, *plan)};
    for (std::size_t stage = first; stage <= last; ++stage) {
      for (const Instruction& instruction : stages[stage].instructions) {
        unit.instructions.push_back(&instruction);
      }
    }
    unit.reads.assign(unit.tiles->reads().begin(), unit.tiles->reads().end());
    unit.writes.assign(unit.tiles->writes().begin(), unit.tiles->writes().end());

    const std::vector<bool> is_needed = needed_from(program_, last + 1);
    std::vector<int> unfinished;
    for (const auto& [root, home] : plan->homes) {
      if (home.has_parts) {
        units_.parts[root] = unit.tiles->parts_of(layout(root));
      }
      if (home.has_parts && !home.is_global && is_needed[root] &&
          !can_stay_in_parts(root, last + 1)) {
        unfinished.push_back(root);
      }
    }
    add(std::move(unit), unfinished);
    return true;
  }

  [[nodiscard]] bool can_stay_in_parts(int root, std::size_t next_stage) const {
    const auto is_it = [&](int value) { return graph_[value].root == root; };
    const auto reads_it = [&](const Instruction& instruction) {
      return std::ranges::any_of(instruction.inputs, is_it, &Use::value);
    };
    return !fixed_.contains(root) && std::ranges::none_of(program_.goals.kept, is_it) &&
           std::ranges::none_of(std::span(program_.stages).subspan(next_stage),
                                [&](const Stage& stage) {
                                  return std::ranges::any_of(stage.instructions, reads_it);
                                });
  }

  /// The casts of the weights, which need nothing else, are one launch.
  void add_stage(Instructions instructions) {
    const auto casts_weight = [this](const Instruction& instruction) {
      return instruction.op == Op::copy && instruction.rows.steps.size() == 1 &&
             graph_[instruction.inputs[0].value].is_parameter;
    };
    Unit casts;
    std::vector<Layout> from;
    std::vector<Layout> to;
    for (const Instruction& instruction : instructions) {
      if (casts_weight(instruction)) {
        casts.instructions.push_back(&instruction);
        casts.reads.push_back({instruction.inputs[0].value});
        casts.writes.push_back({instruction.outputs[0].value});
        from.push_back(layout(instruction.inputs[0].value));
        to.push_back(layout(instruction.outputs[0].value));
      }
    }
    const bool has_casts = from.size() > 1;
    if (has_casts) {
      casts.kernel = make_copies(gpu_, from, to);
      add(std::move(casts), {});
    }
    for (const Instruction& instruction : instructions) {
      if (!has_casts || !casts_weight(instruction)) {
        add_instruction(instruction);
      }
    }
  }

  void add_instruction(const Instruction& instruction) {
    gpu_.use();
    // A lone elementwise op has nothing to fuse, and is spared the compiler.
    const bool is_fused = instruction.rows.steps.size() > 1;
    Unit unit{{&instruction},
              is_fused ? make_row_program(gpu_, program_, instruction, precision_)
                       : kernel_for(instruction)};
    if (is_fused) {
      for (const Use use : instruction.inputs) {
        unit.reads.push_back({use.value});
      }
    } else {
      for (const int input : graph_[instruction.outputs[0].value].inputs) {
        unit.reads.push_back({input});
      }
    }
    std::vector<int> unfinished;
    for (const Use use : instruction.outputs) {
      const Parts parts = unit.kernel ? unit.kernel->parts_of(unit.writes.size()) : Parts();
      unit.writes.push_back({use.value, parts.count > 1});
      if (parts.count > 1) {
        units_.parts[use.value] = parts;
        unfinished.push_back(use.value);
      }
    }
    add(std::move(unit), unfinished);
  }

  [[nodiscard]] KernelPtr kernel_for(const Instruction& instruction) const {
    if (instruction.op == Op::host || instruction.op == Op::all_sum) {
      return nullptr;
    }
    const int output = instruction.outputs[0].value;
    KernelSpec spec{&gpu_, instruction.op, instruction.attributes, {}, layout(output), precision_};
    for (const int input : graph_[output].inputs) {
      spec.inputs.push_back(layout(input));
    }
    for (const Use use : std::span(instruction.outputs).subspan(1)) {
      spec.later.push_back(layout(use.value));
    }
    const bool has_own_rows =
        program_.schedule.placements[output].by_rows() || program_.schedule.rows < 2;
    spec.first_row = has_own_rows ? program_.first_row : 0;
    const auto is_strided = [](const Layout& input) { return !input.is_contiguous(); };
    return spec.op == Op::concat && std::ranges::count_if(spec.inputs, is_strided) > 1
               ? make_strided_concat(spec)
               : make_kernel(spec);
  }

  /// As for the gradients of queries, keys and values, on their way back into one product.
  [[nodiscard]] KernelPtr make_strided_concat(const KernelSpec& spec) const {
    const std::int64_t axis = spec.attributes[0];
    std::vector<Layout> slices;
    Places inputs;
    Places outputs;
    std::int64_t offset = 0;
    for (const Layout& input : spec.inputs) {
      slices.push_back({input.shape, spec.output.strides, offset, spec.output.dtype});
      inputs.push_back({static_cast<int>(inputs.size())});
      outputs.push_back({Place::output, slices.back().offset_bytes()});
      offset += input.shape[axis] * spec.output.strides[axis];
    }
    auto sequence = std::make_unique<Sequence>();
    sequence->add(make_copies(gpu_, spec.inputs, slices), inputs, outputs[0],
                  std::span(outputs).subspan(1));
    return sequence;
  }

  /// Sums wait in their parts until one of them is needed, and are then all added by one launch.
  void add(Unit unit, const std::vector<int>& unfinished) {
    const auto is_waiting = [this](Operand read) {
      return std::ranges::count(waiting_, graph_[read.value].root) > 0;
    };
    if (std::ranges::any_of(unit.reads, is_waiting)) {
      add_totals();
    }
    units_.list.push_back(std::move(unit));
    waiting_.insert(waiting_.end(), unfinished.begin(), unfinished.end());
    if (std::ranges::any_of(unfinished, [this](int root) { return fixed_.contains(root); })) {
      add_totals();
    }
  }

  void add_totals() {
    for (std::size_t first = 0; first < waiting_.size(); first += Totals::most) {
      Unit unit;
      Totals plan{};
      const auto count =
          static_cast<int>(std::min<std::size_t>(Totals::most, waiting_.size() - first));
      for (int index = 0; index < count; ++index) {
        const int root = waiting_[first + index];
        const Parts parts = units_.parts.at(root);
        plan.sums[index] = {nullptr,
                            nullptr,
                            parts.spacing,
                            parts.count,
                            static_cast<int>(layout(root).numel()),
                            layout(root).dtype == int64};
        unit.reads.push_back({root, true});
        unit.writes.push_back({root});
      }
      unit.kernel = kernel_from([plan, count](const Call& call) {
        Totals totals = plan;
        for (int index = 0; index < count; ++index) {
          totals.sums[index].from = call.inputs[index];
          totals.sums[index].to = call.result(index);
        }
        launch_totals(totals, count, call.stream);
      });
      units_.list.push_back(std::move(unit));
    }
    waiting_.clear();
  }

  /// What no later unit reads, such as a weight's gradient, runs beside them.
  void choose_branches() {
    std::vector<bool> is_read(graph_.size());
    for (const Unit& unit : units_.list) {
      for (const Operand read : unit.reads) {
        is_read[graph_[read.value].root] = true;
      }
    }
    std::size_t leaves = 0;
    for (Unit& unit : units_.list) {
      if (unit.kernel && &unit != &units_.list.back() &&
          std::ranges::none_of(unit.writes, [&](Operand write) { return is_read[write.value]; })) {
        unit.branch = static_cast<int>(leaves++ % gpu_.branches.size());
      }
    }
  }

  Gpu& gpu_;
  const Program& program_;
  const Graph& graph_;
  Precision precision_;
  const std::map<int, std::int64_t>& fixed_;
  Units& units_;
  std::vector<int> waiting_;
};

}  // namespace

Units::Units(Gpu& gpu, const Program& program, Precision precision,
             const std::map<int, std::int64_t>& fixed) {
  Chooser(gpu, program, precision, fixed, *this).run();
}

std::vector<bool> needed_from(const Program& program, std::size_t stage) {
  const Graph& graph = program.graph;
  std::vector<bool> needed(graph.size());
  for (const std::vector<int>* values : {&program.goals.kept, &program.goals.results}) {
    for (const int value : *values) {
      needed[graph[value].root] = true;
    }
  }
  for (; stage < program.stages.size(); ++stage) {
    for (const Instruction& instruction : program.stages[stage].instructions) {
      for (const Use use : instruction.inputs) {
        needed[graph[use.value].root] = true;
      }
    }
  }
  return needed;
}

}  // namespace tensorlite::detail::cuda
