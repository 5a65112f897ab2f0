#pragma once

// NVIDIA's libraries are loaded at their first use, so that a program starts at once and runs where
// they are absent.

#include <cstdint>

namespace tensorlite::detail::cuda {

enum class Library : std::uint8_t { cublas, cublas_lt, cudnn, nccl, nvrtc };

/// Throws Error, saying what to install, if the library or the function is missing.
[[nodiscard]] void* find_function(Library library, const char* name);

}  // namespace tensorlite::detail::cuda

#define TENSORLITE_SPELLING(name) #name

/// The function `name`, as its header declares it, from `library`. It is looked up once.
#define TENSORLITE_LOADED(library, name)                                               \
  ([] {                                                                                \
    static const auto function =                                                       \
        reinterpret_cast<decltype(&(name))>(::tensorlite::detail::cuda::find_function( \
            ::tensorlite::detail::cuda::Library::library, TENSORLITE_SPELLING(name))); \
    return function;                                                                   \
  }())
