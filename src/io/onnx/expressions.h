#pragma once

// Expressions that add nodes to an ONNX graph. A plain number in one is a float64.

#include <tensorlite/core/creation.h>

#include <concepts>

#include "io/onnx/graph.h"

namespace tensorlite::detail::onnx {

inline Value op(std::string_view type, const Values& inputs, const Attributes& attributes = {}) {
  return inputs[0].graph->add_node(type, inputs, attributes)[0];
}

/// A constant with one axis, in the graph of `beside`.
template <class T>
Value list(const Value& beside, const std::vector<T>& values) {
  return beside.graph->add_constant(tensor(values));
}

/// A value, or a number or text that becomes a constant in the graph of `beside`.
template <class T>
Value operand(const Value& beside, const T& x) {
  if constexpr (std::same_as<T, Value>) {
    return x;
  } else if constexpr (std::is_arithmetic_v<T>) {
    return beside.graph->add_scalar(static_cast<double>(x));
  } else {
    return beside.graph->add_scalar(std::string_view(x));
  }
}

template <class... Rest>
Value apply(std::string_view type, const Value& first, const Rest&... rest) {
  return op(type, {first, operand(first, rest)...});
}

Value operator+(const Value& a, const auto& b) { return onnx::apply("Add", a, b); }
Value operator-(const Value& a, const auto& b) { return onnx::apply("Sub", a, b); }
Value operator*(const Value& a, const auto& b) { return onnx::apply("Mul", a, b); }
Value operator/(const Value& a, const auto& b) { return onnx::apply("Div", a, b); }
Value operator<(const Value& a, const auto& b) { return onnx::apply("Less", a, b); }
Value operator>(const Value& a, const auto& b) { return onnx::apply("Greater", a, b); }
Value operator<=(const Value& a, const auto& b) { return onnx::apply("LessOrEqual", a, b); }
Value operator>=(const Value& a, const auto& b) { return onnx::apply("GreaterOrEqual", a, b); }
Value equals(const Value& a, const auto& b) { return onnx::apply("Equal", a, b); }
inline Value operator&(const Value& a, const Value& b) { return op("And", {a, b}); }
inline Value operator|(const Value& a, const Value& b) { return op("Or", {a, b}); }
inline Value operator!(const Value& a) { return op("Not", {a}); }

Value where(const Value& condition, const auto& yes, const auto& no) {
  return onnx::apply("Where", condition, yes, no);
}
Value clipped(const Value& x, const auto& low, const auto& high) {
  return onnx::apply("Min", onnx::apply("Max", x, low), high);
}
inline Value rounded_down(const Value& x) { return op("Floor", {x}); }
inline Value is_nan(const Value& x) { return op("IsNaN", {x}); }
inline Value cast(const Value& x, Type type) {
  return op("Cast", {x}, {{"to", static_cast<int>(type)}});
}

/// From [rows] to [rows, 1].
inline Value as_column(const Value& x) { return op("Unsqueeze", {x, list<std::int64_t>(x, {1})}); }
/// These take [rows, width]. The first two give [rows].
inline Value column(const Value& x, std::int64_t index) {
  return op("Gather", {x, x.graph->add_constant(full({}, index, int64))}, {{"axis", 1}});
}
inline Value row_sums(const Value& x) {
  return op("ReduceSum", {x, list<std::int64_t>(x, {1})}, {{"keepdims", 0}});
}
inline Value joined(const Values& parts) { return op("Concat", parts, {{"axis", 1}}); }

/// One boolean: whether any of `flags` is true.
inline Value any(const Value& flags) {
  return op("ReduceSum", {cast(flags, Type::float64)}, {{"keepdims", 0}}) > 0;
}
/// How many of the `boundaries` are at or below each of `x`, which is [rows].
inline Value passed(const Value& x, const std::vector<double>& boundaries) {
  return row_sums(cast(as_column(x) >= list(x, boundaries), Type::float64));
}
/// The float64 that `table` has for each of `keys`, or else `other`.
template <class Key>
Value looked_up(const Value& keys, const std::map<Key, std::int64_t>& table, std::int64_t other) {
  return cast(keys.graph->add_lookup(keys, table, other), Type::float64);
}

/// The float64 `x`, but the run fails with `message` where `is_wrong`. ONNX has no assertion, so
/// this is an index out of range, in a node whose name is the message.
inline Value unless(const Value& is_wrong, const std::string& message, const Value& x) {
  const Values inputs{list<double>(x, {0}), cast(is_wrong, Type::int64)};
  return x + x.graph->add_node("Gather", inputs, {}, 1, message)[0];
}

}  // namespace tensorlite::detail::onnx
