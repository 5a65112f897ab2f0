#include "core/functions/view_path.h"

#include <numeric>

namespace tensorlite::detail {
namespace {

/// The axes from the longest stride to the shortest.
Attributes memory_order(const Layout& layout) {
  Attributes order;
  order.resize(layout.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::int64_t a, std::int64_t b) {
    return layout.strides[a] > layout.strides[b];
  });
  return order;
}

Attributes inverse_of(const Attributes& order) {
  Attributes inverse = order;
  for (std::int64_t axis = 0; axis < std::ssize(order); ++axis) {
    inverse[order[axis]] = axis;
  }
  return inverse;
}

Shape permuted(const Shape& sizes, const Attributes& order) {
  Shape result;
  for (const std::int64_t axis : order) {
    result.push_back(sizes[axis]);
  }
  return result;
}

/// From the first element to the last.
std::int64_t extent_of(const Layout& layout) {
  std::int64_t extent = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    extent += (layout.shape[axis] - 1) * layout.strides[axis];
  }
  return extent;
}

}  // namespace

void ViewPath::add(Op op, const Attributes& attributes, const Shape& result) {
  steps_.push_back({op, attributes, shape_});
  shape_ = result;
}

void ViewPath::slice(std::int64_t axis, std::int64_t start, std::int64_t step, std::int64_t count) {
  if (Shape result = shape_; std::exchange(result[axis], count) != count) {
    add(Op::slice, {axis, start, step, count}, result);
  }
}

bool ViewPath::cut(std::int64_t count, std::int64_t stride, std::int64_t rest,
                   std::int64_t& offset) {
  const std::int64_t last = std::ssize(shape_) - 1;
  std::int64_t unit = std::gcd(stride, shape_.back());
  if (offset % unit + rest >= unit) {  // The part's rows do not line up with those of the whole.
    const std::int64_t start = std::min(offset, shape_.back() - count * stride);
    if (start < 0 || offset - start + rest >= stride) {
      return false;
    }
    slice(last, start, 1, count * stride);
    offset -= start;
    unit = stride;
  }
  Shape parted = shape_;
  parted.back() /= unit;
  parted.push_back(unit);
  add(Op::reshape, parted, parted);
  slice(last, offset / unit, stride / unit, count);
  offset %= unit;
  return true;
}

std::optional<ViewPath> ViewPath::between(const Layout& whole, const Layout& part) {
  const Attributes order = memory_order(whole);
  const Layout turned{permuted(whole.shape, order), permuted(whole.strides, order)};
  std::int64_t offset = part.offset - whole.offset;
  std::int64_t rest = extent_of(part);
  if (!turned.is_contiguous() || offset < 0 || offset + rest >= whole.numel()) {
    return {};
  }
  ViewPath path(whole.shape);
  path.add(Op::permute, order, turned.shape);
  path.add(Op::reshape, {whole.numel()}, {whole.numel()});
  const Attributes own_order = memory_order(part);
  Shape unspread;
  for (const std::int64_t axis : own_order) {
    const std::int64_t stride = part.strides[axis];
    unspread.push_back(stride == 0 ? 1 : part.shape[axis]);
    rest -= (unspread.back() - 1) * stride;
    if (unspread.back() > 1 && !path.cut(unspread.back(), stride, rest, offset)) {
      return {};
    }
  }
  path.slice(std::ssize(path.shape_) - 1, offset, 1, 1);
  path.add(Op::reshape, unspread, unspread);
  path.add(Op::permute, inverse_of(own_order), permuted(unspread, inverse_of(own_order)));
  if (path.shape_ != part.shape) {
    path.add(Op::expand, part.shape, part.shape);
  }
  return path;
}

Tensor ViewPath::take(Tensor whole) const {
  for (const Step& step : steps_) {
    whole = apply(step.op, {whole}, step.attributes);
  }
  return whole;
}

Tensor ViewPath::place(Tensor part) const {
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    const Attributes& a = step->attributes;
    part = step->op == Op::slice ? apply(Op::unslice, {part}, {a[0], a[1], a[2], step->from[a[0]]})
           : step->op == Op::permute ? apply(Op::permute, {part}, inverse_of(a))
                                     : part.reshape(step->from);
  }
  return part;
}

Tensor laid_out_as(const Layout& layout, const Tensor& values) {
  const Attributes order = memory_order(layout);
  return layout.is_contiguous()
             ? values.contiguous()
             : apply(Op::permute, {apply(Op::permute, {values}, order).clone()}, inverse_of(order));
}

}  // namespace tensorlite::detail
