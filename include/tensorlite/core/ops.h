#pragma once

// The ops. Names, type promotion and derivatives are PyTorch's; broadcasting is NumPy's.

#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace tensorlite {

/// @name Arithmetic
/// @{
[[nodiscard]] Tensor add(const Operand& a, const Operand& b);
[[nodiscard]] Tensor sub(const Operand& a, const Operand& b);
[[nodiscard]] Tensor mul(const Operand& a, const Operand& b);
/// True division: integers give float32.
[[nodiscard]] Tensor div(const Operand& a, const Operand& b);
/// These round towards minus infinity, as Python does. An integer divisor of 0 throws Error.
[[nodiscard]] Tensor floor_divide(const Operand& a, const Operand& b);
[[nodiscard]] Tensor remainder(const Operand& a, const Operand& b);
[[nodiscard]] Tensor pow(const Operand& base, const Operand& exponent);
/// NaN wins. At a tie each operand gets half the gradient.
[[nodiscard]] Tensor maximum(const Operand& a, const Operand& b);
[[nodiscard]] Tensor minimum(const Operand& a, const Operand& b);
[[nodiscard]] Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);
[[nodiscard]] Tensor clamp_min(const Tensor& x, const Operand& low);
[[nodiscard]] Tensor clamp_max(const Tensor& x, const Operand& high);
/// @}

/// @name Unary functions that keep an integer dtype
/// @{
[[nodiscard]] Tensor neg(const Tensor& x);
[[nodiscard]] Tensor abs(const Tensor& x);
[[nodiscard]] Tensor sign(const Tensor& x);
[[nodiscard]] Tensor square(const Tensor& x);
[[nodiscard]] Tensor floor(const Tensor& x);
[[nodiscard]] Tensor ceil(const Tensor& x);
/// Halves go to the even neighbour.
[[nodiscard]] Tensor round(const Tensor& x);
[[nodiscard]] Tensor relu(const Tensor& x);
/// @}

/// @name Unary functions that turn integers into float32
/// @{
[[nodiscard]] Tensor reciprocal(const Tensor& x);
[[nodiscard]] Tensor sqrt(const Tensor& x);
[[nodiscard]] Tensor rsqrt(const Tensor& x);
[[nodiscard]] Tensor exp(const Tensor& x);
[[nodiscard]] Tensor expm1(const Tensor& x);
[[nodiscard]] Tensor log(const Tensor& x);
[[nodiscard]] Tensor log1p(const Tensor& x);
[[nodiscard]] Tensor sin(const Tensor& x);
[[nodiscard]] Tensor cos(const Tensor& x);
[[nodiscard]] Tensor tan(const Tensor& x);
[[nodiscard]] Tensor atan(const Tensor& x);
/// The angle of the point (x, y), from minus pi to pi.
[[nodiscard]] Tensor atan2(const Operand& y, const Operand& x);
[[nodiscard]] Tensor erf(const Tensor& x);
[[nodiscard]] Tensor tanh(const Tensor& x);
[[nodiscard]] Tensor sigmoid(const Tensor& x);
[[nodiscard]] Tensor softplus(const Tensor& x);
[[nodiscard]] Tensor silu(const Tensor& x);
[[nodiscard]] Tensor hardswish(const Tensor& x);
/// The exact form, with erf.
[[nodiscard]] Tensor gelu(const Tensor& x);
[[nodiscard]] Tensor elu(const Tensor& x, double alpha = 1);
[[nodiscard]] Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
/// @}

/// @name Comparisons and logic, giving bool
/// @{
[[nodiscard]] Tensor eq(const Operand& a, const Operand& b);
[[nodiscard]] Tensor ne(const Operand& a, const Operand& b);
[[nodiscard]] Tensor lt(const Operand& a, const Operand& b);
[[nodiscard]] Tensor le(const Operand& a, const Operand& b);
[[nodiscard]] Tensor gt(const Operand& a, const Operand& b);
[[nodiscard]] Tensor ge(const Operand& a, const Operand& b);
[[nodiscard]] Tensor logical_and(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor logical_or(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor logical_not(const Tensor& x);
[[nodiscard]] Tensor isnan(const Tensor& x);
[[nodiscard]] Tensor isinf(const Tensor& x);
[[nodiscard]] Tensor isfinite(const Tensor& x);
/// @}

/// `a` where the bool `condition` holds, else `b`.
[[nodiscard]] Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
/// Replaces NaN and the infinities, which by default become the largest finite numbers.
[[nodiscard]] Tensor nan_to_num(const Tensor& x, double nan = 0, std::optional<double> posinf = {},
                                std::optional<double> neginf = {});

/// Whether shapes and values are the same.
[[nodiscard]] bool equal(const Tensor& a, const Tensor& b);
/// Whether |a - b| <= atol + rtol * |b| everywhere. NaN is close to nothing.
[[nodiscard]] bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5,
                            double atol = 1e-8);

/// @name Reductions
/// Over `axes`, or over everything if none is named. `keepdim` leaves those axes with size 1.
/// @{

/// Integers and bools add up, and multiply, as int64.
[[nodiscard]] Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
[[nodiscard]] Tensor prod(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// Needs a floating-point tensor.
[[nodiscard]] Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// Divides by the count less `correction`.
[[nodiscard]] Tensor var(const Tensor& x, const Axes& axes = {}, bool keepdim = false,
                         double correction = 1);
/// PyTorch's `std`.
[[nodiscard]] Tensor stddev(const Tensor& x, const Axes& axes = {}, bool keepdim = false,
                            double correction = 1);
/// The Euclidean norm. Its gradient at 0 is 0.
[[nodiscard]] Tensor norm(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// NaN wins, ties share the gradient, and an empty axis throws Error.
[[nodiscard]] Tensor amax(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
[[nodiscard]] Tensor amin(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// The same over everything, under PyTorch's other names.
[[nodiscard]] inline Tensor max(const Tensor& x) { return amax(x); }
[[nodiscard]] inline Tensor min(const Tensor& x) { return amin(x); }
[[nodiscard]] Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
[[nodiscard]] Tensor any(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
[[nodiscard]] Tensor all(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// The int64 position of the first extreme along one axis, or in the flattened tensor.
[[nodiscard]] Tensor argmax(const Tensor& x, const Axes& axis = {}, bool keepdim = false);
[[nodiscard]] Tensor argmin(const Tensor& x, const Axes& axis = {}, bool keepdim = false);
/// @}

[[nodiscard]] Tensor cumsum(const Tensor& x, std::int64_t axis);
[[nodiscard]] Tensor cumprod(const Tensor& x, std::int64_t axis);
[[nodiscard]] Tensor softmax(const Tensor& x, std::int64_t axis = -1);
[[nodiscard]] Tensor log_softmax(const Tensor& x, std::int64_t axis = -1);

/// The matrix product over the last two axes, the others broadcast; vectors as in NumPy.
/// Both operands have one floating-point dtype.
[[nodiscard]] Tensor matmul(const Tensor& a, const Tensor& b);
/// `x` [..., in] times the transpose of `weight` [out, in], plus `bias` [out] if defined.
[[nodiscard]] Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// @name Joining and splitting
/// @{
[[nodiscard]] Tensor cat(const std::vector<Tensor>& tensors, std::int64_t axis = 0);
[[nodiscard]] inline Tensor concat(const std::vector<Tensor>& tensors, std::int64_t axis = 0) {
  return cat(tensors, axis);
}
[[nodiscard]] Tensor stack(const std::vector<Tensor>& tensors, std::int64_t axis = 0);
/// Views of `size` positions each along `axis`; the last may be shorter.
[[nodiscard]] std::vector<Tensor> split(const Tensor& x, std::int64_t size, std::int64_t axis = 0);
/// @}

/// @name Indexing
/// Indices are int64 or int32. One that is negative or too large throws Error.
/// @{

/// `out[i][j] = x[i][index[i][j]]` for axis 1, and likewise for other axes and ranks.
[[nodiscard]] Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index);
/// A copy of `x` with `out[i][index[i][j]] += source[i][j]` for axis 1, and likewise.
[[nodiscard]] Tensor scatter_add(const Tensor& x, std::int64_t axis, const Tensor& index,
                                 const Tensor& source);
/// The positions `index` (one axis) of `axis`.
[[nodiscard]] Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& index);
/// The rows `index` (any shape) of `table` [rows, width]. With `sparse`, and a table that is a
/// leaf, optimizers touch only those rows and their state.
[[nodiscard]] Tensor embedding(const Tensor& index, const Tensor& table, bool sparse = false);
/// int64, with a new last axis of `classes`.
[[nodiscard]] Tensor one_hot(const Tensor& index, std::int64_t classes);
/// The elements at which the bool `mask` holds. The shape depends on values, as `item` does.
[[nodiscard]] Tensor masked_select(const Tensor& x, const Tensor& mask);
/// @}

/// Zeroes each element with probability `p` and scales the others by 1 / (1 - p).
[[nodiscard]] Tensor dropout(const Tensor& x, double p, bool training = true);

inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return sub(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return mul(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return div(a, b); }
inline Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline Tensor operator-(const Tensor& x) { return neg(x); }
/// On bool masks only.
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator~(const Tensor& x);
inline Tensor operator==(const Operand& a, const Operand& b) { return eq(a, b); }
inline Tensor operator!=(const Operand& a, const Operand& b) { return ne(a, b); }
inline Tensor operator<(const Operand& a, const Operand& b) { return lt(a, b); }
inline Tensor operator<=(const Operand& a, const Operand& b) { return le(a, b); }
inline Tensor operator>(const Operand& a, const Operand& b) { return gt(a, b); }
inline Tensor operator>=(const Operand& a, const Operand& b) { return ge(a, b); }

}  // namespace tensorlite
