#pragma once

#include <tensorlite/core/tensor.h>

#include <atomic>
#include <cstdint>

#include "core/layout.h"
#include "core/row_tree.h"
#include "core/storage.h"

namespace tensorlite::detail {

/// An op on the tape, as far as the core has to know it.
class TapeEntry : public Counted {
 public:
  TapeEntry() = default;
  TapeEntry(const TapeEntry&) = delete;
  TapeEntry& operator=(const TapeEntry&) = delete;
  virtual ~TapeEntry() = default;

  /// Lets go of everything that it saved; it can then no longer be differentiated.
  virtual void release() = 0;

 private:
  friend void destroy(TapeEntry* entry);
  TapeEntry* next_to_destroy_ = nullptr;
};

/// Deletes `entry` and all that only it refers to, in a loop, however long the chain is.
void destroy(TapeEntry* entry);

/// Which value of which recording a tensor is. Recording 0 is none.
struct ValueTag {
  std::uint64_t recording = 0;
  int value = 0;
};

/// A gradient: whole, or for a sparse embedding as `values` [n, width] to add to `rows` [n].
struct Gradient {
  Tensor values;
  Tensor rows;
  /// Just after a step: the sums that replicas have left, and nobody has added yet. They stand for
  /// `values`, which then gives only their shape.
  std::span<const Part> parts{};
};

/// What has ever been done with a leaf. It tells a parameter that is not trained on purpose from
/// one that was overlooked.
enum class Mark : std::uint8_t {
  decided = 1,          // `set_requires_grad` was called, with either value.
  in_module = 2,        // A module has listed or made it.
  drawn = 4,            // A layer's constructor made it.
  optimized = 8,        // An optimizer was given it.
  differentiated = 16,  // It was an input of `grad`, or its `grad()` was read.
  passed_over = 32,     // The loss of a Trainer that does not train it depends on it.
  detached = 64,        // It is, or views, the result of `detach`.
};

struct TensorImpl : Counted {
  TensorImpl() = default;
  TensorImpl(const TensorImpl&) = delete;
  TensorImpl& operator=(const TensorImpl&) = delete;
  ~TensorImpl() { set_storage({}); }

  void set_storage(Ref<Storage> next);
  /// All the tensors that view this one's memory, itself included.
  [[nodiscard]] std::vector<Tensor> sharers() const;

  /// The first element, on the host.
  [[nodiscard]] std::byte* address() const { return storage->data() + layout.offset_bytes(); }
  [[nodiscard]] Memory memory() const { return {storage.get(), layout.offset_bytes()}; }
  [[nodiscard]] bool has(Mark mark) const {
    return (marks.load(std::memory_order_relaxed) & static_cast<std::uint8_t>(mark)) != 0;
  }
  void add(Mark mark) {
    if (!has(mark)) {
      marks.fetch_or(static_cast<std::uint8_t>(mark), std::memory_order_relaxed);
    }
  }

  Device device;  // As the user sees it. A Trainer computes on its own devices, whatever this is.
  bool requires_grad = false;
  std::atomic<std::uint8_t> marks = 0;
  Layout layout;
  Ref<Storage> storage;
  ValueTag tag;
  ValueTag in_block;        // Which value it is of a block that can be computed again.
  Ref<TapeEntry> producer;  // Null for a leaf.
  Gradient gradient;

 private:
  TensorImpl* previous_sharer_ = nullptr;
  TensorImpl* next_sharer_ = nullptr;
};

[[noreturn]] void fail_undefined();

struct TensorAccess {
  static TensorImpl& impl(const Tensor& tensor) {
    if (tensor.impl_ == nullptr) {
      fail_undefined();
    }
    return *tensor.impl_;
  }
  static void* address(const Tensor& tensor) { return tensor.address(tensor.dtype(), true); }
  static Tensor handle(TensorImpl& impl) {
    Tensor tensor;
    impl.add_reference();
    tensor.impl_ = &impl;
    return tensor;
  }
  /// A tensor whose layout and storage the caller is about to set.
  static Tensor blank() {
    Tensor tensor;
    tensor.impl_ = new TensorImpl;
    return tensor;
  }
};

[[nodiscard]] constexpr bool is_gpu(Device device) { return device.kind() == Device::Kind::cuda; }

inline TensorImpl& impl(const Tensor& tensor) { return TensorAccess::impl(tensor); }
inline const Layout& layout_of(const Tensor& tensor) { return impl(tensor).layout; }

/// Whether `tensor` is the only handle to its memory, and fills it in row-major order.
[[nodiscard]] inline bool is_private(const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  return self.is_unique() && self.storage->tensors == 1 && !self.storage->is_literal &&
         self.layout.is_contiguous() && self.layout.bytes() == self.storage->bytes();
}

/// Marks a fresh copy that a user may take for a view, so that a lost write to it is refused.
[[nodiscard]] inline Tensor as_selection(const char* maker, Tensor copy) {
  impl(copy).storage->selected_by = maker;
  return copy;
}

[[nodiscard]] Tensor make_tensor(const Layout& layout, Ref<Storage> storage, Device device = {});
/// The operand that stands for a C++ number: no axes, and an input of any recorded program.
[[nodiscard]] Tensor literal(Scalar value, DType dtype);

}  // namespace tensorlite::detail
