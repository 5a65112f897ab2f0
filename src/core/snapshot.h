#pragma once

// The user may write at any time to wrapped memory, and through a pointer from `data()`. An op
// whose work is put off, to a recording or to the backward pass, therefore reads a snapshot.

#include <cstddef>
#include <cstdint>

#include "core/tensor_impl.h"

namespace tensorlite::detail {

/// From the first element of `layout` to the end of its last.
[[nodiscard]] std::int64_t span_bytes(const Layout& layout);
/// Copies the elements of `layout`, and nothing between them. Both pointers are to the first.
void copy_elements(const Layout& layout, const std::byte* from, std::byte* to);

/// A tensor's values at one moment, with the same strides.
class Snapshot {
 public:
  Snapshot() = default;
  explicit Snapshot(const TensorImpl& tensor);

  explicit operator bool() const { return static_cast<bool>(storage_); }
  [[nodiscard]] const Ref<Storage>& storage() const { return storage_; }
  /// For the tensor or a view of it: where it lies in `storage()`, and whether it is as it was.
  [[nodiscard]] std::int64_t offset_of(const Layout& view) const { return view.offset - first_; }
  [[nodiscard]] bool matches(const TensorImpl& view) const;

 private:
  Ref<Storage> storage_;
  std::int64_t first_ = 0;
};

}  // namespace tensorlite::detail
