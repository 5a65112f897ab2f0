#pragma once

#include <vector>

#include "compiler/backend.h"

namespace tensorlite::detail::cuda {

/// Throws Error, with the cause, unless this build and this machine have `device`.
[[nodiscard]] const Backend& backend(Device device);
/// The GPUs present. It starts none of them.
[[nodiscard]] std::vector<DeviceInfo> devices();

}  // namespace tensorlite::detail::cuda
