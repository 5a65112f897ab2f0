#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <span>
#include <string>

#include "backends/cuda/gpu.h"

namespace tensorlite::detail::cuda {

struct KernelSource {
  std::string name;
  unsigned threads = 256;  // In a block.
  std::string parameters;
  std::string body;
  std::string preamble{};  // What it needs besides `prelude.cuh`.
  std::int64_t shared_bytes = 0;
  /// The compiler may give a thread all the registers that it needs, though fewer blocks then fit.
  bool is_large = false;
};

/// A kernel that is compiled when the program runs, once for each text, and kept until the process
/// ends. All of this needs the Lock.
class GeneratedKernel {
 public:
  /// Only asks for it, so that several can be compiled at once.
  GeneratedKernel(const Gpu& gpu, const KernelSource& source);

  /// Compiles and loads all that have been asked for. A launch does it if need be, which is not
  /// allowed in a capture.
  static void compile_all();

  [[nodiscard]] cudaKernelNodeParams parameters(dim3 blocks, void** arguments) const;
  void launch(dim3 blocks, void** arguments, cudaStream_t stream) const;
  /// For a kernel whose parameters all take eight bytes.
  void launch(dim3 blocks, std::span<std::uint64_t> words, cudaStream_t stream) const;

  struct Module;

 private:
  Module* module_;
};

[[nodiscard]] inline std::uint64_t word_of(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address);
}

}  // namespace tensorlite::detail::cuda
