#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace tensorlite {

/// Where a tensor lives or a replica runs: "cpu", "cpu:N" or "cuda:N".
///
/// All CPU tensors share one memory, so `cpu:N` only names a replica.
class Device {
 public:
  enum class Kind : std::uint8_t { cpu, cuda };

  constexpr Device() = default;
  constexpr explicit Device(Kind kind, int index = 0) : kind_(kind), index_(index) {}
  /// Throws Error unless `name` has one of the forms above.
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}
  Device(const std::string& name) : Device(std::string_view(name)) {}

  [[nodiscard]] constexpr Kind kind() const { return kind_; }
  [[nodiscard]] constexpr int index() const { return index_; }
  friend constexpr bool operator==(Device, Device) = default;

 private:
  Kind kind_ = Kind::cpu;
  int index_ = 0;
};

[[nodiscard]] std::string to_string(Device device);
std::ostream& operator<<(std::ostream& out, Device device);

struct DeviceInfo {
  Device device{};
  std::string name{};             ///< The maker's name for the hardware.
  std::string instruction_set{};  ///< The kernels in use, such as "avx2".
  std::int64_t cores = 0;         ///< Those that the affinity mask and the cgroup quota allow.
  std::int64_t memory_bytes = 0;
  std::vector<std::string> libraries{};  ///< The compute libraries in this build.
};

/// The devices that this build can use on this machine, the CPU first.
[[nodiscard]] std::vector<DeviceInfo> devices();

/// Waits until a GPU has done all that was queued on it, as before reading a clock. Throws Error if
/// one of the calling thread's ops has failed there. For the CPU it does nothing.
void synchronize(Device device);

/// This process's memory on one GPU, in bytes.
struct GpuMemory {
  std::int64_t in_use = 0;       ///< By tensors and trainers.
  std::int64_t peak_in_use = 0;  ///< Since the start, or `reset_peak_gpu_memory`.
  std::int64_t reserved = 0;     ///< That in use, and what is kept to be used again.
  std::int64_t free = 0;         ///< What no process has taken.
  std::int64_t total = 0;
};

/// These three throw Error unless `gpu` is one.
[[nodiscard]] GpuMemory gpu_memory(Device gpu);
void reset_peak_gpu_memory(Device gpu);
/// Waits for the GPU, and gives back what is reserved and not in use.
void release_gpu_memory(Device gpu);

/// While it lives, the calling thread's ops use at most `threads` threads. 0 means every core.
class ThreadLimit {
 public:
  explicit ThreadLimit(std::int64_t threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int previous_;
};

}  // namespace tensorlite
