#include "core/snapshot.h"

#include <algorithm>
#include <cstring>

namespace tensorlite::detail {
namespace {

/// Calls `visit(offset, bytes)` for runs of memory that together are the elements of `layout`.
template <class Visit>
void for_each_run(const Layout& layout, Visit visit) {
  if (layout.numel() == 0) {
    return;
  }
  struct Axis {
    std::int64_t stride = 0;  // In bytes.
    std::int64_t size = 0;
    std::int64_t position = 0;
  };
  std::int64_t run = element_size(layout.dtype);
  SmallVector<Axis, 8> axes;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] > 0) {
      axes.push_back({layout.strides[axis] * run, layout.shape[axis]});
    }
  }
  std::ranges::sort(axes, {}, &Axis::stride);
  Axis* inner = axes.begin();
  for (; inner != axes.end() && inner->stride == run; ++inner) {
    run *= inner->size;
  }
  for (std::int64_t offset = 0;;) {
    visit(offset, static_cast<std::size_t>(run));
    Axis* axis = inner;
    for (; axis != axes.end() && ++axis->position == axis->size; ++axis) {
      offset -= axis->stride * (axis->size - 1);
      axis->position = 0;
    }
    if (axis == axes.end()) {
      return;
    }
    offset += axis->stride;
  }
}

}  // namespace

std::int64_t span_bytes(const Layout& layout) {
  std::int64_t last = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    last += (layout.shape[axis] - 1) * layout.strides[axis];
  }
  return layout.numel() == 0 ? 0 : (last + 1) * element_size(layout.dtype);
}

void copy_elements(const Layout& layout, const std::byte* from, std::byte* to) {
  for_each_run(layout, [=](std::int64_t offset, std::size_t bytes) {
    std::memcpy(to + offset, from + offset, bytes);
  });
}

Snapshot::Snapshot(const TensorImpl& tensor)
    : storage_(Storage::allocated(span_bytes(tensor.layout))), first_(tensor.layout.offset) {
  storage_->is_exposed = storage_->is_snapshot = true;
  copy_elements(tensor.layout, tensor.address(), storage_->data());
}

bool Snapshot::matches(const TensorImpl& view) const {
  const std::byte* const now = view.address();
  const std::byte* const then =
      storage_->data() + offset_of(view.layout) * element_size(view.layout.dtype);
  bool same = true;
  for_each_run(view.layout, [&](std::int64_t offset, std::size_t bytes) {
    same = same && std::memcmp(now + offset, then + offset, bytes) == 0;
  });
  return same;
}

}  // namespace tensorlite::detail
