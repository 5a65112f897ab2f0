#include "backends/cuda/generated/generated_kernel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <vector>

#include "backends/cuda/check.h"
#include "backends/cuda/generated/disk_cache.h"
#include "backends/cuda/generated/nvrtc.h"
#include "backends/cuda/nvtx.h"
#include "core/cores.h"
#include "core/fail.h"

namespace tensorlite::detail::cuda {

struct GeneratedKernel::Module {
  std::string source;
  std::string name;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  const Gpu* gpu = nullptr;
  std::string image{};  // The runtime may read it for as long as it is loaded.
  cudaKernel_t kernel = nullptr;
};

namespace {

using Module = GeneratedKernel::Module;

// Never destroyed, as graphs may hold their kernels until the runtime has shut down.
auto& modules = *new std::map<std::pair<const Gpu*, std::string>, Module>;
auto& requested = *new std::vector<Module*>;

std::string whole_text(const KernelSource& source, int compute_capability) {
  return text(
      "// For {}\n"
      "#include \"backends/cuda/generated/prelude.cuh\"\n"
      "using namespace tensorlite::detail;\n"
      "using namespace tensorlite::detail::cuda;\n"
      "{}\n"
      "extern \"C\" __global__ void __launch_bounds__({}{}) tensorlite_{}({}) {{\n{}}}\n",
      compiler_identity(compute_capability), source.preamble, source.threads,
      source.is_large ? ", 1" : "", source.name, source.parameters, source.body);
}

/// Whether it had to be compiled.
bool find_image(Module& module) {
  if (std::optional<std::string> image = find_cached_code(module.source)) {
    module.image = *std::move(image);
    return false;
  }
  module.image = compile_kernel(module.source, module.gpu->compute_capability).image;
  cache_code(module.source, module.image);
  return true;
}

/// On as many threads as there are cores.
void find_images(const std::vector<Module*>& wanted) {
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> has_compiled = false;
  const auto work = [&] {
    for (std::size_t index = next++; index < wanted.size(); index = next++) {
      if (find_image(*wanted[index])) {
        has_compiled = true;
      }
    }
  };
  std::vector<std::future<void>> helpers;
  for (int thread = 1; thread < std::min<std::int64_t>(available_cores(), std::ssize(wanted));
       ++thread) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  std::ranges::for_each(helpers, &std::future<void>::get);

  static bool has_pruned = false;
  if (has_compiled && !std::exchange(has_pruned, true)) {
    prune_kernel_cache();
  }
}

void load(Module& module) {
  module.gpu->use();
  cudaLibrary_t library = nullptr;
  TENSORLITE_CUDA(cudaLibraryLoadData, &library, module.image.data(), nullptr, nullptr, 0, nullptr,
                  nullptr, 0);
  cudaKernel_t kernel = nullptr;
  TENSORLITE_CUDA(cudaLibraryGetKernel, &kernel, library, module.name.c_str());
  if (module.shared_bytes > 0) {
    TENSORLITE_CUDA(cudaKernelSetAttributeForDevice, kernel,
                    cudaFuncAttributeMaxDynamicSharedMemorySize,
                    static_cast<int>(module.shared_bytes), module.gpu->index);
  }
  module.kernel = kernel;
}

}  // namespace

GeneratedKernel::GeneratedKernel(const Gpu& gpu, const KernelSource& source) {
  const std::string whole = whole_text(source, gpu.compute_capability);
  module_ =
      &modules
           .try_emplace({&gpu, whole}, Module{whole, "tensorlite_" + source.name, source.threads,
                                              static_cast<unsigned>(source.shared_bytes), &gpu})
           .first->second;
  if (module_->kernel == nullptr && std::ranges::count(requested, module_) == 0) {
    requested.push_back(module_);
  }
}

void GeneratedKernel::compile_all() {
  const std::vector<Module*> wanted = std::exchange(requested, {});
  if (!wanted.empty()) {
    const NvtxRange range("compile kernels");
    std::map<std::string_view, Module*> first_with;  // GPUs of one kind have the same sources.
    std::vector<Module*> distinct;
    std::ranges::copy_if(wanted, std::back_inserter(distinct), [&](Module* module) {
      return first_with.emplace(module->source, module).second;
    });
    find_images(distinct);
    for (Module* module : wanted) {
      module->image = first_with.at(module->source)->image;
      load(*module);
    }
  }
}

cudaKernelNodeParams GeneratedKernel::parameters(dim3 blocks, void** arguments) const {
  if (module_->kernel == nullptr) {
    if (std::ranges::count(requested, module_) == 0) {  // An earlier attempt has failed.
      requested.push_back(module_);
    }
    compile_all();
    module_->gpu->use();
  }
  return {module_->kernel, blocks, module_->threads, module_->shared_bytes, arguments, nullptr};
}

void GeneratedKernel::launch(dim3 blocks, void** arguments, cudaStream_t stream) const {
  const cudaKernelNodeParams own = parameters(blocks, arguments);
  const cudaLaunchConfig_t config{own.gridDim, own.blockDim, own.sharedMemBytes,
                                  stream,      nullptr,      0};
  TENSORLITE_CUDA(cudaLaunchKernelExC, &config, own.func, arguments);
}

void GeneratedKernel::launch(dim3 blocks, std::span<std::uint64_t> words,
                             cudaStream_t stream) const {
  std::vector<void*> arguments;
  for (std::uint64_t& word : words) {
    arguments.push_back(&word);
  }
  launch(blocks, arguments.data(), stream);
}

}  // namespace tensorlite::detail::cuda
