#include "backends/cuda/gpu.h"

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <thread>

#include "backends/cuda/check.h"
#include "backends/cuda/nvtx.h"
#include "backends/cuda/step/run_timer.h"
#include "core/clock.h"
#include "core/fail.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

// Never destroyed: tensors may be freed after the runtime has shut down, or by other threads.
std::recursive_mutex& mutex() {
  static auto* const instance = new std::recursive_mutex;
  return *instance;
}

// These are guarded by the mutex.
int lock_depth = 0;
int current_device = -1;       // As last set here; -1 if unknown.
int applications_device = -1;  // As found; -1 if it has not been changed.
bool is_worth_restoring = false;
bool has_started_device_0 = false;

/// Whether the calling thread is using a GPU. Only the driver's own interface tells.
bool has_context() {
  static const auto current = [] {
    void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    return reinterpret_cast<int (*)(void**)>(driver != nullptr ? dlsym(driver, "cuCtxGetCurrent")
                                                               : nullptr);
  }();
  void* context = nullptr;
  return current != nullptr && current(&context) == 0 && context != nullptr;
}

std::string amount(std::int64_t bytes) {
  const double kibibytes = static_cast<double>(bytes) / 1024;
  return kibibytes < 1024 ? text("{:.1f} KiB", kibibytes) : text("{:.1f} MiB", kibibytes / 1024);
}

std::int64_t rounded(std::int64_t bytes) {
  return round_up(std::max<std::int64_t>(bytes, 1), device_alignment);
}

thread_local double seconds_waited = 0;

/// Counts the time for which it lives as the thread's waiting for a GPU.
struct Waiting {
  ~Waiting() { seconds_waited += seconds_since(start); }
  Clock::time_point start = Clock::now();
  NvtxRange range{"wait"};
};

/// Waits in a way that a lost peer can end.
void watch(const Gpu& gpu, const std::function<cudaError_t()>& query) {
  constexpr int spins = 2000;
  cudaError_t status = query();
  for (int round = 0; status == cudaErrorNotReady; ++round, status = query()) {
    if (round >= spins) {
      for (const auto& watcher : gpu.watchers) {
        watcher.second();
      }
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
  check(status, "waiting for the GPU");
}

}  // namespace

void fail_call(cudaError_t status, const char* call) {
  static_cast<void>(cudaGetLastError());  // It would otherwise be blamed on a later call.
  const char* const fix =
      status == cudaErrorMemoryAllocation        ? "Free some of the GPU's memory, or use another."
      : status == cudaErrorUnsupportedPtxVersion ? "Install a driver as new as the CUDA toolkit."
      : status == cudaErrorNoKernelImageForDevice
          ? "Rebuild with this GPU in CMAKE_CUDA_ARCHITECTURES."
          : "Check the GPU with nvidia-smi, and the build with scripts/check-gpu.";
  fail("CUDA: {} failed: {} ({}). {}", call, cudaGetErrorString(status), cudaGetErrorName(status),
       fix);
}

int count_gpus(std::string* why_not) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) {
    return count;
  }
  static_cast<void>(cudaGetLastError());
  if (why_not != nullptr) {
    *why_not =
        status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary
            ? text("the NVIDIA driver is missing, or too old for CUDA {}. Install it, or use cpu.",
                   CUDART_VERSION / 1000)
            : text("no GPU was found ({}). Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use cpu.",
                   cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status));
  }
  return 0;
}

Lock::Lock() : lock_(mutex()) { ++lock_depth; }

Lock::~Lock() {
  if (--lock_depth > 0) {
    return;
  }
  if (applications_device >= 0 && applications_device != current_device && is_worth_restoring) {
    static_cast<void>(cudaSetDevice(applications_device));
  }
  applications_device = current_device = -1;
}

Gpu& Gpu::get(int index) {
  static auto* const started = new std::vector<Gpu*>(count_gpus());
  Gpu*& gpu = started->at(index);
  if (gpu == nullptr) {
    gpu = new Gpu(index);
  }
  return *gpu;
}

Gpu::Gpu(int number) : index(number) {
  use();
  const auto attribute = [this](cudaDeviceAttr which) {
    int value = 0;
    TENSORLITE_CUDA(cudaDeviceGetAttribute, &value, which, index);
    return value;
  };
  multiprocessors = attribute(cudaDevAttrMultiProcessorCount);
  shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  compute_capability = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                       attribute(cudaDevAttrComputeCapabilityMinor);
  for (cudaStream_t* each : {&stream, &copy_stream, &side_stream, &alarm_stream}) {
    TENSORLITE_CUDA(cudaStreamCreateWithFlags, each, cudaStreamNonBlocking);
  }
  for (cudaStream_t& branch : branches) {
    TENSORLITE_CUDA(cudaStreamCreateWithFlags, &branch, cudaStreamNonBlocking);
  }
  TENSORLITE_CUDA(cudaEventCreateWithFlags, &event_, cudaEventDisableTiming);

  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, index};
  TENSORLITE_CUDA(cudaMemPoolCreate, &pool_, &properties);
  // By default the pool gives everything back at each wait, which makes an allocation 60 times
  // slower.
  std::uint64_t keep = std::numeric_limits<std::uint64_t>::max();
  TENSORLITE_CUDA(cudaMemPoolSetAttribute, pool_, cudaMemPoolAttrReleaseThreshold, &keep);
}

void Gpu::use() const {
  if (current_device == index) {
    return;
  }
  if (applications_device < 0) {
    TENSORLITE_CUDA(cudaGetDevice, &applications_device);
    // Device 0 is also what a thread that chose none has, and choosing it would start it.
    is_worth_restoring =
        applications_device > 0 || has_started_device_0 || (index != 0 && has_context());
  }
  TENSORLITE_CUDA(cudaSetDevice, index);
  current_device = index;
  has_started_device_0 = has_started_device_0 || index == 0;
}

void Gpu::order(cudaStream_t earlier, cudaStream_t later) const {
  use();
  TENSORLITE_CUDA(cudaEventRecord, event_, earlier);
  TENSORLITE_CUDA(cudaStreamWaitEvent, later, event_, 0);
}

void Gpu::upload(std::byte* to, const void* from, std::int64_t bytes) const {
  constexpr std::int64_t most_without_blocking = 64 << 10;
  if (bytes == 0) {
    return;
  }
  if (bytes > most_without_blocking && !watchers.empty()) {
    wait();  // The copy may wait for the stream, and nothing could end that.
  }
  use();
  // Only ordinary memory is read during the call. The application may have pinned its own.
  cudaPointerAttributes attributes{};
  TENSORLITE_CUDA(cudaPointerGetAttributes, &attributes, from);
  std::vector<std::byte> staged;
  if (attributes.type != cudaMemoryTypeUnregistered) {
    staged.assign(static_cast<const std::byte*>(from), static_cast<const std::byte*>(from) + bytes);
    from = staged.data();
  }
  TENSORLITE_CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyHostToDevice, stream);
}

double seconds_waited_for_gpus() { return seconds_waited; }

void Gpu::wait() const {
  const Waiting waiting;
  use();
  if (watchers.empty()) {
    TENSORLITE_CUDA(cudaStreamSynchronize, stream);
  } else {
    watch(*this, [this] { return cudaStreamQuery(stream); });
  }
}

void Gpu::wait_for(cudaEvent_t event) const {
  const Waiting waiting;
  use();
  if (watchers.empty() && cudaEventQuery(event) != cudaSuccess) {
    TENSORLITE_CUDA(cudaEventSynchronize, event);
  } else if (!watchers.empty()) {
    watch(*this, [event] { return cudaEventQuery(event); });
  }
}

std::byte* Gpu::allocate(std::int64_t bytes, bool for_peers) {
  bytes = rounded(bytes);
  const auto limit = std::min_element(limits_.begin(), limits_.end());
  if (limit != limits_.end() && bytes_in_use_ + bytes > *limit) {
    trim();
    fail(
        "{} is out of memory: {} were asked for, with {} in use and a limit of "
        "{}. Use a smaller batch or model, or raise the limit.",
        device(), amount(bytes), amount(bytes_in_use_), amount(*limit));
  }
  void* block = nullptr;
  const auto size = static_cast<std::size_t>(bytes / device_alignment - 1);
  if (!for_peers && size < small_sizes && !spare_[size].empty()) {
    block = spare_[size].back();
    spare_[size].pop_back();
  }
  for (int attempt = 0; block == nullptr; ++attempt) {
    use();
    const cudaError_t status = for_peers ? cudaMalloc(&block, bytes)
                                         : cudaMallocFromPoolAsync(&block, bytes, pool_, stream);
    if (status != cudaErrorMemoryAllocation) {
      check(status, "allocating memory");
      break;
    }
    block = nullptr;
    static_cast<void>(cudaGetLastError());
    trim();  // A failed allocation leaves the pool holding all that it could get.
    if (attempt > 0) {
      std::size_t free = 0;
      std::size_t total = 0;
      TENSORLITE_CUDA(cudaMemGetInfo, &free, &total);
      fail(
          "{} is out of memory: {} were asked for, with {} in use here and {} "
          "of its {} free. Use a smaller batch or model, or another GPU.",
          device(), amount(bytes), amount(bytes_in_use_), amount(free), amount(total));
    }
  }
  bytes_in_use_ += bytes;
  bytes_for_peers_ += for_peers ? bytes : 0;
  peak_bytes_ = std::max(peak_bytes_, bytes_in_use_);
  return static_cast<std::byte*>(block);
}

void Gpu::deallocate(std::byte* block, std::int64_t bytes, bool for_peers) noexcept {
  constexpr std::size_t most_spare = 1024;
  bytes = rounded(bytes);
  bytes_in_use_ -= bytes;
  bytes_for_peers_ -= for_peers ? bytes : 0;
  const auto size = static_cast<std::size_t>(bytes / device_alignment - 1);
  try {
    if (for_peers) {
      wait();  // The call below waits too, in a way that a lost peer would not end.
      TENSORLITE_CUDA(cudaFree, block);
    } else if (size < small_sizes && spare_[size].size() < most_spare) {
      spare_[size].push_back(block);
    } else {
      use();
      TENSORLITE_CUDA(cudaFreeAsync, block, stream);
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): the runtime has shut down, or the GPU is lost.
  }
}

void Gpu::trim() {
  use();
  for (std::vector<std::byte*>& blocks : spare_) {
    for (; !blocks.empty(); blocks.pop_back()) {
      TENSORLITE_CUDA(cudaFreeAsync, blocks.back(), stream);
    }
  }
  wait();
  TENSORLITE_CUDA(cudaMemPoolTrimTo, pool_, 0);
}

GpuMemory Gpu::memory() const {
  use();
  std::size_t free = 0;
  std::size_t total = 0;
  TENSORLITE_CUDA(cudaMemGetInfo, &free, &total);
  std::uint64_t pooled = 0;
  TENSORLITE_CUDA(cudaMemPoolGetAttribute, pool_, cudaMemPoolAttrReservedMemCurrent, &pooled);
  return {bytes_in_use_, peak_bytes_, static_cast<std::int64_t>(pooled) + bytes_for_peers_,
          static_cast<std::int64_t>(free), static_cast<std::int64_t>(total)};
}

std::int64_t Gpu::room() const {
  const GpuMemory now = memory();
  std::int64_t room = now.free + now.reserved - now.in_use;
  for (const std::int64_t limit : limits_) {
    room = std::min(room, limit - bytes_in_use_);
  }
  return room;
}

void Gpu::remove_limit(std::int64_t bytes) {
  limits_.erase(std::find(limits_.begin(), limits_.end(), bytes));
}

DeviceBlock::~DeviceBlock() {
  if (lender_) {
    try {
      const Lock lock;
      gpu_->wait();  // The lender may hand the memory on at once.
    } catch (...) {  // NOLINT(bugprone-empty-catch): nothing more will run there.
    }
  } else if (data_ != nullptr) {
    const Lock lock;
    gpu_->deallocate(data_, bytes_, for_peers_);
  }
}

DeviceBlock DeviceBlock::copy_of(Gpu& gpu, const void* values, std::int64_t bytes) {
  DeviceBlock block(gpu, bytes);
  gpu.upload(block.data(), values, bytes);
  return block;
}

}  // namespace tensorlite::detail::cuda
