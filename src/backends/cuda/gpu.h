#pragma once

#include <cuda_runtime_api.h>
#include <tensorlite/core/device.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace tensorlite::detail::cuda {

/// The number of GPUs. If it is 0, `why_not` gets the cause and the fix.
[[nodiscard]] int count_gpus(std::string* why_not = nullptr);

/// Held around everything that this back end does. When it ends, the thread's current device is the
/// one that the application had chosen.
class Lock {
 public:
  Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock();

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

/// One GPU, started at its first use and kept until the process ends.
///
/// All work on it goes through `stream` in order, so memory can be used again as soon as it is
/// freed, and nothing has to know which thread computed a tensor.
class Gpu {
 public:
  /// These two need the Lock, as do all other members.
  [[nodiscard]] static Gpu& get(int index);
  /// Makes it the thread's current device.
  void use() const;

  [[nodiscard]] Device device() const { return Device(Device::Kind::cuda, index); }
  [[nodiscard]] bool has_tensor_cores_for_bfloat16() const { return compute_capability >= 80; }

  /// Aligned to 256 bytes. Throws Error, naming the sizes, when the memory or the limit runs out.
  /// Other GPUs cannot reach the pool, so what NCCL sums is `for_peers`, which is slower to get.
  [[nodiscard]] std::byte* allocate(std::int64_t bytes, bool for_peers);
  void deallocate(std::byte* block, std::int64_t bytes, bool for_peers) noexcept;
  /// Waits, and gives back to the system what the pool holds in reserve.
  void trim();
  /// How much more could be allocated.
  [[nodiscard]] std::int64_t room() const;
  [[nodiscard]] GpuMemory memory() const;
  void reset_peak() { peak_bytes_ = bytes_in_use_; }
  /// The smallest of the limits that have been added and not removed holds.
  void add_limit(std::int64_t bytes) { limits_.push_back(bytes); }
  void remove_limit(std::int64_t bytes);

  /// Queues a copy from the host, whose values are read before it returns.
  void upload(std::byte* to, const void* from, std::int64_t bytes) const;

  /// Waits for `stream`, or for an event of this GPU.
  void wait() const;
  void wait_for(cudaEvent_t event) const;

  /// Work that is queued on `later` from now on waits for what is on `earlier`, a stream of this
  /// GPU.
  void order(cudaStream_t earlier, cudaStream_t later) const;

  int index;
  int multiprocessors = 0;
  int compute_capability = 0;  // As in 90.
  int shared_bytes = 0;        // The most that a block can ask for.
  cudaStream_t stream = nullptr;
  cudaStream_t copy_stream = nullptr;   // Brings batches while `stream` computes.
  cudaStream_t side_stream = nullptr;   // Sums gradients while `stream` computes.
  cudaStream_t alarm_stream = nullptr;  // Never waits for another, so it runs while they are stuck.
  /// For work that the next kernels on `stream` do not need, such as a weight's gradient.
  std::array<cudaStream_t, 4> branches{};
  /// Set while the stream may wait for other GPUs. Waits call it often, and it may throw.
  std::vector<std::pair<const void*, std::function<void()>>> watchers;

 private:
  explicit Gpu(int number);

  /// Blocks up to this many times 256 bytes are kept for reuse, so that a step's loss costs no
  /// call.
  static constexpr std::size_t small_sizes = 16;

  cudaMemPool_t pool_ = nullptr;
  cudaEvent_t event_ = nullptr;
  std::array<std::vector<std::byte*>, small_sizes> spare_;
  std::vector<std::int64_t> limits_;
  std::int64_t bytes_in_use_ = 0;
  std::int64_t peak_bytes_ = 0;
  std::int64_t bytes_for_peers_ = 0;
};

/// Owns a block of a GPU's memory. It takes the Lock to free it.
class DeviceBlock {
 public:
  DeviceBlock() = default;
  DeviceBlock(Gpu& gpu, std::int64_t bytes, bool for_peers = false)
      : gpu_(&gpu), data_(gpu.allocate(bytes, for_peers)), bytes_(bytes), for_peers_(for_peers) {}
  /// Memory of another library's, which `lender` keeps alive.
  DeviceBlock(Gpu& gpu, std::byte* data, std::int64_t bytes, std::shared_ptr<void> lender)
      : gpu_(&gpu), data_(data), bytes_(bytes), lender_(std::move(lender)) {}
  DeviceBlock(DeviceBlock&& other) noexcept { *this = std::move(other); }
  DeviceBlock& operator=(DeviceBlock&& other) noexcept {
    std::swap(gpu_, other.gpu_);
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    std::swap(for_peers_, other.for_peers_);
    std::swap(lender_, other.lender_);
    return *this;
  }
  ~DeviceBlock();

  /// A block with a copy of `bytes` bytes of the host's, which are read before it returns.
  [[nodiscard]] static DeviceBlock copy_of(Gpu& gpu, const void* values, std::int64_t bytes);

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }
  [[nodiscard]] Gpu* gpu() const { return gpu_; }

 private:
  Gpu* gpu_ = nullptr;
  std::byte* data_ = nullptr;
  std::int64_t bytes_ = 0;
  bool for_peers_ = false;
  std::shared_ptr<void> lender_;
};

inline constexpr std::int64_t device_alignment = 256;

}  // namespace tensorlite::detail::cuda
