#pragma once

// NVIDIA's compiler as a library. It needs no GPU, and any thread may call it.

#include <string>

namespace tensorlite::detail::cuda {

struct MachineCode {
  std::string image;
  std::string log;  // With each kernel's registers, stack and spills.
};

/// `source` may include the headers that CMakeLists.txt lists. Throws Error if NVRTC is missing.
[[nodiscard]] MachineCode compile_kernel(const std::string& source, int compute_capability);

/// One line that differs whenever the same source could give other code.
[[nodiscard]] std::string compiler_identity(int compute_capability);

}  // namespace tensorlite::detail::cuda
