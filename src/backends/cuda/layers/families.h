#pragma once

// The kernels that `make_layer_kernel` chooses from, and what they share.

#include "backends/cuda/kernels/families.h"
#include "backends/cuda/layers/cells.h"
#include "backends/cuda/layers/windows.h"
#include "core/ops/windows.h"

namespace tensorlite::detail::cuda::layers {

[[nodiscard]] KernelPtr make_recurrence(const KernelSpec& spec);

/// Throws Error, naming `op`, if one image is too large to be counted in 32 bits.
[[nodiscard]] Images images_of(Op op, const Window& window, std::int64_t rows,
                               std::int64_t channels);

template <class T>
[[nodiscard]] T* input(const Call& call, std::size_t index) {
  return reinterpret_cast<T*>(call.inputs[index]);
}
template <class T>
[[nodiscard]] T* output(const Call& call) {
  return reinterpret_cast<T*>(call.output);
}

template <class T>
[[nodiscard]] T* later(const Call& call, std::size_t index) {
  return reinterpret_cast<T*>(call.later[index]);
}

/// Calls `make` with a float or a double, as the output is.
template <class Make>
[[nodiscard]] KernelPtr with_real(const KernelSpec& spec, Make make) {
  return spec.output.dtype == float64 ? make(double{}) : make(float{});
}

}  // namespace tensorlite::detail::cuda::layers
