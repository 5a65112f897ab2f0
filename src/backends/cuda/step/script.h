#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "backends/cuda/step/engine.h"
#include "backends/cuda/step/tile_kernel.h"

namespace tensorlite::detail::cuda {

/// All that a run queues on a trainer's GPUs, captured once and replayed as a graph for each. Only
/// what needs the host comes between graphs.
class Script {
 public:
  using Action = std::function<void(const Bindings&)>;

  /// Its first launch on each GPU delivers the lane's mail, which has to be collected by now.
  explicit Script(Site& site);
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;
  /// Ends a capture that an error has left open.
  ~Script();

  /// Call first of all. The lane's first launch is then this one, if its argument has room for the
  /// mail. It returns whether it has.
  [[nodiscard]] bool open_with(std::size_t lane, TileKernel::Launch tiles);
  /// Call before queueing work that is to be replayed. It is not run now.
  void capture();
  /// The same for work on the side streams, which first wait for the main ones.
  void fork();
  /// Has the main streams wait for the side ones.
  void join();
  /// One of Gpu::branches, which first waits for the main stream, as that does for its earlier
  /// work.
  [[nodiscard]] cudaStream_t branch(const Gpu& gpu, int number);
  /// Has the main streams wait for all branches.
  void join_branches();
  /// Adds something to be done anew at this point of each run.
  void add(Action action);
  void end();

  /// Delivers the lanes' mail, and runs.
  void run(const Bindings& bindings);

 private:
  struct Graph {
    Owned<cudaGraph_t, cudaGraphDestroy> graph;
    Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
  };
  struct Part {
    std::vector<Graph> graphs;  // By lane.
    Action action;
  };
  struct Receiver {
    std::int64_t capacity;
    std::optional<TileKernel::Launch> tiles{};
    bool is_captured = false;
    cudaGraphNode_t node = nullptr;
    cudaKernelNodeParams parameters{};
  };

  void launch(const Part& part);

  Site* site_;
  std::vector<Part> parts_;
  std::vector<Receiver> receivers_;
  std::size_t lanes_capturing_ = 0;
  bool is_forked_ = false;
  std::set<std::pair<const Gpu*, int>> open_branches_;
};

}  // namespace tensorlite::detail::cuda
