// Operators that go along axes: reductions, scans, softmaxes and sorting.

#include <tensorlite/core/linalg.h>
#include <tensorlite/core/ordering.h>

#include <limits>

#include "io/onnx/operators/operator.h"

namespace tensorlite::detail::onnx {
namespace {

using Reduce = Tensor (*)(const Tensor&, const Axes&, bool);

Tensor real(const Tensor& x) { return is_floating(x.dtype()) ? x : x.to(float64); }

template <Reduce function>
Tensor reduction(In c) {
  const Tensor x = c[0];
  const Shape named = c.integers(1, "axes");
  const bool has_none = named.empty() && c.step.integer("noop_with_empty_axes", 0) != 0;
  return (has_none ? function(x.unsqueeze(-1), -1, false)
                   : function(x, {named.begin(), named.end()}, c.step.integer("keepdims", 1) != 0))
      .to(x.dtype());
}

/// That of no values is the other end of their range.
template <bool largest>
Tensor extreme(const Tensor& x, const Axes& axes, bool keepdim) {
  if (x.numel() > 0) {
    return largest ? amax(x, axes, keepdim) : amin(x, axes, keepdim);
  }
  const std::int64_t most = x.dtype() == int64   ? INT64_MAX
                            : x.dtype() == int32 ? INT32_MAX
                            : x.dtype() == uint8 ? UINT8_MAX
                                                 : 1;
  const double infinity = std::numeric_limits<double>::infinity();
  const Scalar end = is_floating(x.dtype()) ? Scalar(largest ? -infinity : infinity)
                     : largest              ? Scalar(most <= UINT8_MAX ? 0 : -most - 1)
                                            : Scalar(most);
  return full(sum(x, axes, keepdim).shape(), end, x.dtype(), x.device());
}

Tensor average(const Tensor& x, const Axes& axes, bool keep) { return mean(real(x), axes, keep); }
Tensor l1(const Tensor& x, const Axes& axes, bool keep) { return sum(abs(x), axes, keep); }
Tensor l2(const Tensor& x, const Axes& axes, bool keep) { return norm(real(x), axes, keep); }
Tensor log_sum(const Tensor& x, const Axes& axes, bool keep) { return log(sum(x, axes, keep)); }
Tensor squares(const Tensor& x, const Axes& axes, bool keep) { return sum(square(x), axes, keep); }

template <Reduce function>
Tensor position(In c) {
  const std::int64_t axis = c.step.integer("axis", 0);
  const bool keeps = c.step.integer("keepdims", 1) != 0;
  return c.step.integer("select_last_index", 0) == 0
             ? function(c[0], axis, keeps)
             : c[0].size(axis) - 1 - function(flip(c[0], axis), axis, keeps);
}

template <Tensor (*function)(const Tensor&, std::int64_t), int identity>
Tensor running(In c) {
  const std::int64_t axis = axis_among(c[0].dim(), c.integer(1, 0));
  const bool reverses = c.step.integer("reverse", 0) != 0;
  Tensor x = reverses ? flip(c[0], axis) : c[0];
  if (c.step.integer("exclusive", 0) != 0 && x.size(axis) > 0) {
    x = cat({full_like(x.slice(axis, 0, 1), identity), x.slice(axis, 0, -1)}, axis);
  }
  const Tensor result = function(x, axis).to(x.dtype());
  return reverses ? flip(result, axis) : result;
}

Tensor hardmax(const Tensor& x, std::int64_t axis) {
  return scatter(zeros_like(x), axis, argmax(x, axis, true), 1);
}

/// Before operator set 13, it went along all the axes from its own on.
template <Tensor (*function)(const Tensor&, std::int64_t)>
Tensor along_axis(In c) {
  const Tensor x = c[0];
  return c.step.operator_set >= 13
             ? function(x, c.step.integer("axis", -1))
             : function(x.flatten(c.step.integer("axis", 1)), -1).reshape(x.shape());
}

Tensor top(In c) {
  const ValuesAndIndices found =
      topk(c[0], c.integer(1, -1), c.step.integer("axis", -1), c.step.integer("largest", 1) != 0);
  c.give(1, found.indices);
  return found.values;
}

Tensor distinct(In c) {
  const Unique found = unique(c[0]);
  const bool is_sorted = c.step.integer("sorted", 1) != 0;
  const Tensor order = argsort(is_sorted ? found.values : found.first);
  c.give(1, index_select(found.first, 0, order));
  c.give(2, index_select(argsort(order), 0, found.inverse.flatten()));
  c.give(3, index_select(found.counts, 0, order));
  return index_select(found.values, 0, order);
}

Tensor unit_length(In c) {
  const auto p = static_cast<double>(c.step.integer("p", 2));
  const Tensor length = vector_norm(c[0], p, c.step.integer("axis", -1), true);
  return c[0] / where(length == 0, 1, length);
}

Tensor standardised(In c) {
  const Shape named = c.step.attribute("axes") != nullptr ? c.step.list("axes") : Shape{0, 2, 3};
  const Axes axes(named.begin(), named.end());
  return (c[0] - mean(c[0], axes, true)) / (stddev(c[0], axes, true, 0) + 1e-9);
}

constexpr std::string_view reducing = "axes keepdims noop_with_empty_axes";
constexpr std::string_view choosing = "axis keepdims select_last_index";

constexpr Operator reduction_table[] = {
    {"ArgMax", "x", choosing, position<argmax>},
    {"ArgMin", "x", choosing, position<argmin>},
    {"CumProd", "xs", "exclusive reverse", running<cumprod, 1>},
    {"CumSum", "xs", "exclusive reverse", running<cumsum, 0>},
    {"Hardmax", "x", "axis", along_axis<hardmax>},
    {"LogSoftmax", "x", "axis", along_axis<log_softmax>},
    {"LpNormalization", "x", "axis p=1|2", unit_length},
    {"MeanVarianceNormalization", "x", "axes", standardised},
    {"ReduceL1", "xs", reducing, reduction<l1>},
    {"ReduceL2", "xs", reducing, reduction<l2>},
    {"ReduceLogSum", "xs", reducing, reduction<log_sum>},
    {"ReduceLogSumExp", "xs", reducing, reduction<logsumexp>},
    {"ReduceMax", "xs", reducing, reduction<extreme<true>>},
    {"ReduceMean", "xs", reducing, reduction<average>},
    {"ReduceMin", "xs", reducing, reduction<extreme<false>>},
    {"ReduceProd", "xs", reducing, reduction<prod>},
    {"ReduceSum", "xs", reducing, reduction<sum>},
    {"ReduceSumSquare", "xs", reducing, reduction<squares>},
    {"Softmax", "x", "axis", along_axis<softmax>},
    {"TopK", "xs", "axis largest sorted", top, 2},
    {"Unique", "x", "sorted", distinct, 4},
};

}  // namespace

Operators reduction_operators() { return reduction_table; }

}  // namespace tensorlite::detail::onnx
