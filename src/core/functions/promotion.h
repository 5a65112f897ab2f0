#pragma once

#include <tensorlite/core/tensor.h>

#include "core/dispatch.h"

namespace tensorlite::detail {

/// The narrowest dtype that holds both, by PyTorch's rule.
[[nodiscard]] DType promote(DType a, DType b);
/// The same for operands. Within bools, integers or reals, a tensor with axes outranks one
/// without, and that outranks a number.
[[nodiscard]] DType promote(const Operand& a, const Operand& b);
[[nodiscard]] inline DType floating_or_default(DType dtype) {
  return is_floating(dtype) ? dtype : float32;
}

[[nodiscard]] inline Tensor as_tensor(const Operand& operand, DType dtype) {
  return operand.tensor() != nullptr ? operand.tensor()->to(dtype)
                                     : literal(operand.number(), dtype);
}

/// `value` in every position of `shape`, as a view that takes no memory.
[[nodiscard]] inline Tensor constant(const Shape& shape, Scalar value, DType dtype) {
  return literal(value, dtype).expand(shape);
}

/// Calls a function of several steps in at least float32, so that bfloat16 is rounded once.
template <class Function>
[[nodiscard]] Tensor in_full_precision(const Tensor& x, Function function) {
  const DType dtype = floating_or_default(x.dtype());
  return function(x.to(arithmetic_dtype(dtype))).to(dtype);
}

/// `index` as int64. While recording, values that are known by now are checked against `into`.
[[nodiscard]] Tensor as_index(std::string_view op, const Tensor& index, const Tensor& into,
                              std::int64_t axis);

void require_floating(std::string_view op, const Tensor& x);
/// For functions whose errors would otherwise name the op that they are made of.
void check_broadcast(std::string_view op, const Tensor& a, const Tensor& b);

}  // namespace tensorlite::detail
