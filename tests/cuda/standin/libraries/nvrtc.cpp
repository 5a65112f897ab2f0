// NVRTC, and the runtime's calls that load its code. The host's compiler makes a shared library of
// the very same source, and that is the code.

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "cuda/standin/kernel.h"
#include "cuda/standin/runtime/state.h"

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier): the toolkit's name.
  std::map<std::string, std::string> files;
  std::string log;
  std::string image;  // The library's size, and then the library.
};

namespace {

namespace fs = std::filesystem;

/// The tests' kernels stay in the build's folder, where the real NVRTC can be tried on them.
const int has_own_cache = setenv("TENSORLITE_KERNEL_CACHE", STANDIN_KERNEL_CACHE, 0);

std::string contents_of(const fs::path& path) {
  std::ostringstream all;
  all << std::ifstream(path, std::ios::binary).rdbuf();
  return all.str();
}

bool compile_in(const fs::path& folder) {
  // Misaligned and overrunning accesses trap, as in the kernels that are built with the tests.
  std::vector<std::string> words{STANDIN_COMPILER,
                                 "-std=c++20",
                                 "-Og",
                                 "-shared",
                                 "-fPIC",
                                 "-pipe",
                                 "-w",
                                 "-s",
                                 "-nostdinc",
                                 "-nostdlib",
                                 "-fno-exceptions",
                                 "-fno-rtti",
                                 "-fvisibility-inlines-hidden",
                                 "-fno-gnu-unique",
                                 "-Wl,-Bsymbolic",
                                 "-fno-strict-aliasing",
                                 "-fno-math-errno",
                                 "-fsanitize=alignment,bounds",
                                 "-fsanitize-undefined-trap-on-error",
                                 "-include",
                                 STANDIN_BUILT_INS,
                                 "-I",
                                 folder,
                                 "-xc++",
                                 folder / "kernel.cu",
                                 "-o",
                                 folder / "kernel.so"};
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (folder / "log").c_str(),
                                   O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  int status = 1;
  if (posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ) == 0) {
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
  }
  posix_spawn_file_actions_destroy(&actions);
  return status == 0;
}

nvrtcResult give(const std::string& bytes, char* to) {
  std::memcpy(to, bytes.c_str(), bytes.size() + 1);
  return NVRTC_SUCCESS;
}

}  // namespace

extern "C" void standin_meet_block(int line) { standin::meet_block(line); }

extern "C" unsigned long long standin_meet_warp(unsigned mask, unsigned long long value,
                                                int source_lane) {
  return standin::meet_warp(mask, value, source_lane).value;
}

const char* nvrtcGetErrorString(nvrtcResult /*status*/) { return "NVRTC_ERROR_COMPILATION"; }

/// No real one has this version, so neither takes the other's code from a cache.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 0;
  *minor = static_cast<int>(std::hash<std::string>()(contents_of(STANDIN_BUILT_INS)) % 1000000);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  *architectures = 90;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int count, const char* const* texts, const char* const* names) {
  *program = new _nvrtcProgram;
  for (int index = 0; index < count; ++index) {
    (*program)->files[names[index]] = texts[index];
  }
  const std::string_view text = source;
  const std::size_t name = text.rfind("tensorlite_");
  (*program)->files["kernel.cu"] = std::string(text) + "StandinSignature standin_signature(" +
                                   std::string(text.substr(name, text.find('(', name) - name)) +
                                   ");\n";
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int /*count*/,
                                const char* const* /*options*/) {
  std::string name = fs::temp_directory_path() / "standin-nvrtc-XXXXXX";
  const fs::path folder = mkdtemp(name.data());
  for (const auto& [path, text] : program->files) {
    fs::create_directories((folder / path).parent_path());
    std::ofstream(folder / path) << text;
  }
  const bool has_compiled = compile_in(folder);
  program->log = contents_of(folder / "log");
  const std::string library = contents_of(folder / "kernel.so");
  const std::size_t size = library.size();
  program->image = std::string(reinterpret_cast<const char*>(&size), sizeof size) + library;
  fs::remove_all(folder);

  const std::lock_guard lock(standin::state().mutex);
  ++standin::state().counters.compilations;
  return has_compiled ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  *size = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return give(program->log, log); }

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program->image.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) { return give(program->image, code); }

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code,
                                cudaJitOption* /*options*/, void** /*values*/, unsigned /*count*/,
                                cudaLibraryOption* /*own_options*/, void** /*own_values*/,
                                unsigned /*own_count*/) {
  return standin::api([&] {
    standin::refuse_unsafe_call();
    std::size_t size = 0;
    std::memcpy(&size, code, sizeof size);
    // The loader knows a library by its path, so no two may have the same.
    static int loaded = 0;
    const fs::path path = fs::temp_directory_path() / ("standin-" + std::to_string(getpid()) + "-" +
                                                       std::to_string(++loaded) + ".so");
    std::ofstream(path, std::ios::binary)
        .write(static_cast<const char*>(code) + sizeof size, static_cast<std::streamsize>(size));
    *library = static_cast<cudaLibrary_t>(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL));
    fs::remove(path);
    if (*library == nullptr) {
      standin::reject(dlerror());
    }
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  *kernel = static_cast<cudaKernel_t>(dlsym(library, name));
  standin::declare_kernel(
      *kernel, *static_cast<const standin::Signature*>(dlsym(library, "standin_signature")));
  return standin::api(
      [&] { standin::require(*kernel != nullptr, cudaErrorInvalidDeviceFunction); });
}
