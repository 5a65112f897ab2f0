#include "backends/cuda/step/engine.h"

#include <algorithm>

#include "backends/cuda/step/executable.h"

namespace tensorlite::detail::cuda {
namespace {

class CudaEngine final : public Engine {
 public:
  explicit CudaEngine(EngineOptions options) : site_(std::make_unique<Site>()) {
    const Lock lock;
    Site& site = *site_;
    site.options = std::move(options);
    site.lanes.reserve(site.options.gpus.size());
    for (std::size_t replica = 0; replica < site.options.gpus.size(); ++replica) {
      Gpu& gpu = Gpu::get(site.options.gpus[replica].index());
      const auto lane = std::find(site.gpus.begin(), site.gpus.end(), &gpu) - site.gpus.begin();
      if (lane == std::ssize(site.gpus)) {
        site.gpus.push_back(&gpu);
        site.lanes.emplace_back(gpu).launcher =
            lane > 0 ? std::make_unique<Launcher>(gpu.index) : nullptr;
      }
      site.lanes[lane].replicas.push_back(replica);
      if (site.options.precision != Precision::float32 && gpu.compute_capability < 80) {
        fail("{} is sm_{}, and TF32 and bfloat16 need sm_80 or later. Use float32.", gpu.device(),
             gpu.compute_capability);
      }
    }
    for (Gpu* gpu : site.gpus) {
      if (site.options.memory_limit > 0) {
        gpu->add_limit(site.options.memory_limit);
      }
    }
    site.monitor->is_a_trainers = true;
    site.monitor->on_held_back = site.options.on_held_back;
  }

  ~CudaEngine() override {
    const Lock lock;
    site_->monitor->on_held_back = nullptr;  // Tensors keep the monitor.
    for (Gpu* gpu : site_->gpus) {
      if (site_->options.memory_limit > 0) {
        gpu->remove_limit(site_->options.memory_limit);
      }
    }
    const std::vector<Gpu*> gpus = site_->gpus;
    try {
      std::for_each(gpus.begin(), gpus.end(), std::mem_fn(&Gpu::wait));
      site_.reset();
      std::for_each(gpus.begin(), gpus.end(), std::mem_fn(&Gpu::trim));
    } catch (...) {
      // A peer or a GPU is lost. Giving up lets the queued steps go on, with sums that were never
      // finished.
      if (const std::unique_ptr<Site> site = std::move(site_)) {
        site->monitor->hold_back();
        if (site->collective) {
          site->collective->give_up();
        }
      }
    }
  }

  [[nodiscard]] std::unique_ptr<Executable> compile(std::vector<Program> programs) override {
    const Lock lock;
    return make_executable(*site_, std::move(programs));
  }

  void poll() override {
    const Lock lock;
    site_->monitor->poll();
  }

  void wait() override {
    const Lock lock;
    site_->monitor->wait();
  }

  [[nodiscard]] DeviceTimes times() const override {
    const Lock lock;
    DeviceTimes times{site_->timer.mean_seconds()};
    for (const Gpu* gpu : site_->gpus) {
      times.peak_flops += peak_flops(*gpu);
    }
    return times;
  }

  [[nodiscard]] double seconds_waited() const override { return seconds_waited_for_gpus(); }

 private:
  std::unique_ptr<Site> site_;
};

}  // namespace

void Site::begin_run(Exchange* exchange) {
  if (options.processes == 1 && gpus.size() == 1) {
    return;
  }
  if (!collective) {
    collective = options.processes == 1 ? Collective::among(gpus)
                                        : std::make_shared<Collective>(gpus, options.process,
                                                                       options.processes, exchange);
    gpus[0]->use();
    pace_ = make_event();
  }
  collective->watch_through(options.processes > 1 ? exchange : nullptr);
  // A launch blocks when the driver's queue is full, and a lost peer would never empty that.
  constexpr std::int64_t most_ahead = 8;
  if (++runs_ % most_ahead == 0) {
    gpus[0]->wait_for(pace_.get());
    TENSORLITE_CUDA(cudaEventRecord, pace_.get(), gpus[0]->stream);
  }
}

bool Site::any_captures(bool has_to, Exchange* exchange) const {
  std::int64_t count = has_to ? 1 : 0;
  if (options.processes > 1) {
    exchange->sum(nullptr, reinterpret_cast<std::byte*>(&count), 1, int64);
  }
  return count > 0;
}

std::unique_ptr<Engine> make_engine(EngineOptions options) {
  return std::make_unique<CudaEngine>(std::move(options));
}

}  // namespace tensorlite::detail::cuda
