#include <algorithm>

#include "core/ops/rules.h"

namespace tensorlite::detail {

bool is_reduced(const Attributes& attributes, int axis) {
  return std::find(attributes.begin() + 1, attributes.end(), axis) != attributes.end();
}

DType compute_dtype(Op op, Layouts inputs, DType output) {
  DType dtype = inputs.back()->dtype;
  if (op == Op::copy && !is_floating(dtype) && is_floating(output)) {
    dtype = output;
  }
  return arithmetic_dtype(dtype);
}

Shape broadcast_shape(std::string_view op, Layouts inputs) {
  Shape shape = inputs[0]->shape;
  for (const Layout* input : inputs.subspan(1)) {
    if (!broadcast_into(shape, input->shape)) {
      std::string operands = describe(*inputs[0]);
      for (const Layout* other : inputs.subspan(1)) {
        operands += " and " + describe(*other);
      }
      fail(
          "{}: cannot broadcast {}: counted from the last axis, sizes must be equal or 1. "
          "Reshape one operand.",
          op, operands);
    }
  }
  return shape;
}

void infer_layout(Op op, const Attributes& attributes, Layouts inputs, Layout& output) {
  const OpDefinition& rules = definition(op);
  output.dtype = inputs.empty() ? float32 : inputs[0]->dtype;
  rules.infer(op, attributes, inputs, output);
  if (rules.kind == OpKind::view) {
    place_view(op, attributes, *inputs[0], output);
  } else {
    check_shape(rules.name, output.shape);
    output.pack();
  }
}

void place_view(Op op, const Attributes& attributes, const Layout& input, Layout& output) {
  output.offset = input.offset;
  output.strides = input.strides;
  if (op == Op::reshape) {
    output.strides = reshaped_strides(input, output.shape).value();
  } else if (op == Op::expand) {
    output.strides = broadcast_strides(input, output.shape);
  } else if (op == Op::permute) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      output.strides[axis] = input.strides[attributes[axis]];
    }
  } else if (op == Op::slice && output.numel() > 0) {
    std::int64_t& stride = output.strides[attributes[0]];
    output.offset += attributes[1] * stride;
    stride *= attributes[2];
  }
}

namespace shapes {
namespace {

void check_same_dtype(std::string_view op, const Layout& a, const Layout& b) {
  if (a.dtype != b.dtype) {
    fail("{}: {} and {} have different dtypes. Convert one with to().", op, a, b);
  }
}

/// An index may be no larger than `x`, except along the axis that it points into.
void check_index_fits(Op op, const Layout& x, const Layout& index, std::int64_t axis) {
  bool fits = index.rank() == x.rank();
  for (int other = 0; fits && other < x.rank(); ++other) {
    fits = other == axis || index.shape[other] <= x.shape[other];
  }
  if (!fits) {
    fail(
        "{}: the index {} does not fit {}: it needs as many axes, and none but axis {} may be "
        "longer. Reshape or slice the index.",
        name_of(op), index, x, axis);
  }
}

void append_from(Shape& shape, const Shape& other, std::size_t first) {
  for (std::size_t axis = first; axis < other.size(); ++axis) {
    shape.push_back(other[axis]);
  }
}

}  // namespace

void same(Op /*op*/, const Attributes& /*attributes*/, Layouts inputs, Layout& output) {
  output.shape = inputs[0]->shape;
}

void listed(Op /*op*/, const Attributes& attributes, Layouts /*inputs*/, Layout& output) {
  output.shape = attributes;
}

void permute(Op /*op*/, const Attributes& attributes, Layouts inputs, Layout& output) {
  for (const std::int64_t axis : attributes) {
    output.shape.push_back(inputs[0]->shape[axis]);
  }
}

void resize_axis(Op /*op*/, const Attributes& attributes, Layouts inputs, Layout& output) {
  output.shape = inputs[0]->shape;
  output.shape[attributes[0]] = attributes[3];
}

void cast(Op /*op*/, const Attributes& attributes, Layouts inputs, Layout& output) {
  output.shape = inputs[0]->shape;
  output.dtype = static_cast<DType>(attributes[0]);
}

void broadcast(Op op, const Attributes& /*attributes*/, Layouts inputs, Layout& output) {
  output.shape = broadcast_shape(name_of(op), inputs);
  output.dtype = inputs.back()->dtype;
}

void compare(Op op, const Attributes& attributes, Layouts inputs, Layout& output) {
  broadcast(op, attributes, inputs, output);
  output.dtype = boolean;
}

void reduce(Op op, const Attributes& attributes, Layouts inputs, Layout& output) {
  const Layout& x = *inputs[0];
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!is_reduced(attributes, axis)) {
      output.shape.push_back(x.shape[axis]);
    } else if (x.shape[axis] == 0 && op != Op::sum && op != Op::prod) {
      fail("{}: axis {} of {} is empty, so it has no extreme. Check for that first.", name_of(op),
           axis, x);
    } else if (attributes[0] != 0) {
      output.shape.push_back(1);
    }
  }
}

void position(Op op, const Attributes& attributes, Layouts inputs, Layout& output) {
  reduce(op, attributes, inputs, output);
  output.dtype = int64;
}

void linear(Op /*op*/, const Attributes& /*attributes*/, Layouts inputs, Layout& output) {
  const Layout& x = *inputs[0];
  const Layout& weight = *inputs[1];
  if (x.rank() == 0 || weight.rank() != 2 || x.shape.back() != weight.shape[1]) {
    fail(
        "linear: cannot apply the weight {} to the input {}: they must be [out, in] and "
        "[..., in]. Make the layer's input width match the last axis of its input.",
        weight, x);
  }
  for (const Layout* other : inputs.subspan(1)) {
    check_same_dtype("linear", x, *other);
  }
  if (!is_floating(x.dtype)) {
    fail("linear: {} and {} are not floating-point. Convert them with to().", x, weight);
  }
  if (inputs.size() == 3 && inputs[2]->shape != Shape{weight.shape[0]}) {
    fail("linear: the bias {} does not fit the weight {}. Give it one element per output.",
         *inputs[2], weight);
  }
  output.shape = x.shape;
  output.shape.back() = weight.shape[0];
}

void outer_sum(Op /*op*/, const Attributes& /*attributes*/, Layouts inputs, Layout& output) {
  output.shape = {inputs[0]->shape.back(), inputs[1]->shape.back()};
  output.dtype = arithmetic_dtype(output.dtype);
}

void bmm(Op /*op*/, const Attributes& /*attributes*/, Layouts inputs, Layout& output) {
  output.shape = inputs[0]->shape;
  output.shape.back() = inputs[1]->shape.back();
}

void concat(Op /*op*/, const Attributes& attributes, Layouts inputs, Layout& output) {
  const std::int64_t axis = attributes[0];
  output.shape = inputs[0]->shape;
  for (const Layout* input : inputs.subspan(1)) {
    Shape expected = inputs[0]->shape;
    if (input->rank() == inputs[0]->rank()) {
      expected[axis] = input->shape[axis];
    }
    if (input->shape != expected) {
      fail("cat: cannot join {} and {} along axis {}. Make their other axes equal.", *inputs[0],
           *input, axis);
    }
    output.shape[axis] += expected[axis];
  }
}

void gather(Op op, const Attributes& attributes, Layouts inputs, Layout& output) {
  check_index_fits(op, *inputs[0], *inputs[1], attributes[0]);
  output.shape = inputs[1]->shape;
}

void scatter_add(Op op, const Attributes& attributes, Layouts inputs, Layout& output) {
  check_index_fits(op, *inputs[0], *inputs[1], attributes[0]);
  check_same_dtype("scatter_add", *inputs[0], *inputs[2]);
  if (inputs[1]->shape != inputs[2]->shape) {
    fail("scatter_add: the index {} and the source {} differ in shape. Give one index per value.",
         *inputs[1], *inputs[2]);
  }
  output.shape = inputs[0]->shape;
}

void take_rows(Op /*op*/, const Attributes& /*attributes*/, Layouts inputs, Layout& output) {
  output.shape = inputs[1]->shape;
  append_from(output.shape, inputs[0]->shape, 1);
}

void scatter_rows(Op /*op*/, const Attributes& attributes, Layouts inputs, Layout& output) {
  output.shape = {attributes[0]};
  append_from(output.shape, inputs[1]->shape, inputs[0]->shape.size());
  output.dtype = inputs[1]->dtype;
}

void random(Op /*op*/, const Attributes& attributes, Layouts /*inputs*/, Layout& output) {
  output.dtype = static_cast<DType>(attributes[RandomAttributes::dtype]);
  append_from(output.shape, attributes, RandomAttributes::shape);
}

void host(Op /*op*/, const Attributes& attributes, Layouts /*inputs*/, Layout& output) {
  output.dtype = static_cast<DType>(attributes[HostAttributes::dtype]);
  append_from(output.shape, attributes, HostAttributes::shape);
}

}  // namespace shapes
}  // namespace tensorlite::detail
