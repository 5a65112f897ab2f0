#pragma once

// Shares tensors with NumPy, PyTorch, JAX and others through DLPack. This header uses the
// application's own dlpack.h, and tensorlite.h leaves it out.

#include <dlpack/dlpack.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/error.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace tensorlite {
namespace detail {

constexpr DLDataType dlpack_type(DType dtype) {
  constexpr int dlpack_bool = 6;  // Named kDLBool from DLPack 0.8 on.
  const int code = dtype == boolean     ? dlpack_bool
                   : dtype == bfloat16  ? kDLBfloat
                   : dtype == uint8     ? kDLUInt
                   : is_floating(dtype) ? kDLFloat
                                        : kDLInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(element_size(dtype) * 8), 1};
}

struct DLPackExport {
  Tensor tensor;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  DLManagedTensor managed{};
};

}  // namespace detail

/// Shares a tensor's memory, which lives until the consumer calls the result's `deleter`. For a GPU
/// it waits until the values are there.
[[nodiscard]] inline DLManagedTensor* to_dlpack(const Tensor& tensor) {
  auto shared = std::make_unique<detail::DLPackExport>(detail::DLPackExport{
      tensor.detach(), std::vector(tensor.shape().begin(), tensor.shape().end()),
      std::vector(tensor.strides().begin(), tensor.strides().end())});
  DLTensor& into = shared->managed.dl_tensor;
  if (tensor.device().kind() == Device::Kind::cuda) {
    into.data = detail::shared_gpu_memory(shared->tensor);
    into.device = {kDLCUDA, tensor.device().index()};
  } else {
    into.data = detail::shared_memory(shared->tensor);
    into.device = {kDLCPU, 0};
  }
  into.ndim = static_cast<int>(tensor.dim());
  into.dtype = detail::dlpack_type(tensor.dtype());
  into.shape = shared->shape.data();
  into.strides = shared->strides.data();
  shared->managed.manager_ctx = shared.get();
  shared->managed.deleter = [](DLManagedTensor* self) {
    delete static_cast<detail::DLPackExport*>(self->manager_ctx);
  };
  return &shared.release()->managed;
}

/// Views the memory without copying, and calls the `deleter` once nothing uses it any more, or at
/// once if it throws Error: for a device or a dtype that tensorlite lacks, or an axis that runs
/// backwards. For a GPU it waits until all work on it has ended, whichever library queued that.
[[nodiscard]] inline Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) {
    throw Error("from_dlpack: the pointer is null. Pass a DLManagedTensor.");
  }
  const std::shared_ptr<void> owner(managed, [](DLManagedTensor* self) {
    if (self->deleter != nullptr) {
      self->deleter(self);
    }
  });
  const DLTensor& from = managed->dl_tensor;
  const DLDeviceType kind = from.device.device_type;
  if (kind != kDLCPU && kind != kDLCUDAHost && kind != kDLCUDA) {
    throw Error(
        "from_dlpack: the memory is neither the CPU's nor a CUDA GPU's. Copy the tensor to one of "
        "those first.");
  }
  Shape shape;
  Shape strides;
  for (int axis = 0; axis < from.ndim; ++axis) {
    shape.push_back(from.shape[axis]);
    strides.push_back(from.strides != nullptr ? from.strides[axis] : 0);
  }
  for (int axis = 0; axis < from.ndim; ++axis) {
    // A stride that is never taken may be anything, as after NumPy's x[::-1] of one row.
    if (strides[axis] < 0 && (shape[axis] == 1 || shape.numel() == 0)) {
      strides[axis] = 0;
    }
  }
  for (const detail::DTypeTraits& traits : detail::dtype_table) {
    const DType dtype = traits.dtype;
    const DLDataType type = detail::dlpack_type(dtype);
    if (type.code == from.dtype.code && type.bits == from.dtype.bits && from.dtype.lanes == 1) {
      void* const first = static_cast<char*>(from.data) + from.byte_offset;
      if (reinterpret_cast<std::uintptr_t>(first) % (type.bits / 8) != 0) {
        throw Error("from_dlpack: the elements are not aligned to their size. Copy them first.");
      }
      if (kind == kDLCUDA) {
        return detail::wrap_gpu_memory(Device(Device::Kind::cuda, from.device.device_id), first,
                                       shape, dtype, from.strides != nullptr ? &strides : nullptr,
                                       owner);
      }
      return from.strides != nullptr
                 ? detail::wrap_memory(first, SIZE_MAX, dtype, shape, &strides, owner)
                 : detail::wrap_memory(first, shape.numel(), dtype, shape, nullptr, owner);
    }
  }
  throw Error("from_dlpack: tensorlite has no dtype of " + std::to_string(from.dtype.bits) +
              " bits with the code " + std::to_string(from.dtype.code) +
              ". Convert to float32, float64, int32, int64, uint8 or bool.");
}

}  // namespace tensorlite
