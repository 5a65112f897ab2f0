#include "backends/cuda/step/executable.h"

#include <algorithm>

#include "backends/cuda/copies.h"
#include "backends/cuda/nvtx.h"
#include "backends/cuda/step/capture.h"
#include "backends/cuda/step/inputs.h"

namespace tensorlite::detail::cuda {
namespace {

/// Grows to at least `bytes`, losing the contents if it has to.
std::byte* reserve(DeviceBlock& block, Gpu& gpu, std::int64_t bytes, bool for_peers = false) {
  if (block.data() == nullptr || block.bytes() < bytes) {
    block = {};
    block = DeviceBlock(gpu, bytes, for_peers);
  }
  return block.data();
}

/// Finds a run's addresses, posts what changes, and captures anew only if the addresses have.
class CudaExecutable final : public Executable {
 public:
  CudaExecutable(Site& site, std::vector<Program> programs)
      : site_(&site), buckets_(buckets_for(site, programs[0])), posts_(site.lanes.size()) {
    addresses_.lanes.resize(site.lanes.size());
    for (std::size_t index = 0; index < programs.size(); ++index) {
      Gpu& gpu = Gpu::get(site.options.gpus[index].index());
      const std::map<int, std::int64_t> places = buckets_.places(programs[index]);
      const Replica& replica = replicas_.emplace_back(
          gpu, std::move(programs[index]), site.options.precision, places, buckets_.bytes);
      inputs_.emplace_back(gpu, replica.program());
      addresses_.replicas.push_back(
          {nullptr, std::vector<std::byte*>(replica.program().graph.size())});
    }
  }

  ~CudaExecutable() override {
    const Lock lock;
    captures_ = {};
    replicas_.clear();
  }

  void run(const Bindings& bindings) override {
    const Lock lock;
    const NvtxRange range(bindings.update != nullptr ? "step" : "run");
    site_->begin_run(bindings.exchange);
    try {
      find_addresses(bindings);
      std::unique_ptr<Capture>& capture = captures_[bindings.update != nullptr ? 1 : 0];
      if (site_->any_captures(!capture || capture->addresses() != addresses_, bindings.exchange)) {
        if (addresses_.is_timed && !(capture && capture->addresses().is_timed)) {
          Timeline::current()->leave_out_step();
        }
        const NvtxRange capturing("capture");
        capture.reset();
        capture = std::make_unique<Capture>(*site_, replicas_, buckets_, addresses_, bindings);
      } else {
        site_->timer.before(*site_->gpus[0]);
      }
      capture->run(bindings);
      site_->timer.after(*site_->gpus[0]);
    } catch (...) {
      std::for_each(inputs_.begin(), inputs_.end(), std::mem_fn(&Inputs::forget_values));
      throw;
    }
    const auto mark = [this](Storage& storage) {
      mark_written(storage, site_->gpus, site_->monitor);
    };
    for (Storage* kept : bindings.kept) {
      mark(*kept);
    }
    for (const Instruction& assignment : replicas_[0].assignments()) {
      mark(*target_of(replicas_[0], assignment, bindings).storage);
    }
    if (bindings.update != nullptr) {
      for_each_updated(*bindings.update, mark);
    }
  }

  [[nodiscard]] Result result(std::size_t index) const override {
    const Lock lock;
    const Replica& replica = replicas_[0];
    Gpu& gpu = replica.gpu();
    const Layout& layout = replica.layout(replica.program().goals.results[index]);
    const Addends addends = replica.result(addresses_.replicas[0].workspace, index);
    Status* const status = site_->monitor->status(gpu);
    const KernelPtr kernel = make_total(gpu, addends, layout.numel(), layout.dtype);
    const DeviceBlock scratch(gpu, kernel->scratch_bytes);
    Ref<Storage> copy = Storage::pending(layout.bytes());
    kernel->launch({&addends.data, memory_on(gpu, *copy), scratch.data(), gpu.stream, status});
    mark_written(*copy, std::array{&gpu}, site_->monitor);
    return {.copy = std::move(copy)};
  }

  [[nodiscard]] std::vector<std::string> notes() const override {
    std::vector<std::string> notes;
    for (const Unit& unit : replicas_[0].units()) {
      if (unit.is(Op::host)) {
        notes.emplace_back(
            "A HostOp runs on the CPU, so each step waits for the GPU and copies the op's operands "
            "both ways. Make it of tensor ops to keep it on the GPU.");
      } else if (unit.kernel && !unit.kernel->note.empty()) {
        notes.emplace_back(unit.kernel->note);
      }
    }
    return notes;
  }

 private:
  /// What a lane is sent for each run, besides the inputs.
  struct Post {
    std::vector<UpdateRule> rules;
    std::vector<std::byte*> destinations;
    DeviceBlock rules_block;
    DeviceBlock destinations_block;
  };

  /// A lone replica whose process sums with the others on the host has nothing to sum here.
  static Buckets buckets_for(const Site& site, const Program& program) {
    const bool has_peers = site.gpus.size() > 1 || site.options.processes > 1;
    return has_peers || site.options.gpus.size() > 1 ? Buckets(program, has_peers) : Buckets();
  }

  static Memory target_of(const Replica& replica, const Instruction& assignment,
                          const Bindings& bindings) {
    const Graph& graph = replica.program().graph;
    const Node& target = graph[assignment.inputs[0].value];
    const Memory memory = bindings.inputs[graph[target.root].input];
    return {memory.storage, memory.offset_bytes + target.layout.offset_bytes()};
  }

  /// A batch's tensors are the first inputs, and the likeliest to come from eager ops.
  Monitor* find_upstream(const Bindings& bindings) {
    for (const Memory& input : bindings.inputs) {
      const std::shared_ptr<Monitor>* const writer = writer_of(*input.storage);
      if (writer != nullptr && !(*writer)->is_a_trainers) {
        return (site_->monitor->upstream = *writer).get();
      }
    }
    return nullptr;
  }

  void find_addresses(const Bindings& bindings) {
    const std::uint64_t use = next_use();
    Monitor* const upstream = find_upstream(bindings);
    for (std::size_t index = 0; index < site_->lanes.size(); ++index) {
      Lane& lane = site_->lanes[index];
      Addresses::OfLane& own = addresses_.lanes[index];
      own.status = site_->monitor->status(*lane.gpu);
      lane.mailer.begin(own.status, upstream != nullptr ? upstream->status(*lane.gpu) : nullptr,
                        bindings.step);
      std::int64_t bytes = 0;
      for (const std::size_t replica : lane.replicas) {
        bytes += replicas_[replica].workspace_bytes();
      }
      std::byte* workspace =
          reserve(lane.workspace, *lane.gpu, bytes, site_->collective != nullptr);
      for (const std::size_t replica : lane.replicas) {
        addresses_.replicas[replica].workspace = workspace;
        workspace += replicas_[replica].workspace_bytes();
        inputs_[replica].bind(bindings.inputs, use, lane.mailer,
                              addresses_.replicas[replica].values);
      }
      find_outputs(lane, bindings, posts_[index], own);
    }
    addresses_.has_exchange = bindings.exchange != nullptr;
    addresses_.is_timed = Timeline::current() != nullptr;
    addresses_.loss = -1;
    addresses_.loss_offset = 0;
    if (bindings.update != nullptr) {
      const Memory loss = bindings.loss->memory();
      addresses_.loss =
          static_cast<int>(std::find(bindings.kept.begin(), bindings.kept.end(), loss.storage) -
                           bindings.kept.begin());
      addresses_.loss_offset = loss.offset_bytes;
    }
  }

  void find_outputs(Lane& lane, const Bindings& bindings, Post& post, Addresses::OfLane& own) {
    Gpu& gpu = *lane.gpu;
    const Replica& replica = replicas_[lane.replicas[0]];
    const auto send = [&](DeviceBlock& block, const auto& list) {
      const std::int64_t bytes = std::as_bytes(std::span(list)).size();
      lane.mailer.send(reserve(block, gpu, bytes), list.data(), bytes);
      return block.data();
    };
    post.destinations.clear();
    for (Storage* kept : bindings.kept) {
      post.destinations.push_back(memory_on(gpu, *kept));
    }
    own.destinations = send(post.destinations_block, post.destinations);
    own.targets.clear();
    for (const Instruction& assignment : replica.assignments()) {
      const Memory target = target_of(replica, assignment, bindings);
      own.targets.push_back(values_on(gpu, *target.storage) + target.offset_bytes);
    }
    own.items.clear();
    own.rules = nullptr;
    if (bindings.update == nullptr) {
      return;
    }
    place_update(gpu, *bindings.update, own.items, post.rules);
    own.rules = send(post.rules_block, post.rules);
    std::byte* const workspace = addresses_.replicas[lane.replicas[0]].workspace;
    for (std::size_t index = 0; index < own.items.size(); ++index) {
      const GradientResults results = bindings.update->items[index].results;
      own.items[index].gradient = replica.result(workspace, results.values);
      if (results.rows >= 0) {
        own.items[index].rows = replica.result(workspace, results.rows).data;
        own.items[index].row_count =
            replica.layout(replica.program().goals.results[results.rows]).numel();
      }
    }
  }

  Site* site_;
  Buckets buckets_;
  std::deque<Replica> replicas_;
  std::vector<Inputs> inputs_;
  std::vector<Post> posts_;
  Addresses addresses_;
  std::array<std::unique_ptr<Capture>, 2> captures_;  // Without an update, and with one.
};

}  // namespace

std::unique_ptr<Executable> make_executable(Site& site, std::vector<Program> programs) {
  return std::make_unique<CudaExecutable>(site, std::move(programs));
}

}  // namespace tensorlite::detail::cuda
