// Cutting an operand along an axis gives each part the same share of that axis as it has of the
// batch's rows. A rule says which cuts of the other operands go with it.

#include <tensorlite/core/row_rule.h>

#include "core/ops/rules.h"

namespace tensorlite::detail::rows {
namespace {

using Plan = std::optional<RowPlan>;

/// Every input is cut along `axis`, and the output along `output`.
RowPlan all_along(const OpCall& call, int axis, int output) {
  RowPlan plan{{}, output};
  plan.inputs.resize(call.inputs.size(), axis);
  return plan;
}

/// Whether every input is as long as the output along `axis`.
bool lengths_agree(const OpCall& call, int axis) {
  return std::all_of(call.inputs.begin(), call.inputs.end(), [&](const Layout* input) {
    return input->shape[axis] == call.output.shape[axis];
  });
}

/// Parts are added in the dtypes that arithmetic is done in; others would be rounded each time.
Plan summed(const OpCall& call, RowPlan plan) {
  const DType dtype = call.output.dtype;
  return dtype == arithmetic_dtype(dtype) ? std::move(plan) : Plan();
}

}  // namespace

Plan unknown(const OpCall& /*call*/, int /*input*/, int /*axis*/) { return {}; }

Plan broadcast(const OpCall& call, int input, int axis) {
  const int output = input < 0 ? axis : axis + call.output.rank() - call.inputs[input]->rank();
  RowPlan plan{{}, output};
  for (const Layout* operand : call.inputs) {
    const int own = output - (call.output.rank() - operand->rank());
    const bool has_rows = own >= 0 && operand->shape[own] == call.output.shape[output];
    plan.inputs.push_back(has_rows ? own : no_axis);
  }
  return input < 0 || plan.inputs[input] == axis ? plan : Plan();
}

Plan reshape(const OpCall& call, int input, int axis) {
  if (input < 0) {
    return {};
  }
  // Rows stay together where the same number of elements comes before the axis on both sides.
  const Shape& from = call.inputs[0]->shape;
  const std::int64_t before = Shape(from.begin(), from.begin() + axis).numel();
  std::int64_t seen = 1;
  for (int candidate = 0; candidate < call.output.rank(); ++candidate) {
    const std::int64_t size = call.output.shape[candidate];
    if (seen == before && size != 1) {
      return RowPlan{{axis}, candidate};
    }
    seen *= size;
  }
  return {};
}

Plan permute(const OpCall& call, int input, int axis) {
  if (input < 0) {
    return {};
  }
  const auto* found = std::find(call.attributes.begin(), call.attributes.end(), axis);
  return RowPlan{{axis}, static_cast<int>(found - call.attributes.begin())};
}

Plan other_axes(const OpCall& call, int /*input*/, int axis) {
  const bool free = axis != call.attributes[0] && lengths_agree(call, axis);
  return free ? all_along(call, axis, axis) : Plan();
}

Plan leading_axes(const OpCall& call, int /*input*/, int axis) {
  return axis < call.output.rank() - 1 ? all_along(call, axis, axis) : Plan();
}

Plan reduce(const OpCall& call, int input, int axis) {
  if (input < 0) {
    return {};
  }
  if (is_reduced(call.attributes, axis)) {
    return call.op == Op::sum ? summed(call, all_along(call, axis, no_axis)) : Plan();
  }
  int output = axis;
  for (int before = 0; before < axis && call.attributes[0] == 0; ++before) {
    output -= is_reduced(call.attributes, before) ? 1 : 0;
  }
  return all_along(call, axis, output);
}

Plan linear(const OpCall& call, int input, int axis) {
  const int last = call.output.rank() - 1;
  if (input == 0 && axis < last) {
    RowPlan plan = all_along(call, no_axis, axis);
    plan.inputs[0] = axis;
    return plan;
  }
  // The transpose of a batch times another batch is a sum over rows.
  const bool contracted = (input == 0 && axis == last) || (input == 1 && axis == 1);
  return contracted && call.inputs.size() == 2 ? summed(call, {{last, 1}, no_axis}) : Plan();
}

Plan outer_sum(const OpCall& call, int input, int axis) {
  const bool leading = input >= 0 && axis < call.inputs[0]->rank() - 1;
  return leading ? summed(call, all_along(call, axis, no_axis)) : Plan();
}

Plan bmm(const OpCall& call, int input, int axis) {
  const int matrix_rows = call.output.rank() - 2;
  if (axis < matrix_rows) {
    return all_along(call, axis, axis);
  }
  return input == 0 && axis == matrix_rows ? RowPlan{{axis, no_axis}, axis} : Plan();
}

Plan gather(const OpCall& call, int input, int axis) {
  if (input == 1 && axis == call.attributes[0]) {
    return RowPlan{{no_axis, axis}, axis};
  }
  return other_axes(call, input, axis);
}

Plan take_rows(const OpCall& call, int input, int axis) {
  if (input == 1) {
    return RowPlan{{no_axis, axis}, axis};
  }
  const int index_rank = call.inputs[1]->rank();
  return input == 0 && axis > 0 ? RowPlan{{axis, no_axis}, index_rank + axis - 1} : Plan();
}

Plan scatter_rows(const OpCall& call, int input, int axis) {
  if (input < 0) {
    return {};
  }
  const int index_rank = call.inputs[0]->rank();
  return axis < index_rank ? summed(call, all_along(call, axis, no_axis))
                           : RowPlan{{no_axis, axis}, axis - index_rank + 1};
}

Plan source(const OpCall& call, int input, int axis) {
  return input < 0 ? all_along(call, no_axis, axis) : Plan();
}

Plan host(const OpCall& call, int input, int axis) {
  const auto rule = static_cast<RowRule>(call.attributes[HostAttributes::row_rule]);
  const auto shared = static_cast<std::uint64_t>(call.attributes[HostAttributes::shared_mask]);
  if (rule == RowRule::unknown || input < 0 || axis != 0 || (shared >> input & 1) != 0) {
    return {};
  }
  RowPlan plan{{}, rule == RowRule::kept ? 0 : no_axis};
  for (std::size_t index = 0; index < call.inputs.size(); ++index) {
    plan.inputs.push_back((shared >> index & 1) != 0 ? no_axis : 0);
  }
  return rule == RowRule::kept ? plan : summed(call, plan);
}

}  // namespace tensorlite::detail::rows
