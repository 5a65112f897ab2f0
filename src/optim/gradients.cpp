#include "optim/gradients.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include <cmath>

#include "autograd/engine.h"
#include "backends/cpu/merged_rows.h"
#include "backends/cpu/parts.h"
#include "core/dispatch.h"
#include "core/raw_bytes.h"
#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

bool can_merge_rows(const Gradient& gradient) {
  return gradient.rows.defined() && !is_gpu(computing_device(gradient.values.device(), {}));
}

Gradient with_rows_merged(const Gradient& gradient) {
  const Tensor& values = gradient.values;
  if (!can_merge_rows(gradient)) {
    return gradient;
  }
  const Tensor listed = gradient.rows.contiguous();
  const Tensor packed = values.contiguous();
  cpu::MergedRows merged;
  merged.merge({reinterpret_cast<const std::int64_t*>(impl(listed).address()),
                static_cast<std::size_t>(listed.numel())},
               impl(packed).address(), values.dtype(), values.size(1),
               {0, std::numeric_limits<std::int64_t>::max()});
  Gradient result{empty({std::ssize(merged.rows), values.size(1)}, values.dtype()),
                  empty({std::ssize(merged.rows)}, int64)};
  const std::span<std::byte> memory = bytes_to_write(result.values);
  std::copy_n(merged.values.data(), memory.size(), memory.begin());
  std::ranges::copy(merged.rows, elements_to_fill<std::int64_t>(result.rows));
  return result;
}

}  // namespace

Gradient summed(const Gradient& gradient) {
  const PlainOps plain;
  const Tensor& values = gradient.values;
  if (gradient.parts.empty() && can_merge_rows(gradient)) {
    return with_rows_merged(gradient);
  }
  if (gradient.parts.empty()) {
    return {values.defined() ? values.clone() : Tensor(),
            gradient.rows.defined() ? gradient.rows.clone() : Tensor()};
  }
  const Tensor total = empty(values.shape(), values.dtype());
  cpu::add_parts(gradient.parts, total.dtype(), {0, total.numel()}, bytes_to_write(total).data());
  return {total, {}};
}

std::span<const Part> parts_of(const Gradient& gradient, Part& room) {
  if (!gradient.parts.empty()) {
    return gradient.parts;
  }
  room = {{0, 1}, impl(gradient.values).address()};
  return {&room, 1};
}

bool is_finite(const Gradient& gradient) {
  const PlainOps plain;
  return !gradient.values.defined() || std::isfinite(sum(gradient.values * 0).item());
}

Gradient joined(const Gradient& earlier, const Gradient& more, const Portion& portion,
                const Shape& shape) {
  const PlainOps plain;
  Gradient total = earlier;
  if (more.values.defined()) {
    Gradient share = more.parts.empty() ? with_rows_merged(more) : summed(more);
    share.values = share.values / portion.divisor;
    accumulate(total, share, shape);
    total = earlier.values.defined() ? with_rows_merged(total) : total;
  }
  if (total.values.defined() && portion.is_due && portion.scale != 1) {
    total.values = total.values * portion.scale;
  }
  return total;
}

}  // namespace tensorlite::detail
