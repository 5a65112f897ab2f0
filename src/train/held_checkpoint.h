#pragma once

#include <tensorlite/io/checkpoint.h>
#include <tensorlite/train/fit.h>

#include <optional>

#include "io/run_lock.h"

namespace tensorlite::detail {

/// What `fit` adds to a trainer's state to say how far the run is.
inline constexpr const char* fit_steps_name = "fit.steps";
inline constexpr const char* fit_total_name = "fit.total_steps";

/// The checkpoint of a call of `fit`, which no other call may use while this lives.
class HeldCheckpoint {
 public:
  /// Finds out before training, not after it, that the file cannot be written, or that writing it
  /// would lose what `trainer` does not have. The run is to take `total_steps` steps.
  HeldCheckpoint(const FitOptions& options, const Trainer& trainer, std::int64_t total_steps);

 private:
  std::optional<RunLock> lock_;
};

}  // namespace tensorlite::detail
