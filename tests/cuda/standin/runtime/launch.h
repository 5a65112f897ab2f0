#pragma once

#include "cuda/standin/kernel.h"
#include "cuda/standin/runtime/state.h"

namespace standin {

inline constexpr int most_threads = 1024;
/// Of a block. A kernel has to ask for more than the first, up to State::shared_bytes.
inline constexpr int usual_shared_bytes = 48 << 10;
inline constexpr int most_shared_bytes = 227 << 10;

struct Kernel {
  const Signature* signature = nullptr;
  std::array<int, most_devices> allowed_shared_bytes{};  // 0 until it has been set.
  /// The part of all kernels' __shared__ variables that its first launch wrote.
  std::byte* shared_begin = nullptr;
  std::byte* shared_end = nullptr;
};

/// A kernel with a copy of its arguments.
struct Launch {
  Kernel* kernel = nullptr;
  cudaKernelNodeParams parameters{};
  std::vector<std::max_align_t> storage;
  std::vector<void*> arguments;
  std::vector<const void*> addresses;  // Those of the device that are among the arguments.
};

/// Refuses a bad configuration.
[[nodiscard]] Work kernel_work(const cudaKernelNodeParams& parameters, int device);

/// Runs every thread of every block.
void run_grid(const Launch& launch);
/// The function of the kernel that is running, or null.
[[nodiscard]] const void* running_kernel();

}  // namespace standin
