// Operators that read and write by index. A negative index counts from the end.

#include <tensorlite/core/ordering.h>

#include "core/thread_state.h"
#include "io/onnx/operators/operator.h"

namespace tensorlite::detail::onnx {
namespace {

/// `compute()`, on the host if the step's index is there.
template <class Compute>
auto with_index(In c, Compute compute) {
  if (!c.is_fixed(1)) {
    return compute();
  }
  const PlainOps plain;
  const Override<Device> on_host(this_thread.gpu, {});
  return compute();
}

Tensor counted_up(const Tensor& index, std::int64_t length) {
  return where(index < 0, index + length, index);
}

Tensor index_along(In c, std::int64_t axis) {
  return with_index(c, [&] { return counted_up(c[1], c[0].size(axis)); });
}

Tensor take(In c) {
  const Tensor x = c[0];
  const std::int64_t axis = axis_among(x.dim(), c.step.integer("axis", 0));
  if (c.is_fixed(1) && c[1].dim() == 0) {
    return x.select(axis, c.integer(1, 0));
  }
  const Tensor index = index_along(c, axis);
  if (axis == 0 && x.dim() == 2) {
    const Tensor rows = embedding(index, x);
    const std::int64_t padding = c.step.integer("padding_idx", -1);
    return padding >= 0 && rows.requires_grad()
               ? where((index == padding).unsqueeze(-1), rows.detach(), rows)
               : rows;
  }
  return index_select(x, axis, index.flatten())
      .reshape(sizes(x, 0, axis) + index.shape() + sizes(x, axis + 1, x.dim()));
}

/// The last axis of `index` has positions along the axes of `x` from `first` on. Gives those of
/// these axes flattened, and -1 for one that is out of range.
Tensor flat_positions(const Tensor& index, const Tensor& x, std::int64_t first) {
  require(index.dim() > 0 && index.size(-1) <= x.dim() - first, "index");
  Tensor flat = zeros(sizes(index, 0, index.dim() - 1), int64, index.device());
  for (std::int64_t part = 0; part < index.size(-1); ++part) {
    const std::int64_t length = x.size(first + part);
    const Tensor own = counted_up(index.select(-1, part), length);
    flat = where((flat >= 0) & (own >= 0) & (own < length), flat * length + own, -1);
  }
  return flat;
}

/// Whether each row of the index names that row of `x`, as exporters write `x[rows, positions]`.
/// Reading it within the rows lets replicas share it.
bool keeps_rows(In c) {
  const Tensor index = c[1];
  if (!c.is_fixed(1) || index.dim() < 2 || index.numel() == 0 || index.size(0) != c[0].size(0)) {
    return false;
  }
  return with_index(c, [&] {
    const Tensor rows = arange(0, index.size(0), 1, int64, index.device()).unsqueeze(1);
    return all(index.select(-1, 0).reshape({index.size(0), -1}) == rows).item<bool>();
  });
}

Tensor take_points(In c) {
  const Tensor x = c[0];
  const Tensor index = c[1];
  const std::int64_t given = c.step.integer("batch_dims", 0);
  require(given >= 0 && given < std::min(x.dim(), index.dim()), "batch_dims");
  const std::int64_t implied = given == 0 && keeps_rows(c) ? 1 : 0;
  const std::int64_t shared = given + implied;
  const Tensor flat =
      with_index(c, [&] { return flat_positions(index.slice(-1, implied), x, shared); });
  const std::int64_t end = given + index.size(-1);
  const Shape rest = sizes(x, end, x.dim());
  const std::int64_t rows = sizes(x, 0, shared).numel();
  const Shape picked{rows, sizes(flat, shared, flat.dim()).numel(), rest.numel()};
  return gather(x.reshape({rows, sizes(x, shared, end).numel(), rest.numel()}), 1,
                flat.reshape({rows, picked[1], 1}).expand(picked))
      .reshape(flat.shape() + rest);
}

Tensor scattered(In c, const Tensor& x, std::int64_t axis, const Tensor& index,
                 const Tensor& source) {
  const std::string_view how = c.step.word("reduction", "none");
  return how == "none" ? scatter(x, axis, index, source)
                       : scatter_reduce(x, axis, index, source,
                                        how == "add"   ? ScatterReduction::sum
                                        : how == "mul" ? ScatterReduction::prod
                                        : how == "max" ? ScatterReduction::amax
                                                       : ScatterReduction::amin);
}

Tensor put_elements(In c) {
  const std::int64_t axis = c.step.integer("axis", 0);
  return scattered(c, c[0], axis, index_along(c, axis), c[2]);
}

Tensor put_points(In c) {
  const Tensor x = c[0];
  const Tensor flat = with_index(c, [&] { return flat_positions(c[1], x, 0); });
  const std::int64_t named = c[1].size(-1);
  const Shape updates{flat.numel(), sizes(x, named, x.dim()).numel()};
  return scattered(c, x.reshape({sizes(x, 0, named).numel(), updates[1]}), 0,
                   flat.reshape({updates[0], 1}).expand(updates), c[2].reshape(updates))
      .reshape(x.shape());
}

Tensor compress(In c) {
  const bool has_axis = c.step.attribute("axis") != nullptr;
  return index_select(has_axis ? c[0] : c[0].flatten(), c.step.integer("axis", 0),
                      nonzero(c[1]).flatten());
}

Tensor one_hot_values(In c) {
  const std::int64_t depth = c.integer(1, 0);
  const Tensor index = counted_up(c[0].to(int64), depth).unsqueeze(-1);
  const Tensor is_hot = index == arange(0, depth, 1, int64, index.device());
  return moved(where(is_hot, c[2][1], c[2][0]), -1, c.step.integer("axis", -1));
}

constexpr Operator indexing_table[] = {
    {"Compress", "xx", "axis", compress},
    {"Gather", "wx", "axis padding_idx", take},
    {"GatherElements", "xx", "axis",
     [](In c) {
       const std::int64_t axis = c.step.integer("axis", 0);
       return gather(c[0], axis, index_along(c, axis));
     }},
    {"GatherND", "xx", "batch_dims", take_points},
    {"NonZero", "x", "", [](In c) { return nonzero(c[0]).t(); }},
    {"OneHot", "xss", "axis", one_hot_values},
    {"Scatter", "xxx", "axis", put_elements},
    {"ScatterElements", "xxx", "axis reduction=none|add|mul|max|min", put_elements},
    {"ScatterND", "xxx", "reduction=none|add|mul|max|min", put_points},
};

}  // namespace

Operators indexing_operators() { return indexing_table; }

}  // namespace tensorlite::detail::onnx
