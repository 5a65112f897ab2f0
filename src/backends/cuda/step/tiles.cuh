#pragma once

// What the generated kernel of a stage of narrow rows calls.

#include "backends/cuda/generated/prelude.cuh"
#include "backends/cuda/step/mail.cuh"

namespace tensorlite::detail::cuda {

/// An input that is in the mail itself is given as its offset there.
template <class T, class AnyMail>
__device__ __forceinline__ const T* found_in(const AnyMail& mail, const T* given) {
  const auto offset = reinterpret_cast<std::uintptr_t>(given);
  return offset < sizeof mail
             ? reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(&mail) + offset)
             : given;
}

/// Starts a copy to shared memory, which `wait_for_loads` waits for.
template <class T, class Stored>
__device__ __forceinline__ void start_load(T* to, const Stored* from) {
#if __CUDA_ARCH__ >= 800
  if (std::is_same_v<T, Stored> && sizeof(T) >= 4 && __isGlobal(from)) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(
                     static_cast<unsigned>(__cvta_generic_to_shared(to))),
                 "l"(__cvta_generic_to_global(from)), "n"(sizeof(T) == 8 ? 8 : 4)
                 : "memory");
    return;
  }
#endif
  *to = converted<T>(*from);
}

__device__ __forceinline__ void wait_for_loads() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

__device__ __forceinline__ bool is_in_range(Status* status, Op op, std::int64_t index,
                                            std::int64_t limit) {
  if (index < 0 || index >= limit) {
    raise(status, {FaultKind::index_out_of_range, op, {index, limit}});
  }
  return index >= 0 && index < limit;
}

/// Whether all other blocks have ended. What they wrote can then be read. `ended` counts them, and
/// is 0 between launches. `vote` is a word of shared memory.
__device__ __forceinline__ bool ends_last(unsigned* ended, unsigned* vote) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    *vote = atomicInc(ended, gridDim.x - 1) == gridDim.x - 1 ? 1 : 0;
    __threadfence();
  }
  __syncthreads();
  return *vote != 0;
}

}  // namespace tensorlite::detail::cuda
