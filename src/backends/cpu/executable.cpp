#include "backends/cpu/executable.h"

#include <atomic>
#include <map>

#include "backends/cpu/isa.h"
#include "backends/cpu/kernel_spec.h"
#include "backends/cpu/packed_weights.h"
#include "backends/cpu/thread_pool.h"
#include "compiler/timeline.h"
#include "core/fail.h"

namespace tensorlite::detail::cpu {
namespace {

using Home = MemoryMap::Home;

/// An operand's address, as far as it is known before a run.
struct Address {
  Home home = Home::shared;  // `tile` stands for the replica's arena.
  int index = 0;             // Of an input or kept result; before `relocate`, of a buffer too.
  std::int64_t offset = 0;
  std::int64_t per_row = 0;
};

struct Step {
  KernelPtr kernel;
  std::vector<Address> operands;  // The inputs, then the outputs.
  std::size_t inputs = 0;
  int weight = -1;  // Among those that are kept packed.
  Address scratch;
  Address memo;
  bool is_partial = false;
  std::vector<int> results;  // The entries of Goals::results that nothing writes after it.
  const Instruction* instruction = nullptr;
  const char* name = nullptr;  // As in Lap.
};

struct CompiledStage {
  bool by_rows = false;
  std::map<std::int64_t, std::vector<Step>> by_tile_rows;  // A whole stage has the one key 0.
  std::vector<Step> sums;                                  // Of the replicas' parts.
};

/// Sets `list[index]`, unless it has that value: other cores then keep their copy of it.
void set_address(std::vector<std::byte*>& list, std::size_t index, std::byte* address) {
  if (index == list.size()) {
    list.push_back(address);
  } else if (list[index] != address) {
    list[index] = address;
  }
}

class alignas(cache_line) CpuExecutable final : public Executable {
 public:
  /// With `packed`, the weights of linear layers are kept there.
  CpuExecutable(Program source, Block& workspace, PackedWeights* packed)
      : program_(std::move(source)),
        schedule_(program_.schedule),
        finished_(program_.goals.results.size()),
        block_(&workspace),
        packed_(packed) {
    const Program& program = program_;
    schedule_.placements.clear();
    MemoryMap map(program);
    for (std::size_t index = 0; index < program.stages.size(); ++index) {
      stages_.push_back(compile_stage(program, map, index));
    }
    // The kernels that add parts need to know how far apart the replicas' arenas are.
    map.per_replica.solve();
    replica_bytes_ = round_up(map.per_replica.total_bytes(), page_bytes);
    for (std::size_t index = 0; index < program.stages.size(); ++index) {
      compile_sums(program, map, index);
    }
    map.shared.solve();
    shared_bytes_ = round_up(map.shared.total_bytes(), page_bytes);

    for (const int value : program.goals.results) {
      const MemoryMap::Place& place = map.place(program.graph[value].root);
      results_.emplace_back(
          place.is_summed ? address_of(program, map, {value}, 0) : Address{Home::tile, place.parts},
          place.is_summed ? 1 : schedule_.replicas);
      relocate(results_.back().first, map);
    }
    for (CompiledStage& stage : stages_) {
      for (auto& variant : stage.by_tile_rows) {
        relocate(variant.second, map);
      }
      relocate(stage.sums, map);
    }
    addresses_.resize(schedule_.replicas * address_stride());
    for (const Instruction& assignment : program.stages.back().instructions) {
      assigned_.push_back(program.graph[program.graph[assignment.inputs[0].value].root].input);
    }
  }

  void run(const Bindings& bindings) override {
    bind(bindings);
    const Phase kernels;
    const FlushDenormals flush;
    for (const CompiledStage& stage : stages_) {
      if (stage.by_rows) {
        parallel(schedule_.replicas, schedule_.threads,
                 [this, &stage](int replica) { run_replica(stage, replica); });
        run_steps(stage.sums, {});
      } else {
        run_steps(stage.by_tile_rows.begin()->second, {});
      }
    }
    for (std::size_t index = 0; packed_ != nullptr && index < assigned_.size(); ++index) {
      packed_->forget(*bindings.inputs[assigned_[index]].storage);
    }
    for (Storage* kept : bindings.kept) {
      kept->publish();
    }
    for (std::size_t replica = 0; replica < laps_.size(); ++replica) {
      timeline_->add(text("replica {}", replica), laps_[replica].list, program_, host_kernels_);
    }
  }

  [[nodiscard]] Result result(std::size_t index) const override {
    const auto& [address, count] = results_[index];
    return {{resolve(address, 0, 0), count, replica_bytes_}, {}};
  }

 private:
  /// Replicas' arenas are whole pages, so that prefetching never crosses into another core's.
  static constexpr std::int64_t page_bytes = 4096;

  /// What a list of steps is run on. The default is a whole stage's.
  struct Tile {
    int replica = 0;
    int replicas = 1;  // That run the same steps.
    std::int64_t first_row = 0;
    bool is_first = true;
    bool is_last = true;
    std::int64_t rows = 0;
  };
  struct Weight {
    int value;
    int input;
    Layout layout;
    const float* packed = nullptr;
  };
  struct alignas(2 * cache_line) Laps {
    std::vector<Lap> list;
  };

  /// Members are written only when they change, so that other cores keep their copy of them.
  void bind(const Bindings& bindings) {
    for (std::size_t index = 0; index < bindings.inputs.size(); ++index) {
      const Memory& input = bindings.inputs[index];
      set_address(inputs_, index, input.storage->data() + input.offset_bytes);
    }
    for (const int index : assigned_) {
      static_cast<void>(bindings.inputs[index].storage->data_to_write());
    }
    for (std::size_t index = 0; index < bindings.kept.size(); ++index) {
      set_address(kept_, index, bindings.kept[index]->reserve());
    }
    if (packed_ != nullptr) {
      packed_->begin_run();
    }
    for (Weight& weight : weights_) {
      weight.packed = packed_->get(bindings.inputs[weight.input], weight.layout);
    }
    for (std::size_t index = 0; bindings.exchange != nullptr && index < finished_.size(); ++index) {
      finished_[index].store(0, std::memory_order_relaxed);
    }
    block_->reserve(page_bytes + shared_bytes_ + schedule_.replicas * replica_bytes_);
    std::byte* const workspace =
        block_->data() + (-reinterpret_cast<std::uintptr_t>(block_->data()) & (page_bytes - 1));
    if (workspace != workspace_ || bindings.host_kernels.data() != host_kernels_.data() ||
        bindings.host_kernels.size() != host_kernels_.size() || bindings.exchange != exchange_) {
      workspace_ = workspace;
      host_kernels_ = bindings.host_kernels;
      exchange_ = bindings.exchange;
    }
    if (timeline_ != nullptr || Timeline::current() != nullptr) {
      timeline_ = Timeline::current();
      laps_.resize(timeline_ != nullptr ? schedule_.replicas : 0);
      for (Laps& laps : laps_) {
        laps.list.clear();
      }
    }
  }

  static Address address_of(const Program& program, const MemoryMap& map, Use use,
                            std::int64_t rows) {
    const MemoryMap::Place& place = map.place(program.graph[use.value].root);
    return {place.home, place.index, map.layout(use, rows).offset_bytes(), map.bytes_per_row(use)};
  }

  static std::vector<int> results_in(const Program& program, int root) {
    std::vector<int> indices;
    for (std::size_t index = 0; index < program.goals.results.size(); ++index) {
      if (program.graph[program.goals.results[index]].root == root) {
        indices.push_back(static_cast<int>(index));
      }
    }
    return indices;
  }

  /// The number of the instruction's weight, if that is to be kept packed. Else -1.
  int weight_of(const Program& program, const Instruction& instruction) {
    if (packed_ == nullptr || instruction.op != Op::linear) {
      return -1;
    }
    const Use use = instruction.inputs[1];
    const Node& node = program.graph[use.value];
    const Node& root = program.graph[node.root];
    if (root.op != Op::input || use.axis != no_axis || node.layout.dtype != float32 ||
        node.layout.numel() == 0) {
      return -1;
    }
    const auto found = std::ranges::find(weights_, use.value, &Weight::value) - weights_.begin();
    if (found == std::ssize(weights_)) {
      weights_.push_back({use.value, root.input, node.layout});
    }
    return static_cast<int>(found);
  }

  Step compile_step(const Program& program, const MemoryMap& map, const Instruction& instruction,
                    std::int64_t rows) {
    KernelSpec spec = spec_for(program, map, instruction, rows);
    const Operands operands(instruction);
    Step step;
    for (const Use use : operands.inputs) {
      step.operands.push_back(address_of(program, map, use, rows));
    }
    step.inputs = operands.inputs.size();
    for (const Use use : operands.outputs) {
      const MemoryMap::Place& place = map.place(use.value);
      step.operands.push_back(place.parts >= 0 ? Address{Home::tile, place.parts}
                                               : address_of(program, map, use, rows));
      if (instruction.op != Op::assign && (place.parts < 0 || !place.is_summed)) {
        std::ranges::copy(results_in(program, use.value), std::back_inserter(step.results));
      }
    }
    most_operands_ = std::max(most_operands_, step.operands.size());
    step.is_partial = spec.is_partial;
    step.weight = weight_of(program, instruction);
    spec.has_packed_weight = step.weight >= 0;
    step.kernel = make_kernel(spec);
    step.instruction = &instruction;
    return step;
  }

  CompiledStage compile_stage(const Program& program, MemoryMap& map, std::size_t index) {
    const Stage& stage = program.stages[index];
    CompiledStage compiled{stage.by_rows, {}, {}};
    for (int replica = 0; stage.by_rows && replica < schedule_.replicas; ++replica) {
      for_tiles(replica,
                [&](std::int64_t /*first*/, std::int64_t rows) { compiled.by_tile_rows[rows]; });
    }
    if (!stage.by_rows) {
      compiled.by_tile_rows[0];
    }
    int time = map.start(index);
    for (const Instruction& instruction : stage.instructions) {
      std::int64_t scratch_bytes = 0;
      std::int64_t memo_bytes = 0;
      for (auto& [rows, steps] : compiled.by_tile_rows) {
        steps.push_back(compile_step(program, map, instruction, rows));
        scratch_bytes = std::max(scratch_bytes, steps.back().kernel->scratch_bytes);
        memo_bytes = std::max(memo_bytes, steps.back().kernel->memo_bytes);
      }
      const Home home = stage.by_rows ? Home::tile : Home::shared;
      BufferPlan& arena = stage.by_rows ? map.per_replica : map.shared;
      const Address scratch{home, arena.add(scratch_bytes, time, time)};
      const Address memo =
          memo_bytes > 0 ? Address{home, arena.add(memo_bytes, map.start(index), map.end(index))}
                         : scratch;
      for (auto& variant : compiled.by_tile_rows) {
        variant.second.back().scratch = scratch;
        variant.second.back().memo = memo;
      }
      ++time;
    }
    return compiled;
  }

  void compile_sums(const Program& program, MemoryMap& map, std::size_t index) {
    for (const Instruction& instruction : program.stages[index].instructions) {
      for (const Use use : instruction.outputs) {
        const MemoryMap::Place& place = map.place(use.value);
        if (place.parts < 0 || !place.is_summed) {
          continue;
        }
        Step step;
        step.kernel = make_sum_of_parts(program.graph[use.value].layout, schedule_.replicas,
                                        replica_bytes_, schedule_.threads);
        step.operands = {{Home::tile, place.parts}, address_of(program, map, use, 0)};
        step.inputs = 1;
        step.scratch = step.memo = step.operands[1];
        step.results = results_in(program, use.value);
        step.instruction = &instruction;
        step.name = "(sum over replicas)";
        stages_[index].sums.push_back(std::move(step));
      }
    }
  }

  static void relocate(Address& address, const MemoryMap& map) {
    if (address.home == Home::shared || address.home == Home::tile) {
      address.offset +=
          (address.home == Home::shared ? map.shared : map.per_replica).offset(address.index);
    }
  }

  static void relocate(std::vector<Step>& steps, const MemoryMap& map) {
    for (Step& step : steps) {
      for (Address& operand : step.operands) {
        relocate(operand, map);
      }
      relocate(step.scratch, map);
      relocate(step.memo, map);
    }
  }

  /// Calls `visit(first row, rows)` for each of a replica's tiles.
  template <class Visit>
  void for_tiles(int replica, Visit visit) const {
    const std::int64_t end = schedule_.first_row(replica + 1);
    for (std::int64_t row = schedule_.first_row(replica); row < end; row += schedule_.tile_rows) {
      visit(row, std::min(schedule_.tile_rows, end - row));
    }
  }

  /// Leaves two cache lines between the replicas' lists of addresses.
  [[nodiscard]] std::size_t address_stride() const { return most_operands_ + 16; }

  [[nodiscard]] std::byte* resolve(const Address& address, int replica,
                                   std::int64_t first_row) const {
    std::byte* base = workspace_;
    if (address.home == Home::tile) {
      base += shared_bytes_ + replica * replica_bytes_;
    } else if (address.home != Home::shared) {
      base = (address.home == Home::input ? inputs_ : kept_)[address.index];
    }
    return base + address.offset + first_row * address.per_row;
  }

  void run_replica(const CompiledStage& stage, int replica) {
    const std::int64_t begin = schedule_.first_row(replica);
    const std::int64_t end = schedule_.first_row(replica + 1);
    for_tiles(replica, [&](std::int64_t first_row, std::int64_t rows) {
      run_steps(stage.by_tile_rows.find(rows)->second,
                {replica, schedule_.replicas, first_row, first_row == begin,
                 first_row + rows == end, rows});
    });
  }

  void run_steps(const std::vector<Step>& steps, const Tile tile) {
    std::byte** const operands = &addresses_[tile.replica * address_stride()];
    const auto at = [&](const Address& address) {
      return resolve(address, tile.replica, tile.first_row);
    };
    for (const Step& step : steps) {
      std::transform(step.operands.begin(), step.operands.end(), operands, at);
      const double start = timeline_ != nullptr ? timeline_->now() : 0;
      step.kernel->run({operands, operands[step.inputs], at(step.scratch), at(step.memo),
                        host_kernels_, tile.first_row, tile.is_first,
                        step.is_partial && !tile.is_first, exchange_, operands + step.inputs + 1,
                        step.weight >= 0 ? weights_[step.weight].packed : nullptr});
      if (timeline_ != nullptr) {
        laps_[tile.replica].list.push_back({{&step.instruction, 1},
                                            step.name,
                                            tile.first_row,
                                            tile.rows,
                                            start,
                                            timeline_->now()});
      }
      if (exchange_ != nullptr && tile.is_last) {
        announce(step, tile.replicas);
      }
    }
  }

  /// The replica that is the last to finish a result tells the exchange.
  void announce(const Step& step, int replicas) {
    for (const int index : step.results) {
      if (finished_[index].fetch_add(1, std::memory_order_acq_rel) + 1 == replicas) {
        exchange_->result_is_ready(index, result(index).addends);
      }
    }
  }

  Program program_;
  Schedule schedule_;
  std::vector<CompiledStage> stages_;
  std::vector<std::pair<Address, int>> results_;  // With the number of their addends.
  std::vector<std::atomic<int>> finished_;        // By result: the replicas that are done with it.
  std::vector<std::byte*> addresses_;
  std::size_t most_operands_ = 2;
  std::int64_t shared_bytes_ = 0;
  std::int64_t replica_bytes_ = 0;
  std::vector<int> assigned_;  // The inputs that are changed in place.
  Block* block_;
  PackedWeights* packed_;
  std::vector<Weight> weights_;

  // Of the run in progress, or the last.
  std::vector<std::byte*> inputs_;
  std::vector<std::byte*> kept_;
  std::span<const HostKernelPtr> host_kernels_;
  Exchange* exchange_ = nullptr;
  std::byte* workspace_ = nullptr;  // Aligned to a page.
  Timeline* timeline_ = nullptr;
  std::vector<Laps> laps_;  // By replica, if it is timed.
};

class CpuEngine final : public Engine {
 public:
  explicit CpuEngine(bool keeps_weights) : keeps_weights_(keeps_weights) {}

  [[nodiscard]] std::unique_ptr<Executable> compile(std::vector<Program> programs) override {
    return std::make_unique<CpuExecutable>(std::move(programs.at(0)), workspace_,
                                           keeps_weights_ ? &packed_ : nullptr);
  }

 private:
  bool keeps_weights_;
  Block workspace_;
  PackedWeights packed_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(const EngineOptions& options) {
  return std::make_unique<CpuEngine>(options.keeps_weights);
}

}  // namespace tensorlite::detail::cpu
