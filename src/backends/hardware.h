#pragma once

#include <string>

namespace tensorlite::detail {

/// The float32 operations that one core can do in a second. It is measured once, within a
/// millisecond.
[[nodiscard]] double core_peak_flops();

/// Why the CPU gains nothing by products of bfloat16, or nothing if it does.
[[nodiscard]] std::string bfloat16_obstacle();

/// Whether there may be GPUs. Counting them would start the driver, which takes a while.
[[nodiscard]] bool has_gpu_driver();

}  // namespace tensorlite::detail
