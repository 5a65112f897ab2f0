#include "backends/cuda/step/script.h"

namespace tensorlite::detail::cuda {
namespace {

constexpr std::int64_t small_mail = std::size(SmallMail().words);

/// NCCL gives a graph further roots, which wait for events.
cudaGraphNode_t first_kernel(cudaGraph_t graph) {
  std::size_t count = 0;
  TENSORLITE_CUDA(cudaGraphGetRootNodes, graph, nullptr, &count);
  std::vector<cudaGraphNode_t> roots(count);
  TENSORLITE_CUDA(cudaGraphGetRootNodes, graph, roots.data(), &count);
  std::erase_if(roots, [](cudaGraphNode_t node) {
    cudaGraphNodeType type{};
    TENSORLITE_CUDA(cudaGraphNodeGetType, node, &type);
    return type != cudaGraphNodeTypeKernel;
  });
  if (roots.size() != 1) {
    fail(
        "CUDA: a step's graph begins with {} kernels, not one. Set TENSORLITE_EAGER=1 to train "
        "without graphs.",
        roots.size());
  }
  return roots[0];
}

}  // namespace

Script::Script(Site& site) : site_(&site) {
  for (const Lane& lane : site.lanes) {
    receivers_.push_back(
        {lane.mailer.words() <= small_mail ? small_mail : std::ssize(Mail().words)});
  }
}

Script::~Script() {
  for (std::size_t lane = 0; lane < lanes_capturing_; ++lane) {
    cudaGraph_t graph = nullptr;
    if (cudaStreamEndCapture(site_->gpus[lane]->stream, &graph) == cudaSuccess) {
      static_cast<void>(cudaGraphDestroy(graph));
    }
    static_cast<void>(cudaGetLastError());
  }
}

bool Script::open_with(std::size_t lane, TileKernel::Launch tiles) {
  const bool has_room = site_->lanes[lane].mailer.words() <= tiles.mail_words();
  if (has_room) {
    receivers_[lane] = {tiles.mail_words(), std::move(tiles)};
  }
  return has_room;
}

void Script::capture() {
  for (; lanes_capturing_ < site_->lanes.size(); ++lanes_capturing_) {
    const Gpu& gpu = *site_->gpus[lanes_capturing_];
    gpu.use();
    // Other threads of the application may go on using CUDA.
    TENSORLITE_CUDA(cudaStreamBeginCapture, gpu.stream, cudaStreamCaptureModeThreadLocal);
  }
  for (std::size_t index = 0; index < site_->lanes.size(); ++index) {
    const Lane& lane = site_->lanes[index];
    lane.gpu->use();
    Receiver& receiver = receivers_[index];
    if (std::exchange(receiver.is_captured, true)) {
      continue;
    }
    if (receiver.tiles) {
      receiver.tiles->queue(lane.mailer.mail(), lane.gpu->stream);
    } else {
      launch_receive(lane.mailer.mail(), receiver.capacity == small_mail, lane.mailer.blocks(),
                     lane.gpu->stream);
    }
  }
}

cudaStream_t Script::branch(const Gpu& gpu, int number) {
  capture();
  if (!open_branches_.emplace(&gpu, number).second) {
    gpu.order(gpu.branches[number], gpu.stream);
  }
  gpu.order(gpu.stream, gpu.branches[number]);
  return gpu.branches[number];
}

void Script::join_branches() {
  for (const auto& [gpu, number] : std::exchange(open_branches_, {})) {
    gpu->order(gpu->branches[number], gpu->stream);
  }
}

void Script::fork() {
  capture();
  for (const Gpu* gpu : site_->gpus) {
    gpu->order(gpu->stream, gpu->side_stream);
  }
  is_forked_ = true;
}

void Script::join() {
  for (const Gpu* gpu : site_->gpus) {
    if (is_forked_) {
      gpu->order(gpu->side_stream, gpu->stream);
    }
  }
  is_forked_ = false;
}

void Script::add(Action action) {
  end();
  parts_.push_back({{}, std::move(action)});
}

void Script::end() {
  if (parts_.empty()) {
    capture();
  }
  if (lanes_capturing_ == 0) {
    return;
  }
  join();
  join_branches();
  Part part;
  part.graphs.resize(lanes_capturing_);
  while (lanes_capturing_ > 0) {
    const Gpu& gpu = *site_->gpus[--lanes_capturing_];
    gpu.use();
    cudaGraph_t graph = nullptr;
    TENSORLITE_CUDA(cudaStreamEndCapture, gpu.stream, &graph);
    part.graphs[lanes_capturing_].graph.reset(graph);
  }
  for (std::size_t lane = 0; lane < part.graphs.size(); ++lane) {
    Graph& own = part.graphs[lane];
    site_->gpus[lane]->use();
    cudaGraphExec_t executable = nullptr;
    TENSORLITE_CUDA(cudaGraphInstantiate, &executable, own.graph.get(), 0);
    own.executable.reset(executable);
    if (Receiver& receiver = receivers_[lane]; parts_.empty()) {
      receiver.node = first_kernel(own.graph.get());
      if (!receiver.tiles) {
        TENSORLITE_CUDA(cudaGraphKernelNodeGetParams, receiver.node, &receiver.parameters);
      }
    }
  }
  parts_.push_back(std::move(part));
}

void Script::run(const Bindings& bindings) {
  for (std::size_t index = 0; index < receivers_.size(); ++index) {
    Lane& lane = site_->lanes[index];
    Receiver& receiver = receivers_[index];
    lane.mailer.seal(receiver.capacity);
    void* argument = const_cast<Mail*>(&lane.mailer.mail());
    receiver.parameters.kernelParams = &argument;
    const cudaKernelNodeParams parameters =
        receiver.tiles ? receiver.tiles->parameters(lane.mailer.mail()) : receiver.parameters;
    lane.gpu->use();
    TENSORLITE_CUDA(cudaGraphExecKernelNodeSetParams, parts_[0].graphs[index].executable.get(),
                    receiver.node, &parameters);
  }
  for (const Part& part : parts_) {
    if (part.action) {
      part.action(bindings);
    } else {
      launch(part);
    }
  }
}

void Script::launch(const Part& part) {
  std::vector<Lane>& lanes = site_->lanes;
  lanes[0].gpu->use();
  for (std::size_t index = 1; index < lanes.size(); ++index) {
    lanes[index].launcher->start(part.graphs[index].executable.get(), lanes[index].gpu->stream);
  }
  cudaError_t status = cudaGraphLaunch(part.graphs[0].executable.get(), lanes[0].gpu->stream);
  for (std::size_t index = 1; index < lanes.size(); ++index) {
    const cudaError_t own = lanes[index].launcher->finish();
    status = status != cudaSuccess ? status : own;
  }
  check(status, "cudaGraphLaunch");
}

}  // namespace tensorlite::detail::cuda
