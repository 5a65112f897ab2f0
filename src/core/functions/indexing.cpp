#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include "core/functions/promotion.h"
#include "core/index_check.h"
#include "core/source.h"
#include "core/thread_state.h"

namespace tensorlite {

using detail::apply;
using detail::as_index;
using detail::as_selection;
using detail::checked_axis;
using detail::fail;
using detail::layout_of;
using detail::Op;

namespace {

template <class T>
void check_indices(std::string_view op, const Tensor& index, std::int64_t size) {
  for (const T value : std::span(index.data<const T>(), index.numel())) {
    detail::checked_index(op, value, size);
  }
}

void require_some(std::string_view op, const std::vector<Tensor>& tensors) {
  if (tensors.empty()) {
    fail("{}: the list of tensors is empty. Give at least one.", op);
  }
}

}  // namespace

Tensor detail::as_index(std::string_view op, const Tensor& index, const Tensor& into,
                        std::int64_t axis) {
  if (index.dtype() != int64 && index.dtype() != int32) {
    fail("{}: the index {} into {} is not int64 or int32. Convert it with to(int64).", op, index,
         into);
  }
  // A recorded kernel would find a bad index only after the loss had gone on to use the result.
  // One that is on a GPU is left to the kernel, as reading it would wait for the GPU.
  const detail::Storage& storage = *detail::impl(index).storage;
  if (detail::this_thread.recorder != nullptr && !storage.is_pending() && !storage.is_away() &&
      !detail::is_gpu(index.device()) && index.is_contiguous()) {
    const auto check =
        index.dtype() == int64 ? check_indices<std::int64_t> : check_indices<std::int32_t>;
    check(op, index, into.shape()[checked_axis(op, layout_of(into), axis)]);
  }
  return index.to(int64);
}

Tensor cat(const std::vector<Tensor>& tensors, std::int64_t axis) {
  require_some("cat", tensors);
  const detail::Attributes attributes{checked_axis("cat", layout_of(tensors[0]), axis)};
  DType dtype = tensors[0].dtype();
  for (const Tensor& part : tensors) {
    if (part.dtype() != tensors[0].dtype()) {
      // Before promotion, so that a mismatch names the operands as they were passed.
      detail::Layout unused;
      detail::infer_layout(Op::concat, attributes,
                           std::array{&layout_of(tensors[0]), &layout_of(part)}, unused);
    }
    dtype = detail::promote(dtype, part.dtype());
  }
  detail::SmallVector<Tensor, 8> parts;
  for (const Tensor& part : tensors) {
    parts.push_back(part.to(dtype));
  }
  return apply(Op::concat, detail::Tensors(parts), attributes);
}

Tensor stack(const std::vector<Tensor>& tensors, std::int64_t axis) {
  require_some("stack", tensors);
  const detail::Layout& first = layout_of(tensors[0]);
  const int position = checked_axis("stack", first, axis, first.rank() + 1);
  std::vector<Tensor> parts;
  parts.reserve(tensors.size());
  for (const Tensor& part : tensors) {
    if (part.shape() != first.shape) {
      fail("stack: {} and {} differ in shape. Make them equal, or use cat.", first, part);
    }
    parts.push_back(part.unsqueeze(position));
  }
  return cat(parts, position);
}

Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index) {
  return as_selection("gather", apply(Op::gather, {x, as_index("gather", index, x, axis)},
                                      {checked_axis("gather", layout_of(x), axis)}));
}

Tensor scatter_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source) {
  return apply(Op::scatter_add, {x, as_index("scatter_add", index, x, axis), source},
               {checked_axis("scatter_add", layout_of(x), axis)});
}

Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& index) {
  const int position = checked_axis("index_select", layout_of(x), axis);
  if (index.dim() != 1) {
    fail("index_select: the index {} into {} needs one axis. Flatten it.", index, x);
  }
  const Tensor rows = as_index("index_select", index, x, axis);
  const auto turned = [position](const Tensor& v) {
    return position == 0 ? v : v.transpose(0, position);
  };
  return as_selection("index_select",
                      turned(apply(Op::take_rows, {turned(x), rows}, {0})).contiguous());
}

Tensor embedding(const Tensor& index, const Tensor& table, bool sparse) {
  if (table.dim() != 2) {
    fail("embedding: the table {} for the index {} needs two axes, [rows, width].", table, index);
  }
  const Tensor rows = as_index("embedding", index, table, 0);
  const std::shared_ptr<const detail::Source> source = sparse ? detail::source_of(table) : nullptr;
  const detail::HostKernelPtr lookup = source ? source->lookup() : nullptr;
  return lookup ? detail::look_up(table, rows, lookup)
                : as_selection("embedding", apply(Op::take_rows, {table, rows}, {sparse ? 1 : 0}));
}

Tensor one_hot(const Tensor& index, std::int64_t classes) {
  if (classes <= 0) {
    fail("one_hot: cannot encode {} in {} classes. Give 1 or more.", index, classes);
  }
  Shape shape = index.shape();
  shape.push_back(classes);
  const Tensor none = detail::constant(shape, 0, int64);
  const Tensor positions = as_index("one_hot", index, none, -1).unsqueeze(-1);
  return scatter_add(none, -1, positions, detail::constant(positions.shape(), 1, int64));
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  if (mask.dtype() != boolean) {
    fail("masked_select: the mask {} for {} is not bool. Compare it with something.", mask, x);
  }
  const Shape shape =
      detail::broadcast_shape("masked_select", std::array{&layout_of(x), &layout_of(mask)});
  const std::vector<bool> chosen = mask.expand(shape).to_vector<bool>();
  std::vector<std::int64_t> positions;
  for (std::size_t position = 0; position < chosen.size(); ++position) {
    if (chosen[position]) {
      positions.push_back(static_cast<std::int64_t>(position));
    }
  }
  return as_selection("masked_select",
                      index_select(x.expand(shape).flatten(), 0, tensor(positions).to(x.device())));
}

}  // namespace tensorlite
