// What applications ask of a GPU besides ops: waiting for it, its memory, and sharing that.

#include <tensorlite/core/creation.h>

#include "backends/cuda/backend.h"
#include "backends/cuda/check.h"
#include "backends/cuda/copies.h"
#include "core/fail.h"
#include "core/tensor_impl.h"

namespace tensorlite {
namespace {

using detail::cuda::Gpu;
using detail::cuda::Lock;

Gpu& gpu_for(std::string_view function, Device device) {
  if (device.kind() != Device::Kind::cuda) {
    detail::fail("{}: {} is no GPU. Name one, such as cuda:0.", function, device);
  }
  static_cast<void>(detail::cuda::backend(device));
  return Gpu::get(device.index());
}

}  // namespace

void synchronize(Device device) {
  if (device.kind() == Device::Kind::cuda) {
    const Lock lock;
    gpu_for("synchronize", device).wait();
    detail::cuda::Monitor::of_this_thread()->poll();
  }
}

GpuMemory gpu_memory(Device gpu) {
  const Lock lock;
  return gpu_for("gpu_memory", gpu).memory();
}

void reset_peak_gpu_memory(Device gpu) {
  const Lock lock;
  gpu_for("reset_peak_gpu_memory", gpu).reset_peak();
}

void release_gpu_memory(Device gpu) {
  const Lock lock;
  gpu_for("release_gpu_memory", gpu).trim();
}

Tensor detail::wrap_gpu_memory(Device gpu, void* values, const Shape& shape, DType dtype,
                               const Shape* strides, std::shared_ptr<void> owner) {
  const std::size_t count = strides != nullptr ? SIZE_MAX : shape.numel();
  Layout layout = layout_of(wrap_memory(values, count, dtype, shape, strides));  // It checks them.
  if (layout.numel() == 0) {
    return zeros(shape, dtype, gpu);
  }
  const Lock lock;
  Gpu& own = gpu_for("from_dlpack", gpu);
  own.wait();  // This wait ends if a peer is lost, and the next would not.
  own.use();
  cuda::check(cudaDeviceSynchronize(), "waiting for the GPU");

  // Kernels count on a storage that starts where an allocation could.
  const auto skipped =
      static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(values) % cuda::device_alignment);
  layout.offset = skipped / element_size(dtype);
  return make_tensor(layout,
                     cuda::borrow_values({own, static_cast<std::byte*>(values) - skipped,
                                          skipped + cuda::extent_bytes(layout), std::move(owner)}),
                     gpu);
}

void* detail::shared_gpu_memory(const Tensor& tensor) {
  Storage& storage = *impl(tensor).storage;
  if (storage.is_pending()) {
    static_cast<void>(storage.data());  // Runs what has been recorded.
  }
  const Lock lock;
  return cuda::lend_values(gpu_for("to_dlpack", tensor.device()), storage) +
         layout_of(tensor).offset_bytes();
}

}  // namespace tensorlite
