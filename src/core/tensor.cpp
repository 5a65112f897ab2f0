// A tensor's life, and access to its properties and values.

#include <cmath>
#include <cstring>
#include <thread>

#include "core/copy_watch.h"
#include "core/dispatch.h"
#include "core/elements.h"
#include "core/journal.h"
#include "core/raw_bytes.h"
#include "core/recorder.h"
#include "core/tensor_impl.h"
#include "core/thread_state.h"

namespace tensorlite {
namespace detail {
namespace {

/// Holds the lock on a storage's list of tensors, which threads that only read also change.
class Listing {
 public:
  explicit Listing(Storage& storage) : storage_(storage) {
    while (storage.is_listing.test_and_set(std::memory_order_acquire)) {
      std::this_thread::yield();
    }
  }
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;
  ~Listing() { storage_.is_listing.clear(std::memory_order_release); }

  void count(int change) const {
    storage_.tensors.store(storage_.tensors.load(std::memory_order_relaxed) + change,
                           std::memory_order_relaxed);
  }

 private:
  Storage& storage_;
};

const std::byte* address_to_read(const TensorImpl& tensor) {
  if (this_thread.recorder != nullptr) {
    this_thread.recorder->before_reading(*tensor.storage);
  }
  return tensor.address();
}

std::size_t contiguous_bytes(const Tensor& tensor) {
  if (!tensor.is_contiguous()) {
    fail("{} is not contiguous, so it has no single run of bytes. Call contiguous().", tensor);
  }
  return static_cast<std::size_t>(layout_of(tensor).bytes());
}

}  // namespace

void TensorImpl::set_storage(Ref<Storage> next) {
  if (storage) {
    const Listing listing(*storage);
    listing.count(-1);
    (previous_sharer_ != nullptr ? previous_sharer_->next_sharer_ : storage->first_tensor) =
        next_sharer_;
    if (next_sharer_ != nullptr) {
      next_sharer_->previous_sharer_ = previous_sharer_;
    }
  }
  storage = std::move(next);
  if (storage) {
    const Listing listing(*storage);
    listing.count(1);
    previous_sharer_ = nullptr;
    next_sharer_ = std::exchange(storage->first_tensor, this);
    if (next_sharer_ != nullptr) {
      next_sharer_->previous_sharer_ = this;
    }
  }
}

std::vector<Tensor> TensorImpl::sharers() const {
  std::vector<Tensor> all;
  const Listing listing(*storage);
  for (TensorImpl* each = storage->first_tensor; each != nullptr; each = each->next_sharer_) {
    all.push_back(TensorAccess::handle(*each));
  }
  return all;
}

void retain(TensorImpl* impl) noexcept {
  impl->add_reference();
  CopyWatch::saw(*impl);
}

void release(TensorImpl* impl) noexcept {
  if (impl->drop_reference()) {
    delete impl;
  }
}

void destroy(TapeEntry* entry) {
  constinit thread_local TapeEntry* queue = nullptr;
  constinit thread_local bool draining = false;
  entry->next_to_destroy_ = std::exchange(queue, entry);
  if (draining) {
    return;
  }
  draining = true;
  while (queue != nullptr) {
    delete std::exchange(queue, queue->next_to_destroy_);
  }
  draining = false;
}

void fail_undefined() {
  fail(
      "the tensor is undefined: it was never assigned, was moved from, or is a gradient that has "
      "not been computed. Check defined() first.");
}

std::string describe(const Tensor& tensor) {
  return tensor.defined() ? describe(layout_of(tensor)) : "an undefined tensor";
}

Tensor make_tensor(const Layout& layout, Ref<Storage> storage, Device device) {
  Tensor tensor = TensorAccess::blank();
  TensorImpl& self = impl(tensor);
  self.layout = layout;
  self.device = device;
  self.set_storage(std::move(storage));
  return tensor;
}

Tensor literal(Scalar value, DType dtype) {
  if ((is_short_integer(dtype) || (dtype == int64 && value.dtype() == float64)) &&
      !holds(dtype, std::trunc(value.as<double>()))) {
    fail("the number {} does not fit {}. Convert the tensor to a wider dtype with to().",
         value.as<double>(), dtype);
  }
  Tensor tensor = TensorAccess::blank();
  TensorImpl& self = impl(tensor);
  self.layout.dtype = dtype;
  self.set_storage(Storage::allocated(element_size(dtype)));
  self.storage->is_literal = true;
  with_element_type(dtype, [&]<class T>(T) {
    const T element = value.dtype() == float64 ? convert<T>(value.as<double>())
                                               : convert<T>(value.as<std::int64_t>());
    std::memcpy(self.address(), &element, sizeof(T));
  });
  return tensor;
}

std::byte* address_to_write(const TensorImpl& tensor) {
  if (this_thread.recorder != nullptr) {
    this_thread.recorder->before_writing(*tensor.storage);
  }
  if (this_thread.journal != nullptr) {
    this_thread.journal->save_on_host(tensor);
  }
  tensor.storage->mark_changed();
  return tensor.storage->data_to_write() + tensor.layout.offset_bytes();
}

std::span<const std::byte> bytes_to_read(const Tensor& tensor) {
  return {address_to_read(impl(tensor)), contiguous_bytes(tensor)};
}

void* shared_memory(const Tensor& tensor) { return TensorAccess::address(tensor); }
void* memory_to_fill(const Tensor& tensor) { return address_to_write(impl(tensor)); }

std::span<std::byte> bytes_to_write(const Tensor& tensor) {
  return {address_to_write(impl(tensor)), contiguous_bytes(tensor)};
}

}  // namespace detail

using detail::fail;
using detail::impl;
using detail::layout_of;

const Shape& Tensor::shape() const { return layout_of(*this).shape; }
const Shape& Tensor::strides() const { return layout_of(*this).strides; }
DType Tensor::dtype() const { return layout_of(*this).dtype; }
Device Tensor::device() const { return impl(*this).device; }
bool Tensor::is_contiguous() const { return layout_of(*this).is_contiguous(); }
bool Tensor::requires_grad() const { return impl(*this).requires_grad; }
bool Tensor::is_leaf() const { return !impl(*this).producer; }

std::int64_t Tensor::size(std::int64_t axis) const {
  return shape()[detail::checked_axis("size", layout_of(*this), axis)];
}

Scalar Tensor::item_scalar() const {
  if (numel() != 1) {
    fail("item: {} has {} elements, not one. Reduce it, index it, or use to_vector.", *this,
         numel());
  }
  const std::byte* element = detail::address_to_read(impl(*this));
  return detail::with_element_type(dtype(), [element]<class T>(T value) -> Scalar {
    std::memcpy(&value, element, sizeof(T));
    if constexpr (std::is_same_v<T, detail::BFloat16>) {
      return detail::convert<float>(value);
    } else {
      return value;
    }
  });
}

void* Tensor::address(DType dtype, bool writable) const {
  if (this->dtype() != dtype) {
    fail("data: asked for {} elements of {}. Ask for its own type, or convert it with to().", dtype,
         *this);
  }
  if (detail::is_gpu(device())) {
    fail("data: {} is on {}, whose memory the host cannot use. Call to(\"cpu\") first.", *this,
         device());
  }
  if (writable) {
    std::byte* const first = detail::address_to_write(impl(*this));
    impl(*this).storage->is_exposed = true;
    return first;
  }
  impl(*this).storage->was_lent.store(true, std::memory_order_relaxed);
  if (detail::this_thread.recorder != nullptr) {
    detail::this_thread.recorder->note_pointer(*impl(*this).storage);
  }
  return const_cast<std::byte*>(detail::address_to_read(impl(*this)));
}

Tensor Tensor::to(Device device) const {
  const Device own = this->device();
  if (device == own || (!detail::is_gpu(device) && !detail::is_gpu(own))) {
    return *this;
  }
  Tensor moved = apply_on(device, detail::Op::copy, {this, 1}, {static_cast<int>(dtype())});
  if (detail::Storage& storage = *impl(moved).storage;
      !detail::is_gpu(device) && storage.is_away()) {
    static_cast<void>(storage.data());
    storage.copies.reset();
  }
  return moved;
}

}  // namespace tensorlite
