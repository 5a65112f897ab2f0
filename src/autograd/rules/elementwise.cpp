#include <tensorlite/core/ops.h>

#include <numbers>

#include "autograd/rules/rule.h"
#include "core/functions/promotion.h"

namespace tensorlite::detail {
namespace {

using In = const Tensor&;

/// A rule from the input's value, or the output's, given as a function of that and the gradient.
template <class Function>
Rule from_input(Function /*function*/) {
  return {saves_first,
          [](const Saved& saved, In grad) { return Gradients{Function{}(saved.input(0), grad)}; }};
}

template <class Function>
Rule from_output(Function /*function*/) {
  return {saves_output,
          [](const Saved& saved, In grad) { return Gradients{Function{}(saved.output(), grad)}; }};
}

/// A rule from each input's gradient as a function of both inputs and the output's gradient.
template <class First, class Second>
Rule from_both(First /*first*/, Second /*second*/) {
  return {saves_both, [](const Saved& saved, In grad) {
            const Tensor a = saved.input(0);
            const Tensor b = saved.input(1);
            return Gradients{if_wanted(saved, 0, [&] { return First{}(a, b, grad); }),
                             if_wanted(saved, 1, [&] { return Second{}(a, b, grad); })};
          }};
}

Gradients flat(const Saved& /*saved*/, In grad) {
  const Tensor zero = constant(grad.shape(), 0, grad.dtype());
  return {zero, zero};
}

Tensor gate(In x, In y) { return apply(Op::gate, {x, y}); }

/// The gradient of whichever operand is not `loser`; they share it at a tie.
Tensor unless_beaten(In loser, In a, In b, In grad) {
  return where(loser, 0, where(a == b, grad / 2, grad));
}

/// `a` over the sum of both squares, which may themselves be out of range. It is 0 at the origin.
Tensor over_squares(In a, In b) {
  const Tensor larger = maximum(abs(a.detach()), abs(b.detach()));
  const Tensor unit = where(larger == 0, 1, larger);
  return a / unit / where(larger == 0, 1, square(a / unit) + square(b / unit)) / unit;
}

Gradients derive_mul(const Saved& saved, In grad) {
  return {if_wanted(saved, 0, [&] { return grad * saved.input(1); }),
          if_wanted(saved, 1, [&] { return grad * saved.input(0); })};
}

Gradients derive_div(const Saved& saved, In grad) {
  const Tensor b = saved.input(1);
  const Tensor share = grad / b;
  return {share, if_wanted(saved, 1, [&] { return -share * (saved.input(0) / b); })};
}

Gradients derive_where(const Saved& saved, In grad) {
  const Tensor condition = saved.input(0);
  return {Tensor(), if_wanted(saved, 1, [&] { return where(condition, grad, 0); }),
          if_wanted(saved, 2, [&] { return where(condition, 0, grad); })};
}

}  // namespace

Rule unary_rule(Op op) {
  switch (op) {
    case Op::neg:
      return {0, [](const Saved& /*saved*/, In g) { return Gradients{-g}; }};
    case Op::sign:
    case Op::floor:
    case Op::ceil:
    case Op::round:
      return {0, flat};
    case Op::abs:
      return from_input([](In x, In g) { return g * sign(x); });
    case Op::square:
      return from_input([](In x, In g) { return g * (x + x); });
    case Op::relu:
      return from_output([](In y, In g) { return gate(g, y); });
    case Op::reciprocal:
      return from_output([](In y, In g) { return -g * square(y); });
    case Op::sqrt:
      return from_output([](In y, In g) { return g / (y + y); });
    case Op::rsqrt:
      return from_output([](In y, In g) { return -0.5 * g * square(y) * y; });
    case Op::exp:
      return from_output([](In y, In g) { return g * y; });
    case Op::expm1:
      return from_output([](In y, In g) { return g * (y + 1); });
    case Op::log:
      return from_input([](In x, In g) { return g / x; });
    case Op::log1p:
      return from_input([](In x, In g) { return g / (x + 1); });
    case Op::sin:
      return from_input([](In x, In g) { return g * cos(x); });
    case Op::cos:
      return from_input([](In x, In g) { return -g * sin(x); });
    case Op::tan:
      return from_output([](In y, In g) { return g * (1 + square(y)); });
    case Op::atan:
      return from_input([](In x, In g) { return g / (1 + square(x)); });
    case Op::erf:
      return from_input(
          [](In x, In g) { return 2 * std::numbers::inv_sqrtpi * exp(-square(x)) * g; });
    case Op::tanh:
      return from_output([](In y, In g) { return apply(Op::tanh_back, {g, y}); });
    case Op::sigmoid:
      return from_output([](In y, In g) { return apply(Op::sigmoid_back, {g, y}); });
    case Op::softplus:
      return from_input([](In x, In g) { return g * sigmoid(x); });
    case Op::gelu:
      return from_input([](In x, In g) { return g * apply(Op::gelu_slope, {x}); });
    case Op::gelu_slope:
      return from_input([](In x, In g) {
        constexpr double height = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
        return g * height * (2 - square(x)) * exp(-0.5 * square(x));
      });
    default:
      return {};
  }
}

Rule binary_rule(Op op) {
  switch (op) {
    case Op::add:
      return {0, [](const Saved& /*saved*/, In g) { return Gradients{g, g}; }};
    case Op::sub:
      return {0, [](const Saved& saved, In g) {
                return Gradients{g, if_wanted(saved, 1, [&] { return -g; })};
              }};
    case Op::mul:
      return {saves_both, derive_mul};
    case Op::div:
      return {saves_both, derive_div};
    case Op::floor_divide:
      return {0, flat};
    case Op::remainder:
      return from_both([](In /*a*/, In /*b*/, In g) { return g; },
                       [](In a, In b, In g) { return -g * floor_divide(a, b); });
    case Op::pow:
      // The guards give 0, not NaN, for x^0 and for 0^y.
      return from_both(
          [](In a, In b, In g) {
            return g * b * pow(where(logical_and(a == 0, b == 0), 1, a), b - 1);
          },
          [](In a, In b, In g) {
            return g * pow(a, b) * log(where(logical_and(a == 0, b >= 0), 1, a));
          });
    case Op::atan2:
      return from_both([](In y, In x, In g) { return g * over_squares(x, y); },
                       [](In y, In x, In g) { return -g * over_squares(y, x); });
    case Op::maximum:
      return from_both([](In a, In b, In g) { return unless_beaten(a < b, a, b, g); },
                       [](In a, In b, In g) { return unless_beaten(a > b, a, b, g); });
    case Op::minimum:
      return from_both([](In a, In b, In g) { return unless_beaten(a > b, a, b, g); },
                       [](In a, In b, In g) { return unless_beaten(a < b, a, b, g); });
    case Op::clamp_min:
      return from_both([](In x, In low, In g) { return where(x >= low, g, 0); },
                       [](In x, In low, In g) { return where(x < low, g, 0); });
    case Op::clamp_max:
      return from_both([](In x, In high, In g) { return where(x <= high, g, 0); },
                       [](In x, In high, In g) { return where(x > high, g, 0); });
    case Op::gate:
      return {saves_second,
              [](const Saved& saved, In g) { return Gradients{gate(g, saved.input(1))}; }};
    case Op::tanh_back:
      return from_both(
          [](In /*a*/, In y, In g) {
            return apply(Op::tanh_back, {g, y});
          },
          [](In a, In y, In g) { return g * a * y * -2; });
    case Op::sigmoid_back:
      return from_both(
          [](In /*a*/, In y, In g) {
            return apply(Op::sigmoid_back, {g, y});
          },
          [](In a, In y, In g) { return g * a * (1 - 2 * y); });
    case Op::where:
      return {saves_first, derive_where};
    default:
      return {};
  }
}

}  // namespace tensorlite::detail
