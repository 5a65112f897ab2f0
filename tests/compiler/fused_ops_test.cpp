// Normalisation, cross-entropy and recurrence against the same written out in float64.

#include <tensorlite/nn/losses.h>

#include "compiler/kernels.h"

namespace tensorlite::test {
namespace {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

/// The value, its first derivatives, and those of a sum of these.
Tensors with_derivatives(const Function& function, const Tensors& values, DType dtype) {
  Tensors in;
  for (const Tensor& value : values) {
    in.push_back(leaf(value, dtype));
  }
  Tensors all = grad(uneven_sum(function(in)), in);
  Tensor total = zeros({}, dtype);
  for (const Tensor& first : grad(uneven_sum(function(in)), in, {.create_graph = true})) {
    total = total + uneven_sum(first);
  }
  std::ranges::copy(grad(total, in), std::back_inserter(all));
  all.push_back(function(in));
  return all;
}

void expect_same_function(const Function& fused, const Function& plain, const Tensors& values) {
  const Tensors exact = with_derivatives(plain, values, float64);
  expect_all_near(with_derivatives(fused, values, float64), exact, 1e-9);
  expect_all_near(with_derivatives(fused, values, float32), exact, 5e-4);
  if (values[0].numel() == 0) {
    return;
  }
  const Weights model(Tensors(values.begin() + 1, values.end()));
  const auto loss = [&](const Weights& weights, const Batch& batch) {
    Tensors in{batch[0] * sum(square(weights[0])) / weights[0].numel()};
    std::ranges::copy(weights.tensors, std::back_inserter(in));
    return uneven_sum(fused(in));
  };
  const auto gradients = [&](Mode mode) {
    return make_trainer(mode, model, loss, {}).gradients({values[0]});
  };
  for (const Mode mode : {Mode::replayed, Mode::replicas}) {
    expect_all_near(gradients(mode), gradients(Mode::eager), 5e-4);
  }
}

Tensor standardised(const Tensor& x, const Axes& axes) {
  const Tensor centred = x - mean(x, axes, true);
  return centred / sqrt(mean(centred * centred, axes, true) + 1e-5);
}

template <class Layer>
Function with_parameters(const Layer& layer) {
  return [layer](const Tensors& in) {
    Layer own = layer;
    own.weight = in[1];
    if constexpr (requires { own.bias; }) {
      own.bias = in.size() > 2 ? in[2] : Tensor();
    }
    return own(in[0]);
  };
}

TEST(LayerNorm, IsItsFormula) {
  manual_seed(0);
  for (const Shape& shape : {Shape{7, 3}, Shape{5, 3, 37}, Shape{70, 130}, Shape{0, 4}}) {
    SCOPED_TRACE(to_string(shape));
    const std::int64_t width = shape.back();
    const auto plain = [](const Tensors& in) { return standardised(in[0], -1) * in[1] + in[2]; };
    expect_same_function(with_parameters(nn::LayerNorm(width)), plain,
                         {randn(shape) + 3, randn({width}), randn({width})});
  }
  expect_same_function(with_parameters(nn::LayerNorm(Shape{3, 5})),
                       [](const Tensors& in) {
                         return standardised(in[0], {1, 2}) * in[1];
                       },
                       {randn({4, 3, 5}), randn({3, 5})});
  EXPECT_EQ(nn::LayerNorm(4, {.bias = false}).parameters().size(), 1);
}

TEST(RMSNorm, IsItsFormula) {
  manual_seed(0);
  for (const Shape& shape : {Shape{3, 1}, Shape{5, 3, 37}, Shape{0, 4}}) {
    const auto plain = [](const Tensors& in) {
      return in[0] / sqrt(mean(in[0] * in[0], -1, true) + 0.01) * in[1];
    };
    expect_same_function(with_parameters(nn::RMSNorm(shape.back(), {.epsilon = 0.01})), plain,
                         {randn(shape), randn({shape.back()})});
  }
  EXPECT_THAT(nn::RMSNorm(2)(full({1, 2}, 0x1p-12)), IsCloseTo(full({1, 2}, 1 / std::sqrt(3.0))));
  EXPECT_EQ(nn::RMSNorm(2).state_dict().begin()->first, "weight");
  EXPECT_ERROR(nn::RMSNorm(2)(ones({3})), "RMSNorm", "float32[3]", "[2]");
}

TEST(GroupNorm, IsItsFormula) {
  manual_seed(0);
  for (const Shape& shape : {Shape{4, 6, 5}, Shape{3, 6, 7, 3}, Shape{0, 6, 2}}) {
    for (const std::int64_t groups : {1, 2, 6}) {
      const std::int64_t positions = Shape(shape.begin() + 2, shape.end()).numel();
      const auto plain = [&](const Tensors& in) {
        const Tensor normal =
            standardised(in[0].reshape({shape[0], groups, 6 / groups * positions}), 2);
        return (normal.reshape({shape[0], 6, positions}) * in[1].unsqueeze(1) + in[2].unsqueeze(1))
            .reshape(shape);
      };
      expect_same_function(with_parameters(nn::GroupNorm(groups, 6)), plain,
                           {randn(shape), randn({6}), randn({6})});
    }
  }
  EXPECT_ERROR(nn::GroupNorm(4, 6), "GroupNorm", "6 channels", "4");
  EXPECT_ERROR(nn::GroupNorm(2, 6)(ones({3, 4})), "GroupNorm", "float32[3, 4]", "[rows, 6");
}

TEST(BatchNorm, IsItsFormula) {
  manual_seed(0);
  const auto plain = [](const Tensors& in) {
    return standardised(in[0], {0, 2}) * in[1].unsqueeze(1) + in[2].unsqueeze(1);
  };
  expect_same_function(with_parameters(nn::BatchNorm(19, {.track_running_stats = false})), plain,
                       {randn({7, 19, 11}), randn({19}), randn({19})});
}

TEST(CrossEntropy, TakesTheClassesLast) {
  manual_seed(0);
  for (const Shape& shape : {Shape{9, 1}, Shape{3, 5, 67}, Shape{2, 3, 4, 5}, Shape{0, 3, 4}}) {
    SCOPED_TRACE(to_string(shape));
    const Tensor labels = randint(0, shape.back(), Shape(shape.begin(), shape.end() - 1));
    const auto fused = [&](const Tensors& in) {
      return cross_entropy(in[0] * in[1], labels, {.reduction = Reduction::none});
    };
    const auto plain = [&](const Tensors& in) {
      const Tensor logits = in[0] * in[1];
      return log(sum(exp(logits), -1)) - sum(logits * one_hot(labels, shape.back()), -1);
    };
    expect_same_function(fused, plain, {randn(shape), randn({shape.back()})});
  }
}

TEST(CrossEntropy, AsksWhichAxisWhenBothFit) {
  const Tensor logits = randn({2, 4, 4});
  const Tensor labels = randint(0, 4, {2, 4});
  EXPECT_ERROR(cross_entropy(logits, labels), "axis 1 or the last", "class_axis");
  const auto flat = [&](const Tensor& x) {
    return cross_entropy(x.flatten(0, 1), labels.flatten());
  };
  EXPECT_THAT(cross_entropy(logits, labels, {.class_axis = -1}), IsCloseTo(flat(logits)));
  EXPECT_THAT(cross_entropy(logits, labels, {.class_axis = 1}),
              IsCloseTo(flat(logits.transpose(1, 2))));
}

TEST(CrossEntropy, HoldsForMaskedAndHugeLogits) {
  const Tensor logits =
      tensor({1e30, 0.0, hidden, 0.0, hidden, 0.0}).reshape({2, 3}).set_requires_grad();
  const Tensor loss = cross_entropy(logits, tensor({0, 2}), {.reduction = Reduction::sum});
  EXPECT_NEAR(loss.item(), std::log(2), 1e-6);
  EXPECT_THAT(grad(loss, {logits})[0],
              IsCloseTo(tensor({0.0, 0.0, 0.0, 0.5, 0.0, -0.5}).reshape({2, 3})));
}

TEST(Recurrence, HasSecondDerivativesThroughEachResult) {
  manual_seed(0);
  const Tensor lengths = tensor({3, 1});
  const auto check = [&](const auto& layer) {
    const auto function = [&](const Tensors& in) {
      const nn::RecurrentResult result = layer(in[0], lengths);
      const Tensor total = uneven_sum(result.output) + uneven_sum(result.state.hidden);
      return result.state.cell.defined() ? total + uneven_sum(result.state.cell) : total;
    };
    const GradcheckResult result =
        gradcheck(function, {leaf(randn({2, 3, 2}), float64)}, {.order = 2});
    EXPECT_TRUE(result) << result.message;
  };
  check(nn::LSTM(2, 3, {.bidirectional = true}).to(float64));
  check(nn::GRU(2, 3, {.layers = 2}).to(float64));
}

}  // namespace
}  // namespace tensorlite::test
