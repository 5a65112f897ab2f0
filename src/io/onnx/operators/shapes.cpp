// Operators that make tensors, and that cut, join and reshape them.

#include "core/functions/promotion.h"
#include "io/onnx/operators/operator.h"

namespace tensorlite::detail::onnx {
namespace {

Tensor shape_of(In c) {
  const Tensor x = c.datum(0).tensor;
  const auto bounded = [rank = x.dim()](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t first = bounded(c.step.integer("start", 0));
  const Shape part = sizes(x, first, std::max(first, bounded(c.step.integer("end", x.dim()))));
  return tensor(std::vector(part.begin(), part.end()));
}

Tensor filled(In c) {
  const Attribute* const value = c.step.attribute("value");
  return (value != nullptr ? value->tensor.reshape({}) : literal(0, float32)).expand(c.integers(0));
}

Tensor range(In c) {
  const DType dtype = c[0].dtype();
  const auto given = [&](std::size_t index) {
    return is_floating(dtype) ? Scalar(c.real(index, 0)) : Scalar(c.integer(index, 0));
  };
  const bool is_empty = (c.real(1, 0) - c.real(0, 0)) * c.real(2, 0) < 0;
  return is_empty ? empty({0}, dtype) : arange(given(0), given(1), given(2), dtype);
}

Tensor eye_like(In c) {
  const Tensor x = c.datum(0).tensor;
  const std::int64_t diagonal = c.step.integer("k", 0);
  const DType dtype = dtype_for(c.step.integer("dtype", 0)).value_or(x.dtype());
  return tril(triu(ones(x.shape(), dtype), diagonal), diagonal);
}

/// A size of 0 keeps the input's, unless the step says otherwise.
Tensor reshaped(In c, const Tensor& x, Shape shape) {
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && c.step.integer("allowzero", 0) == 0) {
      shape[axis] = x.size(axis);
    }
  }
  return shape == x.shape() ? x : x.reshape(shape);
}

/// Where the three only swap the last two axes, no copy is needed.
Tensor swapped(In c) {
  const Tensor x = c[0];
  const Shape merged = c.integers(1);
  if (x.dim() >= 2 && x.numel() > 0 && merged == Shape{-1, x.size(-2), x.size(-1)} &&
      c.integers(2) == sizes(x, 0, x.dim() - 2) + Shape{x.size(-1), x.size(-2)}) {
    return x.transpose(-2, -1);
  }
  return reshaped(c, reshaped(c, x, merged).permute({0, 2, 1}), c.integers(2));
}

Tensor flatten(In c) {
  const Tensor x = c[0];
  const std::int64_t given = c.step.integer("axis", 1);
  const std::int64_t axis = given == x.dim() ? given : axis_among(x.dim(), given);
  return x.reshape({sizes(x, 0, axis).numel(), sizes(x, axis, x.dim()).numel()});
}

Tensor squeeze(In c) {
  const Tensor x = c[0];
  const Shape axes = c.integers(1, "axes");
  require(std::ranges::all_of(axes, [&](std::int64_t axis) { return x.size(axis) == 1; }), "axis");
  return x.squeeze({axes.begin(), axes.end()});
}

Tensor unsqueeze(In c) {
  Shape shape = c[0].shape();
  Shape axes = c.integers(1, "axes");
  for (std::int64_t& axis : axes) {
    axis = axis_among(std::ssize(shape) + std::ssize(axes), axis);
  }
  std::sort(axes.begin(), axes.end());
  for (const std::int64_t axis : axes) {
    require(axis <= std::ssize(shape), "axis");
    shape.insert_at(axis, 1);
  }
  return c[0].reshape(shape);
}

Tensor transpose(In c) {
  const Tensor x = c[0];
  Shape order = c.step.list("perm");
  for (std::int64_t axis = order.empty() ? x.dim() : 0; axis-- > 0;) {
    order.push_back(axis);
  }
  return x.permute({order.begin(), order.end()});
}

Tensor expand(In c) {
  const Tensor x = c[0];
  Shape shape = c.integers(1);
  require(broadcast_into(shape, x.shape()), "shape");
  return shape == x.shape() ? x : x.expand(shape);
}

Tensor slice(In c) {
  Tensor x = c[0];
  const Shape starts = c.integers(1, "starts");
  const Shape ends = c.integers(2, "ends");
  const Shape axes = c.integers(3, "axes");
  const Shape steps = c.integers(4);
  for (const Shape* list : {&ends, &axes, &steps}) {
    require(list->size() == starts.size() || (list != &ends && list->empty()), "list of starts");
  }
  for (std::int64_t index = 0; index < std::ssize(starts); ++index) {
    const std::int64_t axis = axes.empty() ? index : axes[index];
    const std::int64_t step = steps.empty() ? 1 : steps[index];
    const std::int64_t length = x.size(axis);
    if (step < 0 && length > 0) {
      const auto mirrored = [length](std::int64_t at, std::int64_t least) {
        return length - 1 - std::clamp(at < 0 ? at + length : at, least, length - 1);
      };
      x = flip(x, axis).slice(axis, mirrored(starts[index], 0), mirrored(ends[index], -1),
                              -std::max(step, -length));
    } else if (length > 0 && (starts[index] != 0 || ends[index] < length || step != 1)) {
      x = x.slice(axis, starts[index], ends[index], step);  // A whole axis keeps its rows.
    }
  }
  return x;
}

std::vector<Tensor> cut(const Tensor& x, std::int64_t axis, const Shape& lengths) {
  std::vector<Tensor> parts;
  std::int64_t start = 0;
  for (const std::int64_t length : lengths) {
    require(length >= 0 && length <= x.size(axis) - start, "list of lengths");
    parts.push_back(x.slice(axis, start, start + length));
    start += length;
  }
  require(start == x.size(axis), "list of lengths");
  return parts;
}

Tensor split_outputs(In c) {
  const std::int64_t axis = c.step.integer("axis", 0);
  const std::int64_t count = std::ssize(c.step.outputs);
  const std::int64_t total = c[0].size(axis);
  Shape lengths = c.integers(1, "split");
  const std::int64_t each = (total + count - 1) / count;
  for (std::int64_t part = lengths.empty() ? 0 : count; part < count; ++part) {
    lengths.push_back(std::clamp<std::int64_t>(total - part * each, 0, each));
  }
  require(std::ssize(lengths) == count, "list of lengths");
  const std::vector<Tensor> parts = cut(c[0], axis, lengths);
  for (std::size_t part = 0; part < parts.size(); ++part) {
    c.give(part, parts[part]);
  }
  return {};
}

Tensor give_sequence(In c, std::vector<Tensor> items) {
  c.give(0, Datum{{}, std::make_shared<std::vector<Tensor>>(std::move(items))});
  return {};
}

const std::vector<Tensor>& sequence(In c) {
  require(c.datum(0).items != nullptr, "input, which is no sequence,");
  return *c.datum(0).items;
}

Tensor split_to_sequence(In c) {
  const std::int64_t axis = c.step.integer("axis", 0);
  std::vector<Tensor> parts = c.has(1) && c[1].dim() > 0 ? cut(c[0], axis, c.integers(1))
                                                         : split(c[0], c.integer(1, 1), axis);
  for (Tensor& part : parts) {
    part = c.has(1) || c.step.integer("keepdims", 1) != 0 ? part : part.squeeze(axis);
  }
  return give_sequence(c, std::move(parts));
}

Tensor pad_axes(In c) {
  const Tensor x = c[0];
  const Shape amounts = c.integers(1);
  const Shape named = c.integers(3);
  const std::int64_t count = c.has(3) ? std::ssize(named) : x.dim();
  require(std::ssize(amounts) == 2 * count, "list of pads");
  Shape from_last;
  from_last.resize(2 * x.dim());
  for (std::int64_t index = 0; index < count; ++index) {
    const std::int64_t place = x.dim() - 1 - axis_among(x.dim(), c.has(3) ? named[index] : index);
    from_last[2 * place] = amounts[index];
    from_last[2 * place + 1] = amounts[count + index];
  }
  const std::string_view mode = c.step.word("mode", "constant");
  return pad(x, from_last,
             {mode == "reflect" ? PadMode::reflect
              : mode == "edge"  ? PadMode::replicate
              : mode == "wrap"  ? PadMode::circular
                                : PadMode::constant,
              is_floating(x.dtype()) ? Scalar(c.real(2, 0)) : Scalar(c.integer(2, 0))});
}

/// Its inputs are the condition, and the outputs of one branch and then of the other.
Tensor merge(In c) {
  const std::size_t count = c.step.outputs.size();
  const std::size_t first = c.integer(0, 0) != 0 ? 1 : 1 + count;
  for (std::size_t index = 0; index < count; ++index) {
    c.give(index, c.datum(first + index));
  }
  return {};
}

constexpr Operator shape_table[] = {
    {"Concat", "p*", "axis", [](In c) { return cat(c.all(), c.step.integer("axis", 0)); }},
    {"ConcatFromSequence", "x", "axis new_axis",
     [](In c) {
       return (c.step.integer("new_axis", 0) != 0 ? stack : cat)(sequence(c),
                                                                 c.step.integer("axis", 0));
     }},
    {"ConstantOfShape", "s", "value", filled},
    {"Expand", "xs", "", expand},
    {"EyeLike", "t", "dtype=1|6|7|9|10|11|16 k", eye_like},
    {"Flatten", "p", "axis", flatten},
    {"Identity", "p", "detach",
     [](In c) {
       c.give(0, c.step.integer("detach", 0) != 0 ? Datum{c[0].detach(), {}} : c.datum(0));
       return Tensor();
     }},
    {"If", "x*", "then_branch else_branch", merge, Operator::any_number},
    {"Pad", "xsss", "mode=constant|reflect|edge|wrap", pad_axes},
    {"Range", "sss", "", range},
    {"Reshape", "ps", "allowzero", [](In c) { return reshaped(c, c[0], c.integers(1)); }},
    {"SequenceAt", "xs", "",
     [](In c) { return sequence(c)[axis_among(std::ssize(sequence(c)), c.integer(1, 0))]; }},
    {"SequenceConstruct", "x*", "", [](In c) { return give_sequence(c, c.all()); }},
    {"SequenceLength", "x", "", [](In c) { return tensor(std::ssize(sequence(c))); }},
    {"Shape", "t", "start end", shape_of},
    {"Size", "t", "", [](In c) { return tensor(c.datum(0).tensor.numel()); }},
    {"Slice", "xssss", "starts ends axes", slice},
    {"Split", "ps", "axis num_outputs split", split_outputs, Operator::any_number},
    {"SplitToSequence", "xs", "axis keepdims", split_to_sequence},
    {"Squeeze", "ps", "axes", squeeze},
    {"Tile", "xs", "", [](In c) { return repeat(c[0], c.integers(1)); }},
    {"Transpose", "p", "perm", transpose},
    {"Transpose between Reshapes", "xss", "allowzero", swapped},
    {"Trilu", "xs", "upper",
     [](In c) { return (c.step.integer("upper", 1) != 0 ? triu : tril)(c[0], c.integer(1, 0)); }},
    {"Unsqueeze", "ps", "axes", unsqueeze},
};

}  // namespace

Operators shape_operators() { return shape_table; }

}  // namespace tensorlite::detail::onnx
