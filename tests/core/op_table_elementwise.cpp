#include <tensorlite/core/creation.h>

#include <cmath>

#include "op_table.h"

namespace tensorlite::test {
namespace {

const std::vector<std::vector<Shape>> unary_shapes = {
    {{5, 3}}, {{}}, {{1}}, {{0}}, {{3, 0, 2}}, {{67}}, {{7, 33}}, {{2, 3, 1, 2, 2, 3}}, {{1031}}};
const std::vector<std::vector<Shape>> binary_shapes = {
    {{5, 3}, {5, 3}}, {{}, {}},          {{4, 3}, {3}},
    {{4, 1}, {1, 3}}, {{}, {5}},         {{5, 2}, {}},
    {{0, 3}, {3}},    {{2, 0}, {2, 1}},  {{67}, {67}},
    {{7, 33}, {33}},  {{7, 33}, {7, 1}}, {{3, 1, 2}, {2, 1}},
    {{1031}, {1}},    {{4, 4}, {4}},     {{2, 3, 1, 2, 2, 3}, {3, 2, 1, 2, 1}}};
const std::vector<std::vector<Shape>> ternary_shapes = {
    {{5, 3}, {5, 3}, {5, 3}}, {{4, 1}, {3}, {}},       {{}, {}, {}},
    {{0, 3}, {3}, {1}},       {{7, 33}, {33}, {7, 1}}, {{3}, {2, 1}, {2, 2, 3}}};

constexpr Domain positive{1, 9};
constexpr Domain wide{-20, 20};

struct UnaryRow {
  const char* name;
  Tensor (*call)(const Tensor&);
  double (*reference)(double);
  Gives gives = Gives::floating;
  Domain domain{};
  double cancellation = 0;
};

struct BinaryRow {
  const char* name;
  Tensor (*call)(const Operand&, const Operand&);
  double (*reference)(double, double);
  Gives gives = Gives::same;
  Domain left{};
  Domain right{};
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double larger(double a, double b) { return std::isnan(a) || a > b ? a : b; }
double smaller(double a, double b) { return std::isnan(a) || a < b ? a : b; }
double truth(bool value) { return value ? 1 : 0; }

double python_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

double python_quotient(double a, double b) {
  if (b == 0) {
    return a / b;
  }
  const double rest = std::fmod(a, b);
  return std::round((a - rest) / b) - truth(rest != 0 && (rest < 0) != (b < 0));
}

const UnaryRow unary_rows[] = {
    {"neg", neg, [](double x) { return -x; }, Gives::same},
    {"abs", abs, [](double x) { return std::abs(x); }, Gives::same},
    {"sign", sign, [](double x) { return truth(x > 0) - truth(x < 0); }, Gives::same},
    {"square", square, [](double x) { return x * x; }, Gives::same},
    {"floor", floor, [](double x) { return std::floor(x); }, Gives::same},
    {"ceil", ceil, [](double x) { return std::ceil(x); }, Gives::same},
    {"round", round, [](double x) { return std::nearbyint(x); }, Gives::same},
    {"relu", relu, [](double x) { return larger(x, 0); }, Gives::same},
    {"reciprocal", reciprocal, [](double x) { return 1 / x; }, Gives::floating, positive},
    {"sqrt", sqrt, [](double x) { return std::sqrt(x); }, Gives::floating, positive},
    {"rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, Gives::floating, positive},
    {"exp", exp, [](double x) { return std::exp(x); }},
    {"expm1", expm1, [](double x) { return std::expm1(x); }},
    {"log", log, [](double x) { return std::log(x); }, Gives::floating, {0.1, 9}},
    {"log1p", log1p, [](double x) { return std::log1p(x); }, Gives::floating, {-0.9, 9}},
    {"sin", sin, [](double x) { return std::sin(x); }, Gives::floating, wide, 0.1},
    {"cos", cos, [](double x) { return std::cos(x); }, Gives::floating, wide, 0.1},
    {"tan", tan, [](double x) { return std::tan(x); }, Gives::floating, {-1.4, 1.4}},
    {"atan", atan, [](double x) { return std::atan(x); }, Gives::floating, wide},
    {"erf", erf, [](double x) { return std::erf(x); }},
    {"tanh", tanh, [](double x) { return std::tanh(x); }, Gives::floating, {-6, 6}},
    {"sigmoid", sigmoid, logistic, Gives::floating, wide},
    {"softplus", softplus,
     [](double x) { return larger(x, 0) + std::log1p(std::exp(-std::abs(x))); }, Gives::floating,
     wide},
    {"silu", silu, [](double x) { return x * logistic(x); }, Gives::floating, wide},
    {"gelu",
     gelu,
     [](double x) { return x / 2 * std::erfc(-x / std::sqrt(2.0)); },
     Gives::floating,
     {-6, 6},
     0.2},
    {"elu", [](const Tensor& x) { return elu(x, 0.75); },
     [](double x) { return x > 0 ? x : 0.75 * std::expm1(x); }},
    {"leaky_relu", [](const Tensor& x) { return leaky_relu(x, 0.125); },
     [](double x) { return x > 0 ? x : 0.125 * x; }},
    {"isnan", isnan, [](double x) { return truth(std::isnan(x)); }, Gives::flags},
    {"isinf", isinf, [](double x) { return truth(std::isinf(x)); }, Gives::flags},
    {"isfinite", isfinite, [](double x) { return truth(std::isfinite(x)); }, Gives::flags},
    {"logical_not", logical_not, [](double x) { return truth(x == 0); }, Gives::flags},
    {"clamp_numbers", [](const Tensor& x) { return clamp(x, -1, 2); },
     [](double x) { return smaller(larger(x, -1), 2); }, Gives::same},
    {"clamp_min", [](const Tensor& x) { return clamp_min(x, -1); },
     [](double x) { return larger(x, -1); }, Gives::same},
    {"clamp_max", [](const Tensor& x) { return clamp_max(x, 1); },
     [](double x) { return smaller(x, 1); }, Gives::same},
    {"cube", [](const Tensor& x) { return pow(x, 3); }, [](double x) { return x * x * x; },
     Gives::same},
    {"power_zero", [](const Tensor& x) { return pow(x, 0); }, [](double) { return 1.0; },
     Gives::same},
    {"zeros_like", zeros_like, [](double) { return 0.0; }, Gives::same},
    {"ones_like", ones_like, [](double) { return 1.0; }, Gives::same},
    {"full_like", [](const Tensor& x) { return full_like(x, -7); }, [](double) { return -7.0; },
     Gives::same},
    {"to_bool", [](const Tensor& x) { return x.to(boolean); },
     [](double x) { return truth(x != 0); }, Gives::flags},
};

const BinaryRow binary_rows[] = {
    {"add", add, [](double a, double b) { return a + b; }},
    {"sub", sub, [](double a, double b) { return a - b; }},
    {"mul", mul, [](double a, double b) { return a * b; }},
    {"div", div, [](double a, double b) { return a / b; }, Gives::floating, {}, positive},
    {"floor_divide", floor_divide, python_quotient, Gives::same, wide, positive},
    {"floor_divide_negative", floor_divide, python_quotient, Gives::same, wide, {-9, -1}},
    {"remainder", remainder, python_remainder, Gives::same, wide, positive},
    {"remainder_negative", remainder, python_remainder, Gives::same, wide, {-9, -1}},
    {"pow", pow, [](double a, double b) { return std::pow(a, b); }, Gives::same, {0.5, 4}, {0, 4}},
    {"atan2", atan2, [](double y, double x) { return std::atan2(y, x); }, Gives::floating},
    {"maximum", maximum, larger},
    {"minimum", minimum, smaller},
    {"eq", eq, [](double a, double b) { return truth(a == b); }, Gives::flags},
    {"ne", ne, [](double a, double b) { return truth(a != b); }, Gives::flags},
    {"lt", lt, [](double a, double b) { return truth(a < b); }, Gives::flags},
    {"le", le, [](double a, double b) { return truth(a <= b); }, Gives::flags},
    {"gt", gt, [](double a, double b) { return truth(a > b); }, Gives::flags},
    {"ge", ge, [](double a, double b) { return truth(a >= b); }, Gives::flags},
};

/// A reference that applies `function` to the broadcast inputs; it gets 0 for those it lacks.
std::function<Array(const Arrays&)> each(std::function<double(double, double, double)> function) {
  return [function = std::move(function)](const Arrays& in) {
    Shape shape;
    for (const Array& input : in) {
      shape = broadcast(shape, input.shape);
    }
    return Array::generate(shape, [&](const Index& at) {
      return function(in[0][at], in.size() > 1 ? in[1][at] : 0, in.size() > 2 ? in[2][at] : 0);
    });
  };
}

void add_unary(OpTable& table, const UnaryRow& row) {
  table.push_back({.name = row.name,
                   .call = [row](const Tensors& in) { return row.call(in[0]); },
                   .reference = each([row](double x, double, double) { return row.reference(x); }),
                   .shapes = unary_shapes,
                   .domains = {row.domain},
                   .gives = row.gives,
                   .differentiable = row.gives != Gives::flags,
                   .specials = Specials::crossed,
                   .cancellation = row.cancellation});
}

/// Adds the op between tensors, and with a number on either side.
void add_binary(OpTable& table, const BinaryRow& row) {
  OpCase op{.name = row.name,
            .call = [row](const Tensors& in) { return row.call(in[0], in[1]); },
            .reference = each([row](double a, double b, double) { return row.reference(a, b); }),
            .shapes = binary_shapes,
            .domains = {row.left, row.right},
            .gives = row.gives,
            .differentiable = row.gives != Gives::flags,
            .specials = Specials::crossed};
  table.push_back(op);

  op.shapes = {{{5, 3}}, {{}}, {{0}}, {{67}}};
  op.name = std::string(row.name) + "_by_number";
  op.call = [row](const Tensors& in) { return row.call(in[0], 2); };
  op.reference = each([row](double a, double, double) { return row.reference(a, 2); });
  table.push_back(op);

  op.name = std::string(row.name) + "_of_number";
  op.call = [row](const Tensors& in) { return row.call(2, in[0]); };
  op.reference = each([row](double b, double, double) { return row.reference(2, b); });
  op.domains = {row.right};
  table.push_back(op);
}

void add_selections(OpTable& table) {
  table.push_back({.name = "where",
                   .call = [](const Tensors& in) { return where(in[0], in[1], in[2]); },
                   .reference = each([](double c, double a, double b) { return c != 0 ? a : b; }),
                   .shapes = ternary_shapes,
                   .domains = {mask}});
  table.push_back({.name = "where_number",
                   .call = [](const Tensors& in) { return where(in[0], 2, in[1]); },
                   .reference = each([](double c, double b, double) { return c != 0 ? 2 : b; }),
                   .shapes = binary_shapes,
                   .domains = {mask}});
  table.push_back(
      {.name = "clamp",
       .call = [](const Tensors& in) { return clamp(in[0], in[1], in[2]); },
       .reference = each([](double x, double a, double b) { return smaller(larger(x, a), b); }),
       .shapes = ternary_shapes,
       .domains = {{}, {-2, 1}, {-1, 2}}});
}

void add_logic(OpTable& table) {
  table.push_back({.name = "logical_and",
                   .call = [](const Tensors& in) { return logical_and(in[0], in[1]); },
                   .reference = each([](double a, double b, double) { return truth(a * b != 0); }),
                   .shapes = binary_shapes,
                   .domains = {mask, mask},
                   .gives = Gives::flags,
                   .differentiable = false});
  table.push_back(
      {.name = "logical_or",
       .call = [](const Tensors& in) { return logical_or(in[0], in[1]); },
       .reference = each([](double a, double b, double) { return truth(a != 0 || b != 0); }),
       .shapes = binary_shapes,
       .domains = {mask, {-1, 1}},
       .gives = Gives::flags,
       .differentiable = false});
  table.push_back({.name = "to_int64",
                   .call = [](const Tensors& in) { return in[0].to(int64); },
                   .reference = each([](double x, double, double) { return std::trunc(x); }),
                   .shapes = unary_shapes,
                   .gives = Gives::positions,
                   .differentiable = false,
                   .specials = Specials::none});
}

}  // namespace

void add_elementwise_ops(OpTable& table) {
  for (const UnaryRow& row : unary_rows) {
    add_unary(table, row);
  }
  for (const BinaryRow& row : binary_rows) {
    add_binary(table, row);
  }
  add_selections(table);
  add_logic(table);
}

}  // namespace tensorlite::test
