#pragma once

#include <cudnn.h>

#include <memory>
#include <type_traits>

#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/library.h"

namespace tensorlite::detail::cuda::layers {

/// Throws Error, naming `call`, unless it succeeded.
void check_cudnn(cudnnStatus_t status, const char* call);

/// The GPU's one handle, kept until the process ends. Making it is not allowed in a capture.
[[nodiscard]] cudnnHandle_t cudnn_handle(Gpu& gpu);

template <class Descriptor>
using Owned = std::unique_ptr<std::remove_pointer_t<Descriptor>, cudnnStatus_t (*)(Descriptor)>;

template <class Descriptor>
[[nodiscard]] Owned<Descriptor> make_owned(cudnnStatus_t (*create)(Descriptor*),
                                           cudnnStatus_t (*destroy)(Descriptor)) {
  Descriptor descriptor = nullptr;
  check_cudnn(create(&descriptor), "creating a descriptor");
  return {descriptor, destroy};
}

}  // namespace tensorlite::detail::cuda::layers

/// Calls a function of cuDNN, and checks its result.
#define TENSORLITE_CUDNN(function, ...)                                                            \
  ::tensorlite::detail::cuda::layers::check_cudnn(TENSORLITE_LOADED(cudnn, function)(__VA_ARGS__), \
                                                  #function)

/// A new descriptor of a kind such as Tensor or Filter.
#define TENSORLITE_DESCRIPTOR(kind)                            \
  ::tensorlite::detail::cuda::layers::make_owned(              \
      TENSORLITE_LOADED(cudnn, cudnnCreate##kind##Descriptor), \
      TENSORLITE_LOADED(cudnn, cudnnDestroy##kind##Descriptor))
