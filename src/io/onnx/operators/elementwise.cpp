#include <tensorlite/nn/activations.h>

#include "io/onnx/operators/operator.h"

namespace tensorlite::detail::onnx {
namespace {

template <Tensor (*function)(const Tensor&)>
Tensor unary(In c) {
  return function(c[0]);
}

template <Tensor (*function)(const Operand&, const Operand&)>
Tensor binary(In c) {
  return function(c[0], c[1]);
}

template <Tensor (*function)(const Operand&, const Operand&)>
Tensor folded(In c) {
  Tensor result = c[0];
  for (std::size_t index = 1; index < c.step.inputs.size(); ++index) {
    result = function(result, c[index]);
  }
  return result;
}

/// Integers round towards zero.
Tensor divide(In c) {
  const Tensor a = c[0];
  const Tensor b = c[1];
  return is_floating(a.dtype()) ? a / b : sign(a) * sign(b) * floor_divide(abs(a), abs(b));
}

Tensor modulo(In c) {
  const Tensor a = c[0];
  if (c.step.integer("fmod", 0) == 0) {
    return remainder(a, c[1]);
  }
  const Tensor rest = remainder(abs(a), abs(c[1]));
  return where(a < 0, -rest, rest);
}

Tensor power(In c) {
  const Tensor base = c[0];
  const bool is_number = c.is_fixed(1) && c[1].dim() == 0 && is_floating(base.dtype());
  return (is_number ? pow(base, c.real(1, 0)) : pow(base, c[1])).to(base.dtype());
}

Tensor other_side(const Tensor& x) { return sqrt((1 - x) * (1 + x)); }

Tensor asinh(const Tensor& x) {
  const Tensor size = where(x < 0, -x, x);
  const Tensor near = clamp_max(size, 1e8);  // Beyond this, the square hides the 1.
  const Tensor result =
      log1p(size + where(size > near, size, near * near / (1 + sqrt(1 + near * near))));
  return where(x < 0, -result, result);
}

Tensor hard_sigmoid(In c) {
  return clamp(c[0] * c.step.real("alpha", 0.2) + c.step.real("beta", 0.5), 0, 1);
}

Tensor clip(In c) {
  const Tensor x = c.has(1) ? clamp_min(c[0], c[1]) : c[0];
  return c.has(2) ? clamp_max(x, c[2]) : x;
}

Tensor shrink(In c) {
  const Tensor x = c[0];
  return where(abs(x) > c.step.real("lambd", 0.5), x - sign(x) * c.step.real("bias", 0), 0)
      .to(x.dtype());
}

Tensor is_infinite(In c) {
  const Tensor x = c[0];
  const auto wants = [&](const char* which) { return c.step.integer(which, 1) != 0; };
  return isinf(x) & where(x > 0, wants("detect_positive"), wants("detect_negative"));
}

std::string lacks_type(const Plan& /*plan*/, const Step& step) {
  return dtype_for(step.integer("to", 0)) ? "" : "to " + type_name(step.integer("to", 0));
}

constexpr Operator elementwise_table[] = {
    {"Abs", "x", "", unary<abs>},
    {"Acos", "x", "", [](In c) { return atan2(other_side(c[0]), c[0]); }},
    {"Acosh", "x", "", [](In c) { return log(c[0] + sqrt(c[0] - 1) * sqrt(c[0] + 1)); }},
    {"Add", "xx", "", binary<add>},
    {"And", "xx", "", [](In c) { return c[0] & c[1]; }},
    {"Asin", "x", "", [](In c) { return atan2(c[0], other_side(c[0])); }},
    {"Asinh", "x", "", unary<asinh>},
    {"Atan", "x", "", unary<atan>},
    {"Atanh", "x", "", [](In c) { return (log1p(c[0]) - log1p(-c[0])) / 2; }},
    {"Cast", "p", "to saturate round_mode",
     [](In c) { return c[0].to(dtype_for(c.step.integer("to", 0)).value()); }, 1, lacks_type, 6},
    {"CastLike", "pt", "saturate round_mode", [](In c) { return c[0].to(c[1].dtype()); }},
    {"Ceil", "x", "", unary<ceil>},
    {"Celu", "x", "alpha",
     [](In c) { return elu(c[0] / c.step.real("alpha", 1)) * c.step.real("alpha", 1); }},
    {"Clip", "xss", "", clip},
    {"Cos", "x", "", unary<cos>},
    {"Cosh", "x", "", [](In c) { return (exp(c[0]) + exp(-c[0])) / 2; }},
    {"Div", "xx", "", divide},
    {"Elu", "x", "alpha", [](In c) { return elu(c[0], c.step.real("alpha", 1)); }},
    {"Equal", "xx", "", binary<eq>},
    {"Erf", "x", "", unary<erf>},
    {"Exp", "x", "", unary<exp>},
    {"Floor", "x", "", unary<floor>},
    {"Gelu", "x", "approximate=none|tanh",
     [](In c) { return c.step.word("approximate", "") == "tanh" ? gelu_tanh(c[0]) : gelu(c[0]); }},
    {"Greater", "xx", "", binary<gt>},
    {"GreaterOrEqual", "xx", "", binary<ge>},
    {"HardSigmoid", "x", "alpha beta", hard_sigmoid},
    {"HardSwish", "x", "", unary<hardswish>},
    {"IsInf", "x", "detect_negative detect_positive", is_infinite},
    {"IsNaN", "x", "", unary<isnan>},
    {"LeakyRelu", "x", "alpha", [](In c) { return leaky_relu(c[0], c.step.real("alpha", 0.01)); }},
    {"Less", "xx", "", binary<lt>},
    {"LessOrEqual", "xx", "", binary<le>},
    {"Log", "x", "", unary<log>},
    {"Max", "x*", "", folded<maximum>},
    {"Mean", "x*", "", [](In c) { return folded<add>(c) / c.step.inputs.size(); }},
    {"Min", "x*", "", folded<minimum>},
    {"Mish", "x", "", [](In c) { return c[0] * tanh(softplus(c[0])); }},
    {"Mod", "xx", "fmod", modulo},
    {"Mul", "xx", "", binary<mul>},
    {"Neg", "x", "", unary<neg>},
    {"Not", "x", "", unary<logical_not>},
    {"Or", "xx", "", [](In c) { return c[0] | c[1]; }},
    {"Pow", "xs", "", power},
    {"PRelu", "xw", "", [](In c) { return where(c[0] > 0, c[0], c[0] * c[1]); }, 1, nullptr, 7},
    {"Reciprocal", "x", "", unary<reciprocal>},
    {"Relu", "x", "", unary<relu>},
    {"Round", "x", "", unary<round>},
    {"Selu", "x", "alpha gamma",
     [](In c) {
       return elu(c[0], c.step.real("alpha", 1.6732632423543772)) *
              c.step.real("gamma", 1.0507009873554805);
     }},
    {"Shrink", "x", "bias lambd", shrink},
    {"Sigmoid", "x", "", unary<sigmoid>},
    {"Sign", "x", "", unary<sign>},
    {"Sin", "x", "", unary<sin>},
    {"Sinh", "x", "", [](In c) { return (expm1(c[0]) - expm1(-c[0])) / 2; }},
    {"Softplus", "x", "", unary<softplus>},
    {"Softsign", "x", "", [](In c) { return c[0] / (1 + abs(c[0])); }},
    {"Sqrt", "x", "", unary<sqrt>},
    {"Sub", "xx", "", binary<sub>},
    {"Sum", "x*", "", folded<add>},
    {"Swish", "x", "alpha", [](In c) { return c[0] * sigmoid(c[0] * c.step.real("alpha", 1)); }},
    {"Tan", "x", "", unary<tan>},
    {"Tanh", "x", "", unary<tanh>},
    {"ThresholdedRelu", "x", "alpha",
     [](In c) { return where(c[0] > c.step.real("alpha", 1), c[0], 0); }},
    {"Where", "xxx", "", [](In c) { return where(c[0], c[1], c[2]); }},
    {"Xor", "xx", "", binary<ne>},
};

}  // namespace

Operators elementwise_operators() { return elementwise_table; }

}  // namespace tensorlite::detail::onnx
