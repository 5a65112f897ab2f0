#include "backends/cpu/executable.h"

#include <atomic>

#include "backends/cpu/isa.h"
#include "backends/cpu/meeting.h"
#include "backends/cpu/packed_weights.h"
#include "backends/cpu/parts.h"
#include "backends/cpu/steps.h"
#include "backends/cpu/thread_pool.h"
#include "compiler/timeline.h"
#include "core/clock.h"
#include "core/fail.h"

namespace tensorlite::detail::cpu {
namespace {

using Home = MemoryMap::Home;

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
        tiling_(program_.schedule),
        replicas_(static_cast<int>(tiling_.by_replica.size())),
        steps_(program_, tiling_, packed != nullptr),
        addresses_(std::max(replicas_, 1) * address_stride()),
        finished_(steps_.sums.size()),
        wholes_(steps_.results.size()),
        block_(&workspace),
        packed_(packed),
        packed_weights_(steps_.weights.size()) {
    const Graph& graph = program_.graph;
    for (const Instruction& assignment : program_.stages.back().instructions) {
      assigned_.push_back(graph[graph[assignment.inputs[0].value].root].input);
    }
    if (program_.schedule.is_shared()) {
      meeting_.emplace(program_.schedule);
    }
  }

  void run(const Bindings& bindings) override {
    bind(bindings);
    const Phase kernels;
    const FlushDenormals flush;
    for (const Steps::Stage& stage : steps_.stages) {
      if (!stage.by_rows) {
        run_steps(stage.by_tile_rows.begin()->second, {});
        continue;
      }
      if (replicas_ > 0) {
        parallel(replicas_, program_.schedule.threads,
                 [this, &stage](int replica) { run_replica(stage, replica); });
      }
      meeting_ ? meet(stage) : complete_sums(stage);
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
    const Steps::Output& output = steps_.results[index];
    return {resolve(output.address, {}),
            output.sum >= 0 ? parts_of(output.sum) : std::span<const Part>()};
  }
  [[nodiscard]] bool is_incomplete(std::size_t index) const override {
    return steps_.results[index].is_incomplete;
  }
  [[nodiscard]] Waits waits() const override { return waits_; }

 private:
  /// What a list of steps is run on. The default is a whole stage's.
  struct Turn {
    Tile tile;
    int replica = 0;
    bool is_last = true;
  };
  struct alignas(2 * cache_line) Laps {
    std::vector<Lap> list;
  };

  /// Members are written only when they change, so that other cores keep their copy of them.
  void bind(const Bindings& bindings) {
    if (!awaited_.empty() || meeting_) {
      awaited_.clear();
      waits_ = {};
    }
    for (std::size_t index = 0; index < bindings.inputs.size(); ++index) {
      const Memory& input = bindings.inputs[index];
      const bool is_awaited = input.storage->is_awaited();
      set_address(
          inputs_, index,
          (is_awaited ? input.storage->reserve() : input.storage->data()) + input.offset_bytes);
      if (is_awaited) {
        awaited_.resize(bindings.inputs.size());
        awaited_[index] = input.storage;
      }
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
    for (std::size_t index = 0; index < packed_weights_.size(); ++index) {
      const Steps::Weight& weight = steps_.weights[index];
      packed_weights_[index] = packed_->get(bindings.inputs[weight.input], weight.layout);
    }
    for (std::size_t index = 0; bindings.exchange != nullptr && index < finished_.size(); ++index) {
      finished_[index].store(0, std::memory_order_relaxed);
    }
    bind_workspace();
    if (bindings.host_kernels.data() != host_kernels_.data() ||
        bindings.host_kernels.size() != host_kernels_.size() || bindings.exchange != exchange_) {
      host_kernels_ = bindings.host_kernels;
      exchange_ = bindings.exchange;
    }
    if (timeline_ != nullptr || Timeline::current() != nullptr) {
      timeline_ = Timeline::current();
      laps_.resize(timeline_ != nullptr ? std::max(replicas_, 1) : 0);
      for (Laps& laps : laps_) {
        laps.list.clear();
      }
    }
  }

  void bind_workspace() {
    constexpr std::int64_t page = Steps::page_bytes;
    block_->reserve(page + slots_offset() + tiling_.slots * steps_.slot_bytes);
    std::byte* const workspace =
        block_->data() + (-reinterpret_cast<std::uintptr_t>(block_->data()) & (page - 1));
    if (workspace == workspace_) {
      return;
    }
    workspace_ = workspace;
    parts_.clear();
    for (const Steps::Sum& sum : steps_.sums) {
      for (const Tile& part : tiling_.parts) {
        parts_.push_back({part.rows, resolve(sum.parts, {part})});
      }
    }
  }

  /// Leaves two cache lines between the replicas' lists of addresses.
  [[nodiscard]] std::size_t address_stride() const { return steps_.most_operands + 16; }
  [[nodiscard]] std::int64_t slots_offset() const {
    return steps_.shared_bytes + replicas_ * steps_.replica_bytes;
  }
  [[nodiscard]] std::span<const Part> parts_of(int sum) const {
    return std::span(parts_).subspan(sum * tiling_.parts.size(), tiling_.parts.size());
  }

  [[nodiscard]] std::byte* resolve(const Address& address, const Turn& turn) const {
    std::byte* base = workspace_;
    if (address.home == Home::tile) {
      base += steps_.shared_bytes + turn.replica * steps_.replica_bytes;
    } else if (address.home == Home::slot) {
      base += slots_offset() + turn.tile.slot * steps_.slot_bytes;
    } else if (address.home != Home::shared) {
      base = (address.home == Home::input ? inputs_ : kept_)[address.index];
    }
    return base + (address.offset + turn.tile.rows.first * address.per_row);
  }

  void run_replica(const Steps::Stage& stage, int replica) {
    const std::vector<Tile>& tiles = tiling_.by_replica[replica];
    for (const Tile& tile : tiles) {
      run_steps(stage.by_tile_rows.find(tile.rows.count)->second,
                {tile, replica, &tile == &tiles.back()});
    }
  }

  void run_steps(const std::vector<Step>& steps, const Turn turn) {
    std::byte** const operands = &addresses_[turn.replica * address_stride()];
    const auto at = [&](const Address& address) { return resolve(address, turn); };
    const RowRange rows = turn.tile.rows;
    for (const Step& step : steps) {
      if (!awaited_.empty()) {
        wait_for_inputs(step, turn.replica);
      }
      std::transform(step.operands.begin(), step.operands.end(), operands, at);
      const double start = timeline_ != nullptr ? timeline_->now() : 0;
      step.kernel->run({operands, operands[step.inputs], at(step.scratch), at(step.memo),
                        host_kernels_, rows.first, turn.tile.is_first_of_its_size,
                        operands + step.inputs + 1,
                        step.weight >= 0 ? packed_weights_[step.weight] : nullptr, exchange_});
      for (const int sum : step.sums) {
        hand_on(sum, turn);
      }
      for (std::size_t at = 0; exchange_ != nullptr && at < step.results.size(); ++at) {
        const Part& whole = wholes_[step.results[at]] = {{0, 1}, result(step.results[at]).values};
        exchange_->result_is_ready(step.results[at], {&whole, 1});
      }
      if (timeline_ != nullptr) {
        laps_[turn.replica].list.push_back(
            {{&step.instruction, 1}, nullptr, rows.first, rows.count, start, timeline_->now()});
      }
    }
  }

  void wait_for_inputs(const Step& step, int replica) {
    for (const Address& operand : step.operands) {
      Storage* const storage = operand.home == Home::input ? awaited_[operand.index] : nullptr;
      if (storage != nullptr && storage->is_awaited()) {
        const Clock::time_point start = Clock::now();
        static_cast<void>(storage->data());
        if (replica == 0) {
          waits_.for_weights += seconds_since(start);
        }
      }
    }
  }

  /// Joins a tile's part of a sum to those before it. The replica that is the last to finish a
  /// result tells the exchange.
  void hand_on(int number, const Turn& turn) {
    const Steps::Sum& sum = steps_.sums[number];
    std::byte* right = resolve(sum.parts, turn);
    for (int merges = turn.tile.merges; merges > 0; --merges, right -= steps_.slot_bytes) {
      std::byte* const left = right - steps_.slot_bytes;
      add_halves(sum.layout->dtype, left, right, left, sum.layout->numel());
    }
    if (exchange_ != nullptr && turn.is_last && sum.result >= 0 &&
        finished_[number].fetch_add(1, std::memory_order_acq_rel) + 1 == replicas_) {
      exchange_->result_is_ready(sum.result, parts_of(number));
    }
  }

  void complete_sums(const Steps::Stage& stage) {
    for (const int number : stage.sums) {
      const Steps::Sum& sum = steps_.sums[number];
      const double start = timeline_ != nullptr ? timeline_->now() : 0;
      const std::int64_t size = sum.layout->numel();
      const std::int64_t bytes = element_size(sum.layout->dtype);
      const int threads = threads_for(size * std::ssize(tiling_.parts), elements_per_thread / 4,
                                      program_.schedule.threads);
      parallel(threads, threads, [&](int thread) {
        const Range range = share(size, threads, thread, cache_line / bytes);
        add_parts(parts_of(number), sum.layout->dtype, {range.begin, range.size()},
                  resolve(sum.total, {}) + range.begin * bytes);
      });
      if (timeline_ != nullptr) {
        laps_[0].list.push_back(
            {{&sum.instruction, 1}, "(sum over replicas)", 0, 0, start, timeline_->now()});
      }
    }
  }

  void meet(const Steps::Stage& stage) {
    const Clock::time_point start = Clock::now();
    std::vector<Meeting::Sum> sums;
    sums.reserve(stage.sums.size());
    for (const int number : stage.sums) {
      const Steps::Sum& sum = steps_.sums[number];
      sums.push_back({parts_of(number), sum.layout, resolve(sum.total, {})});
    }
    std::vector<Meeting::Gathered> gathered;
    gathered.reserve(stage.gathered.size());
    for (const Steps::Gathered& value : stage.gathered) {
      gathered.push_back({resolve(value.values, {}), value.layout, value.axis});
    }
    meeting_.value().sum(*exchange_, sums);
    meeting_.value().gather(*exchange_, gathered);
    waits_.for_sums += seconds_since(start);
  }

  Program program_;
  Tiling tiling_;
  int replicas_;  // That have rows.
  Steps steps_;
  std::optional<Meeting> meeting_;  // If processes share the program.
  std::vector<std::byte*> addresses_;
  std::vector<std::atomic<int>> finished_;  // By sum: the replicas that are done with it.
  std::vector<Part> wholes_;                // By result, for those that are announced in one piece.
  std::vector<int> assigned_;               // The inputs that are changed in place.
  Block* block_;
  PackedWeights* packed_;

  // Of the run in progress, or the last.
  std::vector<std::byte*> inputs_;
  std::vector<Storage*> awaited_;  // By input, if any is still on its way.
  std::vector<std::byte*> kept_;
  std::vector<const float*> packed_weights_;
  std::vector<Part> parts_;  // By sum, and then in order.
  std::span<const HostKernelPtr> host_kernels_;
  Exchange* exchange_ = nullptr;
  std::byte* workspace_ = nullptr;  // Aligned to a page.
  Waits waits_;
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
