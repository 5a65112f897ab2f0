#include "backends/cuda/generated/nvrtc.h"

#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "backends/cuda/generated/disk_cache.h"
#include "backends/cuda/library.h"
#include "core/fail.h"

#define TENSORLITE_NVRTC(function, ...) \
  check_nvrtc(TENSORLITE_LOADED(nvrtc, function)(__VA_ARGS__), #function)

namespace tensorlite::detail::cuda {
namespace {

struct Header {
  const char* name;
  const char* text;
};

constexpr const char* standard = "#include \"backends/cuda/generated/standard.cuh\"\n";
constexpr Header headers[] = {
    {"cmath", standard},       {"cstddef", standard},        {"cstdint", standard},
    {"type_traits", standard}, {"cuda_runtime.h", standard},
#include "embedded_headers.inc"
};

/// Denormal numbers count as zero, as they do on the CPU.
constexpr std::array options{"--std=c++20", "--ftz=true", "--device-as-default-execution-space",
                             "--ptxas-options=-v"};

void check_nvrtc(nvrtcResult status, const char* call) {
  if (status != NVRTC_SUCCESS) {
    fail("NVRTC: {} failed: {}. Reinstall the CUDA toolkit's NVRTC.", call,
         TENSORLITE_LOADED(nvrtc, nvrtcGetErrorString)(status));
  }
}

/// The latest that it knows, up to the GPU's own. The driver finishes code for an earlier one.
int target_for(int compute_capability) {
  int count = 0;
  TENSORLITE_NVRTC(nvrtcGetNumSupportedArchs, &count);
  std::vector<int> known(count);
  TENSORLITE_NVRTC(nvrtcGetSupportedArchs, known.data());
  const auto after = std::ranges::upper_bound(known, compute_capability);
  if (after == known.begin()) {
    fail("NVRTC cannot compile for a GPU of sm_{}. Use a later GPU, or an earlier CUDA toolkit.",
         compute_capability);
  }
  return *(after - 1);
}

template <class Measure, class Get>
std::string fetch(nvrtcProgram program, Measure measure, Get get) {
  std::size_t size = 0;
  check_nvrtc(measure(program, &size), "measuring a result");
  std::string result(size, '\0');
  check_nvrtc(get(program, result.data()), "fetching a result");
  return result;
}

}  // namespace

MachineCode compile_kernel(const std::string& source, int compute_capability) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : headers) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  TENSORLITE_NVRTC(nvrtcCreateProgram, &program, source.c_str(), "kernel.cu",
                   static_cast<int>(names.size()), texts.data(), names.data());
  const std::unique_ptr<nvrtcProgram, nvrtcResult (*)(nvrtcProgram*)> owner(
      &program, TENSORLITE_LOADED(nvrtc, nvrtcDestroyProgram));

  const int target = target_for(compute_capability);
  const bool is_native = target == compute_capability;
  const std::string architecture =
      text("--gpu-architecture={}_{}", is_native ? "sm" : "compute", target);
  std::vector<const char*> arguments(options.begin(), options.end());
  arguments.push_back(architecture.c_str());
  const nvrtcResult status = TENSORLITE_LOADED(nvrtc, nvrtcCompileProgram)(
      program, static_cast<int>(arguments.size()), arguments.data());

  MachineCode code;
  code.log = fetch(program, TENSORLITE_LOADED(nvrtc, nvrtcGetProgramLogSize),
                   TENSORLITE_LOADED(nvrtc, nvrtcGetProgramLog));
  if (status != NVRTC_SUCCESS) {
    fail(
        "NVRTC could not compile a kernel ({}). Check that libnvrtc-builtins lies beside it, in a "
        "folder of LD_LIBRARY_PATH. It says:\n{}",
        TENSORLITE_LOADED(nvrtc, nvrtcGetErrorString)(status), code.log.c_str());
  }
  code.image = is_native ? fetch(program, TENSORLITE_LOADED(nvrtc, nvrtcGetCUBINSize),
                                 TENSORLITE_LOADED(nvrtc, nvrtcGetCUBIN))
                         : fetch(program, TENSORLITE_LOADED(nvrtc, nvrtcGetPTXSize),
                                 TENSORLITE_LOADED(nvrtc, nvrtcGetPTX));
  return code;
}

std::string compiler_identity(int compute_capability) {
  static const std::string rest = [] {
    std::string all;
    for (const Header& header : headers) {
      all += header.text;
    }
    for (const char* option : options) {
      all += option;
    }
    int major = 0;
    int minor = 0;
    TENSORLITE_NVRTC(nvrtcVersion, &major, &minor);
    return text("NVRTC {}.{}, headers and options {}", major, minor, digest_of(all));
  }();
  return text("sm_{}, {}", compute_capability, rest);
}

}  // namespace tensorlite::detail::cuda
