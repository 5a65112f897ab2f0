#pragma once

// What every file of kernels needs. They are compiled by nvcc and, for the tests, by the host's
// compiler, so they are launched by a function and not with <<< >>>.

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "backends/cuda/check.h"
#include "backends/cuda/intrinsics.cuh"

namespace tensorlite::detail::cuda {

struct Grid {
  dim3 blocks;
  dim3 threads;
  std::size_t shared_bytes = 0;
};

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, cudaStream_t stream,
            const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = grid.blocks;
  config.blockDim = grid.threads;
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  TENSORLITE_CUDA(cudaLaunchKernelEx, &config, kernel, arguments...);
}

}  // namespace tensorlite::detail::cuda
