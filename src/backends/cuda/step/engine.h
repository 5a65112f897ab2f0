#pragma once

#include <memory>
#include <vector>

#include "backends/cuda/monitor.h"
#include "backends/cuda/step/collective.h"
#include "backends/cuda/step/launcher.h"
#include "backends/cuda/step/mailer.h"
#include "backends/cuda/step/run_timer.h"
#include "compiler/backend.h"

namespace tensorlite::detail::cuda {

/// What a trainer has on one GPU, however many replicas were named there.
struct Lane {
  explicit Lane(Gpu& own) : gpu(&own), mailer(own) {}

  Gpu* gpu;
  std::vector<std::size_t> replicas;
  DeviceBlock workspace;
  Mailer mailer;
  std::unique_ptr<Launcher> launcher;  // For all lanes but the first.
};

/// What a trainer's programs share.
struct Site {
  EngineOptions options;
  std::vector<Lane> lanes;
  std::vector<Gpu*> gpus;  // By lane.
  std::shared_ptr<Monitor> monitor = std::make_shared<Monitor>();
  std::shared_ptr<Collective> collective;  // Null while no sum leaves a GPU.
  RunTimer timer;                          // On the first GPU.

  /// Called before each run.
  void begin_run(Exchange* exchange);
  /// Whether any process has to capture this run. NCCL needs them all to do that together.
  [[nodiscard]] bool any_captures(bool has_to, Exchange* exchange) const;

 private:
  Event pace_;
  std::int64_t runs_ = 0;
};

[[nodiscard]] std::unique_ptr<Engine> make_engine(EngineOptions options);

}  // namespace tensorlite::detail::cuda
