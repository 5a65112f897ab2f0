#include <tensorlite/core/ops.h>

#include <limits>
#include <utility>

#include "core/elements.h"
#include "core/functions/promotion.h"

namespace tensorlite {

using detail::apply;
using detail::as_tensor;
using detail::fail;
using detail::in_full_precision;
using detail::Op;
using detail::promote;

namespace {

std::string describe(const Operand& operand) {
  return operand.tensor() != nullptr ? detail::describe(*operand.tensor()) : "a number";
}

bool is_number(const Operand& x) { return x.tensor() == nullptr; }
bool compares(Op op) { return op == Op::eq || op == Op::ne || op == Op::lt || op == Op::le; }
bool keeps_larger(Op op) { return op == Op::maximum || op == Op::clamp_min; }
bool keeps_smaller(Op op) { return op == Op::minimum || op == Op::clamp_max; }

/// Whether `x` may have a value beyond `dtype` that `op` can do without storing.
bool only_bounds(DType dtype, Op op, const Operand& x) {
  if (!is_number(x)) {
    return element_size(x.tensor()->dtype()) > element_size(dtype) &&
           (compares(op) || keeps_larger(op) || keeps_smaller(op));
  }
  const auto number = x.number().as<double>();
  return !detail::holds(dtype, number) &&
         (compares(op) || (number < 0 ? keeps_larger(op) : keeps_smaller(op)));
}

Tensor binary(Op op, const Operand& a, const Operand& b, DType dtype) {
  const bool chooses = compares(op) || keeps_larger(op) || keeps_smaller(op);
  if (dtype == bfloat16 && (is_number(a) || is_number(b)) && !chooses) {
    return binary(op, a, b, float32).to(bfloat16);  // So that the number is not rounded first.
  }
  if (detail::is_short_integer(dtype) && (only_bounds(dtype, op, a) || only_bounds(dtype, op, b))) {
    return binary(op, a, b, int64).to(compares(op) ? boolean : dtype);
  }
  if (!is_number(a) && !is_number(b) &&
      (a.tensor()->dtype() != dtype || b.tensor()->dtype() != dtype)) {
    // Before promotion, so that a mismatch names the operands as they were passed.
    detail::check_broadcast(detail::name_of(op), *a.tensor(), *b.tensor());
  }
  return apply(op, {as_tensor(a, dtype), as_tensor(b, dtype)});
}

Tensor binary(Op op, const Operand& a, const Operand& b) { return binary(op, a, b, promote(a, b)); }

/// For ops that have no meaning on two bools.
Tensor numeric(Op op, const Operand& a, const Operand& b) {
  const DType dtype = promote(a, b);
  if (dtype == boolean) {
    fail("{}: {} and {} are both bool. Use the logical ops, or convert one with to().",
         detail::name_of(op), describe(a), describe(b));
  }
  return binary(op, a, b, dtype);
}

/// `a > b` is computed as `b < a`, but a mismatch is reported as it was written.
Tensor mirrored(std::string_view name, Op op, const Operand& a, const Operand& b) {
  if (a.tensor() != nullptr && b.tensor() != nullptr) {
    detail::check_broadcast(name, *a.tensor(), *b.tensor());
  }
  return binary(op, b, a);  // NOLINT(readability-suspicious-call-argument)
}

const Tensor& as_mask(std::string_view op, const Tensor& x) {
  if (x.dtype() != boolean) {
    fail("{}: {} is not bool, and there are no bitwise ops. Compare it with something.", op, x);
  }
  return x;
}

Tensor real(Op op, const Tensor& x) {
  return apply(op, {x.to(detail::floating_or_default(x.dtype()))});
}

}  // namespace

Tensor add(const Operand& a, const Operand& b) {
  const DType dtype = promote(a, b);
  return binary(dtype == boolean ? Op::maximum : Op::add, a, b, dtype);
}

Tensor sub(const Operand& a, const Operand& b) { return numeric(Op::sub, a, b); }
Tensor mul(const Operand& a, const Operand& b) { return binary(Op::mul, a, b); }
Tensor floor_divide(const Operand& a, const Operand& b) { return numeric(Op::floor_divide, a, b); }
Tensor remainder(const Operand& a, const Operand& b) { return numeric(Op::remainder, a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return binary(Op::maximum, a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return binary(Op::minimum, a, b); }
Tensor clamp_min(const Tensor& x, const Operand& low) { return binary(Op::clamp_min, x, low); }
Tensor clamp_max(const Tensor& x, const Operand& high) { return binary(Op::clamp_max, x, high); }

Tensor div(const Operand& a, const Operand& b) {
  return binary(Op::div, a, b, detail::floating_or_default(promote(a, b)));
}

Tensor atan2(const Operand& y, const Operand& x) {
  return binary(Op::atan2, y, x, detail::floating_or_default(promote(y, x)));
}

Tensor pow(const Operand& base, const Operand& exponent) {
  if (base.tensor() != nullptr && exponent.tensor() == nullptr) {
    const Tensor x = base.tensor()->to(promote(base, exponent));
    const auto power = exponent.number().as<double>();
    if (power == 2 || (power == 3 && x.dtype() != bfloat16)) {  // Far cheaper than a logarithm.
      return power == 2 ? square(x) : square(x) * x;
    }
  }
  return numeric(Op::pow, base, exponent);
}

Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
  return clamp_max(clamp_min(x, low), high);
}

Tensor neg(const Tensor& x) {
  if (x.dtype() == boolean) {
    fail("neg: {} is bool. Use logical_not, or convert it with to().", x);
  }
  return apply(Op::neg, {x});
}

Tensor abs(const Tensor& x) { return apply(Op::abs, {x}); }
Tensor sign(const Tensor& x) { return apply(Op::sign, {x}); }
Tensor square(const Tensor& x) { return apply(Op::square, {x}); }
Tensor floor(const Tensor& x) { return apply(Op::floor, {x}); }
Tensor ceil(const Tensor& x) { return apply(Op::ceil, {x}); }
Tensor round(const Tensor& x) { return apply(Op::round, {x}); }
Tensor relu(const Tensor& x) { return apply(Op::relu, {x}); }
Tensor reciprocal(const Tensor& x) { return real(Op::reciprocal, x); }
Tensor sqrt(const Tensor& x) { return real(Op::sqrt, x); }
Tensor rsqrt(const Tensor& x) { return real(Op::rsqrt, x); }
Tensor exp(const Tensor& x) { return real(Op::exp, x); }
Tensor expm1(const Tensor& x) { return real(Op::expm1, x); }
Tensor log(const Tensor& x) { return real(Op::log, x); }
Tensor log1p(const Tensor& x) { return real(Op::log1p, x); }
Tensor sin(const Tensor& x) { return real(Op::sin, x); }
Tensor cos(const Tensor& x) { return real(Op::cos, x); }
Tensor tan(const Tensor& x) { return real(Op::tan, x); }
Tensor atan(const Tensor& x) { return real(Op::atan, x); }
Tensor erf(const Tensor& x) { return real(Op::erf, x); }
Tensor tanh(const Tensor& x) { return real(Op::tanh, x); }
Tensor sigmoid(const Tensor& x) { return real(Op::sigmoid, x); }
Tensor softplus(const Tensor& x) { return real(Op::softplus, x); }

Tensor silu(const Tensor& x) {
  return in_full_precision(x, [](const Tensor& v) { return v * sigmoid(v); });
}

Tensor hardswish(const Tensor& x) {
  return in_full_precision(x, [](const Tensor& v) { return v * clamp(v + 3, 0, 6) / 6; });
}

Tensor gelu(const Tensor& x) { return real(Op::gelu, x); }

Tensor elu(const Tensor& x, double alpha) {
  return in_full_precision(
      x, [alpha](const Tensor& v) { return where(v > 0, v, alpha * expm1(clamp_max(v, 0))); });
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return in_full_precision(x, [=](const Tensor& v) { return where(v > 0, v, v * negative_slope); });
}

Tensor eq(const Operand& a, const Operand& b) { return binary(Op::eq, a, b); }
Tensor ne(const Operand& a, const Operand& b) { return binary(Op::ne, a, b); }
Tensor lt(const Operand& a, const Operand& b) { return binary(Op::lt, a, b); }
Tensor le(const Operand& a, const Operand& b) { return binary(Op::le, a, b); }
Tensor gt(const Operand& a, const Operand& b) { return mirrored("gt", Op::lt, a, b); }
Tensor ge(const Operand& a, const Operand& b) { return mirrored("ge", Op::le, a, b); }

Tensor logical_and(const Tensor& a, const Tensor& b) {
  detail::check_broadcast("logical_and", a, b);
  return binary(Op::minimum, a, b, boolean);
}

Tensor logical_or(const Tensor& a, const Tensor& b) {
  detail::check_broadcast("logical_or", a, b);
  return binary(Op::maximum, a, b, boolean);
}

Tensor logical_not(const Tensor& x) { return eq(x, false); }
Tensor operator&(const Tensor& a, const Tensor& b) {
  return logical_and(as_mask("&", a), as_mask("&", b));
}
Tensor operator|(const Tensor& a, const Tensor& b) {
  return logical_or(as_mask("|", a), as_mask("|", b));
}
Tensor operator~(const Tensor& x) { return logical_not(as_mask("~", x)); }
Tensor isnan(const Tensor& x) { return ne(x, x); }
Tensor isinf(const Tensor& x) { return abs(x.detach()) == std::numeric_limits<double>::infinity(); }
Tensor isfinite(const Tensor& x) {
  return abs(x.detach()) < std::numeric_limits<double>::infinity();
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  if (condition.dtype() != boolean) {
    fail("where: the condition {} for {} and {} is not bool. Compare it with something.", condition,
         describe(a), describe(b));
  }
  const DType dtype = promote(a, b);
  return apply(Op::where, {condition, as_tensor(a, dtype), as_tensor(b, dtype)});
}

Tensor nan_to_num(const Tensor& x, double nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  if (!is_floating(x.dtype())) {
    return x.clone();
  }
  const double largest = x.dtype() == float64   ? std::numeric_limits<double>::max()
                         : x.dtype() == float32 ? std::numeric_limits<float>::max()
                                                : 0x1.fep127;
  const Tensor bound =
      where(x > 0, detail::literal(posinf.value_or(largest), x.dtype()), neginf.value_or(-largest));
  return where(isfinite(x), x, where(isnan(x), nan, bound));
}

bool equal(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && all(a == b).item<bool>();
}

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol) {
  detail::check_broadcast("allclose", a, b);
  const Tensor x = a.detach().to(float64);
  const Tensor y = b.detach().to(float64);
  const Tensor near = logical_and(isfinite(y), abs(x - y) <= atol + rtol * abs(y));
  return all(logical_or(x == y, near)).item<bool>();
}

Tensor Tensor::clone() const { return apply(Op::copy, {*this}, {static_cast<int>(dtype())}); }
Tensor Tensor::contiguous() const { return is_contiguous() ? *this : clone(); }

Tensor Tensor::to(DType dtype) const {
  return this->dtype() == dtype ? *this : apply(Op::copy, {*this}, {static_cast<int>(dtype)});
}

}  // namespace tensorlite
