#pragma once

// What every kernel may call, whether it is built with the library or generated.

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "backends/cuda/fault.h"

namespace tensorlite::detail::cuda {

/// The block's Grid::shared_bytes, aligned to 16.
__device__ inline std::byte* dynamic_shared_memory() {
#ifdef __CUDACC__
  extern __shared__ __align__(16) std::byte memory[];
  return memory;
#else
  return static_cast<std::byte*>(host_dynamic_shared_memory());
#endif
}

/// Any number of threads may call it; the first is reported. The kernel then has to go on without
/// touching memory that it should not.
__device__ inline void raise(Status* status, const Fault& fault) {
  if (atomicCAS(&status->is_faulty, 0, 1) == 0) {
    Fault report = fault;
    report.step = status->step;
    *status->report = report;
    __threadfence_system();
  }
}

/// Raises the fault, if there is one, of an elementwise op on integers.
__device__ __forceinline__ void check_integers(Status* status, Op op, std::int64_t a,
                                               std::int64_t b) {
  if ((op == Op::floor_divide || op == Op::remainder) && b == 0) {
    raise(status, {FaultKind::integer_divided_by_zero, op, {a}});
  } else if (op == Op::pow && b < 0) {
    raise(status, {FaultKind::negative_integer_power, op, {a, b}});
  }
}

}  // namespace tensorlite::detail::cuda
