// What a build without CUDA has in its place.

#include <tensorlite/core/creation.h>

#include "backends/cuda/backend.h"
#include "backends/gpu_identity.h"
#include "backends/hardware.h"

namespace tensorlite::detail {
namespace {

[[noreturn]] void fail_absent(Device device) {
  fail(
      "{}: this build of tensorlite has no CUDA back end. Use cpu, or install the CUDA toolkit "
      "with "
      "cuDNN and NCCL and rebuild with -DTENSORLITE_WITH_CUDA=ON.",
      device);
}

}  // namespace

const Backend& cuda::backend(Device device) { fail_absent(device); }
std::vector<DeviceInfo> cuda::devices() { return {}; }
bool has_gpu_driver() { return false; }
std::string gpu_identity(Device gpu) { fail_absent(gpu); }
std::int64_t gpu_room(Device gpu) { fail_absent(gpu); }
bool update_on_gpu(Device gpu, const DeviceUpdate& /*update*/) { fail_absent(gpu); }

Tensor wrap_gpu_memory(Device gpu, void* /*values*/, const Shape& /*shape*/, DType /*dtype*/,
                       const Shape* /*strides*/,
                       // NOLINTNEXTLINE(performance-unnecessary-value-param): as it is declared.
                       std::shared_ptr<void> /*owner*/) {
  fail_absent(gpu);
}

void* shared_gpu_memory(const Tensor& tensor) { fail_absent(tensor.device()); }

}  // namespace tensorlite::detail

namespace tensorlite {

void synchronize(Device device) {
  if (device.kind() == Device::Kind::cuda) {
    detail::fail_absent(device);
  }
}

GpuMemory gpu_memory(Device gpu) { detail::fail_absent(gpu); }
void reset_peak_gpu_memory(Device gpu) { detail::fail_absent(gpu); }
void release_gpu_memory(Device gpu) { detail::fail_absent(gpu); }

}  // namespace tensorlite
