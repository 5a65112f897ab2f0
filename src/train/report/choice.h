#pragma once

// The choice that "auto" makes among the CPU, one GPU and all GPUs, as runs keep it.

#include <tensorlite/train/trainer.h>

#include <functional>
#include <string>

namespace tensorlite::detail {

/// What trials are timed by, in seconds. Empty: the real clock.
[[nodiscard]] std::function<double()>& trial_clock();

/// Adds the choice that `trainer` has made to a checkpoint's tensors, if it was for GPUs.
void save_choice(const Trainer& trainer, StateDict& tensors);
inline constexpr const char* choice_name = "auto.gpus";

/// Has `trainer` go on with the choice in a checkpoint's tensors, unless its hardware was named.
void keep_choice(Trainer& trainer, const StateDict& tensors);

}  // namespace tensorlite::detail
