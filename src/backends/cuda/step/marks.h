#pragma once

#include <vector>

#include "backends/cuda/handles.h"
#include "backends/cuda/step/engine.h"
#include "compiler/timeline.h"

namespace tensorlite::detail::cuda {

/// Events in the graphs of a step that is timed: one after each piece of a main stream's work.
class Marks {
 public:
  explicit Marks(const Site& site);

  /// While capturing: the work since the last mark on `gpu` was `lap`, of `program`.
  void add(const Gpu& gpu, const Program& program, const Lap& lap);
  /// Called just before a run, and just after it. Both wait for the GPUs.
  void start(const Timeline& timeline);
  void report(Timeline& timeline, std::span<const HostKernelPtr> host_kernels) const;

 private:
  struct Mark {
    const Program* program;
    Lap lap;
    Event event;
  };
  struct Track {
    const Gpu* gpu;
    Event start;
    double started = 0;
    std::vector<Mark> marks{};
  };

  std::vector<Track> tracks_;
};

}  // namespace tensorlite::detail::cuda
