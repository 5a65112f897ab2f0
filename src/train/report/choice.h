#pragma once

// The choice that "auto" makes among the CPU, one GPU and all GPUs.

#include <functional>

namespace tensorlite::detail {

/// What trials are timed by, in seconds. Empty: the real clock.
[[nodiscard]] std::function<double()>& trial_clock();

}  // namespace tensorlite::detail
