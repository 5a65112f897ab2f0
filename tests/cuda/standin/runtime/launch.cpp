#include "cuda/standin/runtime/launch.h"

#include <sys/mman.h>

#include <cstring>
#include <map>

#include "cuda/standin/runtime/memory.h"

namespace standin {
namespace {

auto& kernels = *new std::map<const void*, Kernel>;

/// Whether a word of an argument is, beyond reasonable doubt, an address in this process.
bool is_host_address(char* word) {
  constexpr std::uintptr_t lowest = std::uintptr_t{1} << 46;  // Below a program's heap and stacks.
  const auto number = reinterpret_cast<std::uintptr_t>(word);
  unsigned char is_resident = 0;
  return number >= lowest && number < 2 * lowest &&
         mincore(word - number % 4096, 1, &is_resident) == 0;
}

void copy_arguments(Launch& launch, void** arguments) {
  constexpr std::size_t unit = sizeof(std::max_align_t);
  const Signature& signature = *launch.kernel->signature;
  std::size_t units = 0;
  for (std::size_t i = 0; i < signature.count; ++i) {
    units += (signature.sizes[i] + unit - 1) / unit;
  }
  launch.storage.resize(units);
  std::memset(static_cast<void*>(launch.storage.data()), 0, units * unit);
  std::max_align_t* next = launch.storage.data();
  for (std::size_t i = 0; i < signature.count; ++i) {
    launch.arguments.push_back(std::memcpy(next, arguments[i], signature.sizes[i]));
    next += (signature.sizes[i] + unit - 1) / unit;
  }
  launch.parameters.kernelParams = launch.arguments.data();
}

/// Notes the device's addresses, and makes the host's fault if they are used. They cannot be
/// refused, since padding may hold an old one.
void find_addresses(Launch& launch, int device) {
  auto* const bytes = reinterpret_cast<char*>(launch.storage.data());
  for (std::size_t at = 0; at < launch.storage.size() * sizeof(std::max_align_t); at += 8) {
    char* word = nullptr;
    std::memcpy(&word, bytes + at, sizeof word);
    if (place_of(word) == device) {
      launch.addresses.push_back(word);
    } else if (place_of(word) == pageable && is_host_address(word)) {
      bytes[at + 7] = 0x40;
    }
  }
}

void run_guarded(const Launch& launch) {
  std::vector<const Block*> guarded;
  for (const void* address : launch.addresses) {
    // The block may be a later one at the same address, which has no guards yet.
    const Block* const block = find_block(address);
    if (block != nullptr && block->has_its_guards()) {
      guarded.push_back(block);
    }
  }
  run_grid(launch);
  for (const Block* block : guarded) {
    if (!block->has_its_guards()) {
      die(name_of_function(launch.parameters.func) + " wrote outside a block of " +
          std::to_string(block->bytes) + " bytes");
    }
  }
}

}  // namespace

void declare_kernel(const void* function, const Signature& signature) {
  const std::lock_guard lock(state().mutex);
  kernels[function].signature = &signature;
}

Work kernel_work(const cudaKernelNodeParams& parameters, int device) {
  const dim3 grid = parameters.gridDim;
  const dim3 block = parameters.blockDim;
  const std::uint64_t threads = std::uint64_t{block.x} * block.y * block.z;
  require(grid.x > 0 && grid.y > 0 && grid.z > 0 && grid.x < 1U << 31 && grid.y < 1U << 16 &&
          grid.z < 1U << 16 && threads > 0 && threads <= most_threads && block.z <= 64);
  const auto launch = std::make_shared<Launch>();
  launch->kernel = &kernels[parameters.func];
  require(launch->kernel->signature != nullptr, cudaErrorInvalidDeviceFunction);
  const int allowed = launch->kernel->allowed_shared_bytes[device];
  require(parameters.sharedMemBytes <=
          static_cast<unsigned>(allowed > 0 ? allowed : usual_shared_bytes));
  launch->parameters = parameters;
  copy_arguments(*launch, parameters.kernelParams);
  find_addresses(*launch, device);
  return {
      .type = cudaGraphNodeTypeKernel, .run = [launch] { run_guarded(*launch); }, .launch = launch};
}

}  // namespace standin

using namespace standin;

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** arguments) {
  return api([&] {
    CUstream_st& stream = stream_at(config->stream);
    try {
      require(stream.device == current_device(), cudaErrorInvalidResourceHandle);
      require(config->numAttrs == 0, cudaErrorNotSupported);
      submit(stream,
             kernel_work({const_cast<void*>(function), config->gridDim, config->blockDim,
                          static_cast<unsigned>(config->dynamicSmemBytes), arguments, nullptr},
                         stream.device));
    } catch (const Refusal& refusal) {
      if (stream.capture != nullptr) {
        spoil(*stream.capture, refusal.code);
      }
      throw;
    }
  });
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute,
                                            int value, int device) {
  return api([&] {
    require(attribute == cudaFuncAttributeMaxDynamicSharedMemorySize, cudaErrorNotSupported);
    require(value >= 0 && value <= state().shared_bytes);
    kernels[kernel].allowed_shared_bytes.at(device) = value;
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return cudaKernelSetAttributeForDevice(static_cast<cudaKernel_t>(const_cast<void*>(function)),
                                         attribute, value, current_device());
}
