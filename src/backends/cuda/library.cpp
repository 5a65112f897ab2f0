#include "backends/cuda/library.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <array>

#include "core/fail.h"

namespace tensorlite::detail::cuda {

void* find_function(Library library, const char* name) {
  // A program that has the library already shares it.
  if (void* const function = dlsym(RTLD_DEFAULT, name)) {
    return function;
  }
  constexpr int major = CUDART_VERSION / 1000;
  const std::array<std::string, 5> files{text("libcublas.so.{}", major),
                                         text("libcublasLt.so.{}", major), "libcudnn.so.9",
                                         "libnccl.so.2", text("libnvrtc.so.{}", major)};
  const std::string& file = files[static_cast<std::size_t>(library)];
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    const std::string cause = dlerror();
    const std::string toolkit = "/usr/local/cuda/lib64/";
    if (library == Library::nvrtc) {  // It asks for this one by name, and has no run path.
      dlopen((toolkit + "libnvrtc-builtins.so").c_str(), RTLD_NOW | RTLD_LOCAL);
    }
    handle = dlopen((toolkit + file).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
      fail("CUDA: cannot load {} ({}). Install it, or add its folder to LD_LIBRARY_PATH.", file,
           cause);
    }
  }
  void* const function = dlsym(handle, name);
  if (function == nullptr) {
    fail("CUDA: {} has no {}. Install a newer version of it.", file, name);
  }
  return function;
}

}  // namespace tensorlite::detail::cuda
