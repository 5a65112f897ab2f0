#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/core/ordering.h>

#include <bit>

#include "core/dispatch.h"
#include "core/fail.h"
#include "core/functions/promotion.h"

namespace tensorlite {

using detail::fail;

namespace {

std::int64_t length_of(std::string_view op, const Tensor& x, std::int64_t axis) {
  return x.shape()[detail::checked_axis(op, detail::layout_of(x), axis)];
}

/// The positions of the first `count` values in order.
Tensor leading(const Tensor& x, std::int64_t axis, bool descending, std::int64_t count) {
  const bool is_last = axis == -1 || axis == x.dim() - 1;
  const Tensor lines = is_last ? x.detach() : x.detach().transpose(axis, -1);
  const Tensor order = detail::apply(detail::Op::argsort, {lines}, {descending ? 1 : 0, count});
  return is_last ? order : order.transpose(axis, -1).contiguous();
}

ValuesAndIndices picked(const Tensor& x, std::int64_t axis, const Tensor& indices, bool keepdim) {
  const Tensor values = gather(x, axis, indices);
  return keepdim ? ValuesAndIndices{values, indices}
                 : ValuesAndIndices{values.squeeze(axis), indices.squeeze(axis)};
}

}  // namespace

Tensor argsort(const Tensor& x, std::int64_t axis, bool descending) {
  return leading(x, axis, descending, length_of("argsort", x, axis));
}

ValuesAndIndices sort(const Tensor& x, std::int64_t axis, bool descending) {
  return picked(x, axis, leading(x, axis, descending, length_of("sort", x, axis)), true);
}

ValuesAndIndices topk(const Tensor& x, std::int64_t k, std::int64_t axis, bool largest) {
  if (const std::int64_t length = length_of("topk", x, axis); k < 0 || k > length) {
    fail("topk: cannot take {} values along axis {} of {}. Give 0 to {}.", k, axis, x, length);
  }
  return picked(x, axis, leading(x, axis, largest, k), true);
}

ValuesAndIndices max(const Tensor& x, std::int64_t axis, bool keepdim) {
  return picked(x, axis, argmax(x, axis, true), keepdim);
}

ValuesAndIndices min(const Tensor& x, std::int64_t axis, bool keepdim) {
  return picked(x, axis, argmin(x, axis, true), keepdim);
}

ValuesAndIndices median(const Tensor& x, std::int64_t axis, bool keepdim) {
  const std::int64_t length = length_of("median", x, axis);
  if (length == 0) {
    fail("median: axis {} of {} is empty, so it has no middle. Check for that first.", axis, x);
  }
  const Tensor middle = leading(x, axis, false, (length + 1) / 2).slice(axis, -1);
  return picked(x, axis, where(any(isnan(x), axis, true), argmax(x, axis, true), middle), keepdim);
}

Tensor median(const Tensor& x) { return median(x.flatten(), 0).values; }

Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right) {
  const std::int64_t length = length_of("searchsorted", sorted, -1);
  if (sorted.dim() > 1 &&
      (sorted.dim() != values.dim() ||
       !std::equal(sorted.shape().begin(), sorted.shape().end() - 1, values.shape().begin()))) {
    fail("searchsorted: {} and the values {} differ before their last axes. Make those equal.",
         sorted, values);
  }
  const Tensor table = sorted.detach();
  Tensor below = zeros(values.shape(), int64, values.device());
  for (auto stride = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(length)); stride > 0;
       stride /= 2) {
    const Tensor next = clamp_max(below + stride, length);
    const Tensor met = sorted.dim() > 1 ? gather(table, -1, next - 1)
                                        : embedding(next - 1, table.unsqueeze(1)).squeeze(-1);
    below = where((right ? met <= values : met < values) | isnan(values), next, below);
  }
  return below;
}

Tensor nonzero(const Tensor& x) {
  const std::vector<bool> is_set = x.to_vector<bool>();
  std::vector<std::int64_t> found;
  std::int64_t count = 0;
  for (std::int64_t flat = 0; flat < std::ssize(is_set); ++flat) {
    if (is_set[flat]) {
      found.resize(++count * x.dim());
      for (std::int64_t axis = x.dim(), rest = flat; axis-- > 0; rest /= x.shape()[axis]) {
        found[(count - 1) * x.dim() + axis] = rest % x.shape()[axis];
      }
    }
  }
  return tensor(found, {count, x.dim()}).to(x.device());
}

Unique unique(const Tensor& x) {
  const std::int64_t count = x.numel();
  const ValuesAndIndices all = sort(x.flatten());
  const Tensor is_new = cat({ones({std::min<std::int64_t>(count, 1)}, boolean, x.device()),
                             all.values.slice(0, 1) != all.values.slice(0, 0, -1)});
  const Tensor starts = nonzero(is_new).flatten();
  const Tensor ends = cat({starts, full({1}, count, int64, x.device())}).slice(0, 1);
  const Tensor inverse =
      scatter_add(zeros_like(all.indices), 0, all.indices, cumsum(is_new, 0) - 1);
  return {index_select(all.values, 0, starts), inverse.reshape(x.shape()), ends - starts,
          index_select(all.indices, 0, starts)};
}

}  // namespace tensorlite
