#include <tensorlite/core/ops.h>

#include <algorithm>

#include "core/dispatch.h"
#include "core/thread_state.h"

namespace tensorlite {

using detail::apply;
using detail::checked_axis;
using detail::fail;
using detail::layout_of;
using detail::Op;

Tensor Tensor::detach() const {
  const detail::Override<bool> off(detail::this_thread.grad_enabled, false);
  Tensor alias = apply(Op::alias, {*this});
  detail::impl(alias).add(detail::Mark::detached);
  return alias;
}

Tensor Tensor::reshape(const Shape& shape) const {
  const std::optional<Shape> target = detail::fit_shape(shape, numel());
  if (!target) {
    fail("reshape: {} has {} elements, which do not fill {}. Keep the count, with at most one -1.",
         *this, numel(), shape);
  }
  detail::check_shape("reshape", *target);
  const bool is_view = detail::reshaped_strides(layout_of(*this), *target).has_value();
  return apply(Op::reshape, {is_view ? *this : detail::as_selection("reshape", clone())}, *target);
}

Tensor Tensor::flatten(std::int64_t first, std::int64_t last) const {
  if (dim() == 0) {
    return reshape({1});
  }
  const int from = checked_axis("flatten", layout_of(*this), first);
  const int to = checked_axis("flatten", layout_of(*this), last);
  if (from > to) {
    fail("flatten: axis {} of {} comes after axis {}. Give the earlier one first.", first, *this,
         last);
  }
  Shape sizes = shape();
  for (int axis = to; axis > from; --axis) {
    sizes[from] *= sizes[axis];
    sizes.erase_at(axis);
  }
  return reshape(sizes);
}

Tensor Tensor::squeeze(const Axes& axes) const {
  Shape named;
  for (const std::int64_t axis : axes) {
    named.push_back(checked_axis("squeeze", layout_of(*this), axis));
  }
  Shape sizes;
  for (int axis = 0; axis < dim(); ++axis) {
    if (shape()[axis] != 1 ||
        (!axes.empty() && std::count(named.begin(), named.end(), axis) == 0)) {
      sizes.push_back(shape()[axis]);
    }
  }
  return reshape(sizes);
}

Tensor Tensor::unsqueeze(std::int64_t axis) const {
  const detail::Layout& layout = layout_of(*this);
  Shape sizes = layout.shape;
  sizes.insert_at(checked_axis("unsqueeze", layout, axis, layout.rank() + 1), 1);
  return reshape(sizes);
}

Tensor Tensor::permute(const Axes& order) const {
  Shape axes;
  bool valid = std::ssize(order) == dim();
  for (const std::int64_t given : order) {
    const int axis = checked_axis("permute", layout_of(*this), given);
    valid = valid && std::count(axes.begin(), axes.end(), axis) == 0;
    axes.push_back(axis);
  }
  if (!valid) {
    fail("permute: {} is no order for {}. Name each axis once.", Shape(order.begin(), order.end()),
         *this);
  }
  return apply(Op::permute, {*this}, axes);
}

Tensor Tensor::transpose(std::int64_t a, std::int64_t b) const {
  Shape axes;
  for (int axis = 0; axis < dim(); ++axis) {
    axes.push_back(axis);
  }
  std::swap(axes[checked_axis("transpose", layout_of(*this), a)],
            axes[checked_axis("transpose", layout_of(*this), b)]);
  return apply(Op::permute, {*this}, axes);
}

Tensor Tensor::t() const {
  if (dim() > 2) {
    fail("t: {} has more than two axes. Use transpose or permute.", *this);
  }
  return dim() == 2 ? transpose(0, 1) : *this;
}

Tensor Tensor::expand(const Shape& shape) const {
  Shape target = shape;
  const std::int64_t lead = std::ssize(shape) - dim();
  for (std::int64_t axis = 0; lead >= 0 && axis < dim(); ++axis) {
    if (target[lead + axis] == -1) {
      target[lead + axis] = this->shape()[axis];
    }
  }
  Shape widened = target;
  if (!detail::broadcast_into(widened, this->shape()) || widened != target) {
    fail("expand: cannot broadcast {} to {}. Only axes of size 1 can grow.", *this, shape);
  }
  detail::check_shape("expand", target);
  return apply(Op::expand, {*this}, target);
}

Tensor Tensor::slice(std::int64_t axis, std::int64_t start, std::int64_t stop,
                     std::int64_t step) const {
  const int index = checked_axis("slice", layout_of(*this), axis);
  if (step <= 0) {
    fail("slice: the step {} for {} is not positive. To reverse an axis, use flip.", step, *this);
  }
  const std::int64_t length = shape()[index];
  const auto bounded = [length](std::int64_t position) {
    return std::clamp<std::int64_t>(position < 0 ? position + length : position, 0, length);
  };
  const std::int64_t span = bounded(stop) - bounded(start);
  const std::int64_t count = span > 0 ? (span - 1) / step + 1 : 0;
  return apply(Op::slice, {*this}, {index, bounded(start), count > 1 ? step : 1, count});
}

Tensor Tensor::select(std::int64_t axis, std::int64_t index) const {
  const std::int64_t length = shape()[checked_axis("select", layout_of(*this), axis)];
  if (index < -length || index >= length) {
    fail("select: index {} is out of range for axis {} of {}, which has {} positions.", index, axis,
         *this, length);
  }
  const std::int64_t position = index < 0 ? index + length : index;
  return slice(axis, position, position + 1).squeeze(axis);
}

std::vector<Tensor> split(const Tensor& x, std::int64_t size, std::int64_t axis) {
  const std::int64_t length = x.shape()[checked_axis("split", layout_of(x), axis)];
  if (size <= 0) {
    fail("split: cannot cut {} into parts of {}. Give a size of 1 or more.", x, size);
  }
  std::vector<Tensor> parts;
  for (std::int64_t start = 0; start < length || parts.empty(); start += size) {
    parts.push_back(x.slice(axis, start, start + size));
  }
  return parts;
}

}  // namespace tensorlite
