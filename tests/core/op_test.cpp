#include <tensorlite/autograd/autograd.h>
#include <tensorlite/autograd/gradcheck.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/train/trainer.h>

#include <cmath>
#include <random>

#include "device_under_test.h"
#include "op_table.h"
#include "support/matchers.h"
#include "support/models.h"

namespace tensorlite::test {
namespace {

enum class Layout : std::uint8_t { contiguous, transposed, stepped, repeated };
constexpr int layout_count = 4;

const OpTable& op_table() {
  static const OpTable table = [] {
    OpTable rows;
    add_elementwise_ops(rows);
    add_reductions(rows);
    add_shape_ops(rows);
    add_arranging_ops(rows);
    return rows;
  }();
  return table;
}

/// The relative error allowed in a result of `dtype`.
double precision(DType dtype) {
  switch (dtype) {
    case float64:
      return 1e-12;
    case float32:
      return 4e-6;
    case bfloat16:
      return 1.6e-2;
    default:
      return 0;
  }
}

DType result_dtype(Gives gives, DType values) {
  switch (gives) {
    case Gives::floating:
      return is_floating(values) ? values : float32;
    case Gives::total:
      return is_floating(values) ? values : int64;
    case Gives::flags:
      return boolean;
    case Gives::positions:
      return int64;
    default:
      return values;
  }
}

std::string describe(const Tensors& inputs) {
  std::string words;
  for (const Tensor& input : inputs) {
    words += "\n" + to_string(input) + " with strides " + to_string(input.strides());
  }
  return words;
}

/// Uneven factors that tell the elements of a result apart.
Tensor uneven(const Shape& shape, DType dtype) {
  double angle = 0;
  return tensor(Array::generate(shape, [&](const Index&) { return std::sin(++angle); }).values,
                shape)
      .to(dtype)
      .to(device_under_test());
}

/// The same to 1e-4 of the largest element, with an undefined gradient taken as zero.
void expect_same_gradient(const Tensor& actual, const Tensor& expected, const Tensor& input) {
  const Tensor wanted = expected.defined() ? expected : zeros_like(input);
  double largest = 0.1;
  for (const double value : wanted.to_vector<double>()) {
    largest = std::max(largest, std::abs(value));
  }
  EXPECT_THAT(actual.defined() ? actual : zeros_like(input), IsCloseTo(wanted, 0, 1e-4 * largest));
}

class Op : public ::testing::TestWithParam<std::size_t> {
 protected:
  [[nodiscard]] Domain domain(std::size_t input) const {
    return input < op.domains.size() ? op.domains[input] : Domain{};
  }
  [[nodiscard]] bool is_value(std::size_t input) const {
    return domain(input).kind == Domain::Kind::value;
  }

  Tensor draw(const Shape& shape, const Domain& from, DType values) {
    const DType index = values == float64 || values == int64 ? int64 : int32;
    const DType other = from.kind == Domain::Kind::index ? index : boolean;
    const DType dtype = from.kind == Domain::Kind::value ? values : other;
    std::uniform_real_distribution<double> uniform(from.low, from.high);
    std::vector<double> drawn(shape.numel());
    for (double& value : drawn) {
      value = is_floating(dtype) ? uniform(random) : std::trunc(uniform(random));
    }
    return tensor(drawn, shape).to(dtype).to(device_under_test());
  }

  Tensor draw(Shape shape, const Domain& from, DType values, Layout layout) {
    if (shape.empty() || layout == Layout::contiguous) {
      return draw(shape, from, values);
    }
    const Shape wanted = shape;
    if (layout == Layout::transposed) {
      std::swap(shape[0], shape.back());
      return draw(shape, from, values).transpose(0, -1);
    }
    if (layout == Layout::stepped) {
      shape.back() = 2 * shape.back() + 3;
      return draw(shape, from, values).slice(-1, 1, 2 * wanted.back() + 1, 2);
    }
    shape[random() % shape.size()] = 1;
    return draw(shape, from, values).expand(wanted);
  }

  /// Inputs whose layouts start at `first` and advance by `turn`.
  Tensors inputs(const std::vector<Shape>& shapes, DType values, int first = 0, int turn = 0) {
    Tensors drawn;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const auto layout = static_cast<Layout>((first + turn * i) % layout_count);
      drawn.push_back(draw(shapes[i], domain(i), values, layout));
    }
    return drawn;
  }

  /// Turns gradients on for the values among `tensors`, and returns those.
  [[nodiscard]] Tensors track(const Tensors& tensors) const {
    Tensors values;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (is_value(i)) {
        values.push_back(tensors[i].set_requires_grad());
      }
    }
    return values;
  }

  void expect_reference(const Tensors& tensors, DType values) const {
    Arrays arrays;
    for (const Tensor& input : tensors) {
      arrays.push_back({input.shape(), input.to_vector<double>()});
    }
    Array expected = op.reference(arrays);
    const DType dtype = result_dtype(op.gives, values);
    for (double& value : expected.values) {
      value = dtype == float32 ? static_cast<float>(value) : value;
    }
    const Tensor actual = op.call(tensors);
    ASSERT_EQ(actual.dtype(), dtype) << describe(tensors);
    ASSERT_EQ(actual.device(), device_under_test());
    // Kernels may flush results that are too small to be normal.
    const double least = dtype == float64 ? 1e-305 : 1e-35;
    ASSERT_THAT(actual, IsCloseTo(tensor(expected.values, expected.shape), precision(dtype),
                                  least + precision(dtype) * op.cancellation))
        << describe(tensors);
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      ASSERT_THAT(tensors[i], IsCloseTo(tensor(arrays[i].values, arrays[i].shape), 0, 0));
    }
  }

  void expect_crossed_specials(DType dtype) const {
    const std::vector<double> specials = {
        0,     -0.0,  1,       -1,   0.5,   -0.5, 1.5,   2,   2.5,  -2.5,        -3,  1e-6,
        -1e-6, 1e-20, 17,      -17,  50,    -50,  88,    -87, 100,  -100,        700, -700,
        1e4,   -1e4,  8388609, 1e10, -1e10, 1e30, -1e30, inf, -inf, not_a_number};
    const Tensor column = tensor(specials, {-1, 1}).to(dtype).to(device_under_test());
    expect_reference(op.shapes[0].size() == 1 ? Tensors{column} : Tensors{column, column.t()},
                     dtype);
  }

  void expect_planted_specials(DType dtype) {
    for (const std::vector<Shape>& shapes : op.shapes) {
      for (const double special : {not_a_number, inf, -inf}) {
        const Tensors tensors = inputs(shapes, dtype);
        const std::size_t chosen = random() % tensors.size();
        if (const Tensor flat = tensors[chosen].flatten(); is_value(chosen) && flat.numel() > 0) {
          flat[static_cast<std::int64_t>(random() % flat.numel())].fill_(special);
          ASSERT_NO_FATAL_FAILURE(expect_reference(tensors, dtype));
        }
      }
    }
  }

  /// The op inside a Trainer. Inputs with as many rows as the first come from the batch, and each
  /// value has a parameter added to it or is one.
  void expect_same_in_a_step(const Tensors& tensors, const Strategy& strategy) const {
    const auto has_rows = [&](const Tensor& x) {
      return x.dim() > 0 && x.size(0) == tensors[0].size(0);
    };
    Tensors initial;
    Batch batch;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const Tensor& x = tensors[i];
      batch.push_back(has_rows(x) ? x : tensors[0]);
      const Tensor none =
          zeros(is_value(i) && has_rows(x) ? x[0].shape() : Shape{}, float32, x.device());
      initial.push_back(is_value(i) && !has_rows(x) ? x.clone() : none);
    }
    initial.push_back(ones({}, float32, device_under_test()));
    const Tensor factors = uneven(op.call(tensors).shape(), float32);
    const auto loss = [&](const Weights& weights, const Batch& rows) {
      Tensors in;
      for (std::size_t i = 0; i < tensors.size(); ++i) {
        if (has_rows(tensors[i])) {
          in.push_back(is_value(i) ? rows[i] + weights[i] : rows[i]);
        } else {
          in.push_back(is_value(i) ? weights[i] : tensors[i]);
        }
      }
      return sum(op.call(in).to(float32) * weights[tensors.size()] * factors);
    };
    const Weights weights(initial);
    const Tensors expected = grad(loss(weights, batch), initial, {.allow_unused = true});
    const Tensors actual = Trainer(weights, loss, {.strategy = strategy}).gradients(batch);
    for (std::size_t i = 0; i < initial.size(); ++i) {
      expect_same_gradient(actual[i], expected[i], initial[i]);
    }
  }

  const OpCase& op = op_table()[GetParam()];
  std::mt19937 random{7};
};

TEST_P(Op, MatchesItsReference) {
  for (const DType dtype : {float32, float64, bfloat16, int32, int64}) {
    if (!is_floating(dtype) && !op.takes_integers) {
      continue;
    }
    for (const std::vector<Shape>& shapes : op.shapes) {
      for (int first = 0; first < layout_count; ++first) {
        ASSERT_NO_FATAL_FAILURE(expect_reference(inputs(shapes, dtype, first, first % 2), dtype));
      }
    }
  }
  for (const DType dtype : {float32, float64}) {
    if (op.specials == Specials::crossed) {
      expect_crossed_specials(dtype);
    } else if (op.specials == Specials::planted) {
      expect_planted_specials(dtype);
    }
  }
}

TEST_P(Op, HasTheDerivativesOfFiniteDifferences) {
  for (const std::vector<Shape>& shapes : op.shapes) {
    if (shapes[0].numel() > 40) {
      continue;
    }
    for (const Layout layout : {Layout::contiguous, Layout::transposed}) {
      const Tensors tensors = inputs(shapes, float64, static_cast<int>(layout));
      static_cast<void>(track(tensors));
      if (!op.differentiable) {
        ASSERT_FALSE(op.call(tensors).requires_grad());
        continue;
      }
      const GradcheckResult result = gradcheck(op.call, tensors, {.order = 2});
      ASSERT_TRUE(result.passed) << result.message << describe(tensors);
    }
  }
}

TEST_P(Op, HasTheSameGradientsInFloat32AndInAStep) {
  for (const std::vector<Shape>& shapes : op.shapes) {
    const Tensors narrow = inputs(shapes, float32);
    SCOPED_TRACE(describe(narrow));
    if (!shapes[0].empty() && shapes[0][0] > 0) {
      for (const auto& [name, strategy] : strategies_under_test()) {
        SCOPED_TRACE(name);
        expect_same_in_a_step(narrow, strategy);
      }
    }
    Tensors wide;
    for (std::size_t i = 0; i < narrow.size(); ++i) {
      wide.push_back(is_value(i) ? narrow[i].to(float64) : narrow[i]);
    }
    const auto gradients = [&](const Tensors& tensors) {
      const Tensors values = track(tensors);
      const Tensor output = op.call(tensors);
      const GradOptions options{.grad_output = uneven(output.shape(), output.dtype()),
                                .allow_unused = true};
      return output.requires_grad() ? grad(output, values, options) : Tensors();
    };
    const Tensors expected = gradients(wide);
    const Tensors actual = gradients(narrow);
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      expect_same_gradient(actual[i], expected[i], track(narrow)[i]);
    }
    ASSERT_FALSE(HasFailure());
  }
}

INSTANTIATE_TEST_SUITE_P(Table, Op, ::testing::Range<std::size_t>(0, op_table().size()),
                         [](const auto& row) { return op_table()[row.param].name; });

}  // namespace
}  // namespace tensorlite::test
