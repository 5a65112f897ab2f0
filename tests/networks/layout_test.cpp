// In a compiled program, images keep their channels last. No op's values may depend on that.

#include <tensorlite/nn/activations.h>
#include <tensorlite/nn/layers.h>
#include <tensorlite/nn/sequential.h>

#include "networks/support.h"

namespace tensorlite::test {
namespace {

/// `a` and `b` are results of convolutions, [6, 5, 4, 3]; `c` has that shape and is row-major.
struct Use {
  const char* name;
  Tensor (*call)(const Tensor& a, const Tensor& b, const Tensor& c);
};

#define USE(name, expression)                                                  \
  Use {                                                                        \
    name,                                                                      \
        []([[maybe_unused]] const Tensor& a, [[maybe_unused]] const Tensor& b, \
           [[maybe_unused]] const Tensor& c) -> Tensor { return expression; }  \
  }

const Use uses[] = {
    USE("unary", tanh(relu(a) - 1)),
    USE("binary", a* b + a),
    USE("mixed", (a + c) * (c - b)),
    USE("by_channel", a* c[0].slice(1, 0, 1).slice(2, 0, 1)),
    USE("by_row", a + mean(b, {1, 2, 3}, true)),
    USE("by_column", a* c[0][0][0]),
    USE("broadcast_up", a* stack({c, b})),
    USE("where", where(a > b, c, a)),
    USE("converted", a.to(float64).to(float32) + (b > 0).to(int64)),
    USE("dropout", dropout(a, 0.5)),
    USE("sum_all", sum(a* b)),
    USE("sum_rows", sum(a, 0)),
    USE("sum_channels", sum(a, 1, true) * b),
    USE("sum_height", sum(a, 2)),
    USE("mean_image", mean(a, {2, 3})),
    USE("variance_by_channel", var(a, {0, 2, 3}, true) + b),
    USE("sum_channels_and_width", sum(a, {1, 3})),
    USE("product", prod(a, 3)),
    USE("largest", amax(a, {2, 3}) + amin(b, {3, 2})),
    USE("position", argmax(a, 1) * b.select(1, 0) + argmin(a, 2, true).select(1, 0) + argmax(a)),
    USE("softmax", softmax(a, 1) + log_softmax(b)),
    USE("cumsum", cumsum(a, 1) + cumsum(b, 2)),
    USE("cat_rows", cat({a, b})),
    USE("cat_channels", relu(cat({a, b.slice(1, 1, 3), a}, 1))),
    USE("cat_width", cat({a, b}, 3)),
    USE("cat_mixed", cat({a, c}, 1) * cat({c, b}, 1)),
    USE("stack", stack({a, b}, 2)),
    USE("flatten", relu(a).flatten(1)),
    USE("reshape", a.reshape({6, 20, 3}) * b.reshape({6, 5, 12}).reshape({6, 20, 3})),
    USE("slices", a.slice(1, 0, 5, 2).slice(2, 1) * b.slice(1, 2).slice(2, 0, 3)),
    USE("transposed", exp(a.transpose(2, 3)) + b.permute({0, 1, 3, 2})),
    USE("matmul", matmul(a, b.transpose(2, 3))),
    USE("linear", linear(a, c[0][0])),
    USE("gather", gather(a, 1, argmax(b, 1, true))),
    USE("index_select", index_select(a, 1, tensor({4, 0, 4}))),
    USE("cross_entropy", cross_entropy(a, argmax(b, 1))),
    USE("pooled", max_pool2d(a + c, 2) + avg_pool2d(b, 2)),
    USE("add_in_place", (a += c) * b),
    USE("scale_in_place", ((a + 1) *= b) + c),
    USE("copy_into", a.copy_(c) * b),
    USE("copy_from", (c * 2).copy_(a)),
    USE("fill_slice", (a.detach().slice(1, 1, 3).fill_(7), a.detach() * b)),
};

/// Uses every weight, so that each has a gradient.
Tensor objective(const Tensor& result, const std::vector<Tensor>& weights) {
  const Tensor seed = sin(arange(result.numel())).reshape(result.shape());
  return sum(result * seed) + sum(weights[0]) + sum(weights[1]) + sum(weights[2]);
}

using ChannelsLast = ::testing::TestWithParam<Use>;

TEST_P(ChannelsLast, GivesTheValuesAndGradientsOfRowMajorTensors) {
  const Tensor x = randn({6, 2, 4, 3});
  const Weights model({0.3 * randn({5, 2, 3, 3}), randn({5, 2, 1, 1}), randn({5, 4, 3})});
  const auto use = [&](const Tensor& input) {
    const auto convolve = [&](const Tensor& weight) {
      return conv2d(input, weight, {}, {.padding = weight.size(2) / 2});
    };
    const Tensor c = (input.slice(1, 0, 1) * model[2]).contiguous();
    return GetParam().call(convolve(model[0]), convolve(model[1]), c);
  };
  const auto gradients = [&](Mode mode) {
    const auto loss = [&](const Weights& weights, const Batch& batch) {
      return objective(use(batch[0]), weights.tensors);
    };
    return make_trainer(mode, model, loss, {.seed = 1}).gradients({x});
  };
  const std::vector<Tensor> expected = gradients(Mode::eager);
  expect_all_near(gradients(Mode::replayed), expected);
  SCOPED_TRACE("on replicas");
  expect_all_near(gradients(Mode::replicas), expected);
}

INSTANTIATE_TEST_SUITE_P(Ops, ChannelsLast, ::testing::ValuesIn(uses),
                         [](const auto& test) { return std::string(test.param.name); });

/// Parallel branches, as in an Inception block.
struct Branches : nn::Module<Branches> {
  nn::Sequential narrow{nn::Conv2d(16, 8, 1, {.bias = false}), nn::BatchNorm(8), nn::ReLU()};
  nn::Sequential wide{nn::Conv2d(16, 5, 1), nn::ReLU(), nn::Conv2d(5, 19, 3, {.padding = 1})};
  nn::Sequential pooled{nn::MaxPool2d(3, {.stride = 1, .padding = 1}), nn::Conv2d(16, 4, 1)};

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    return cat({narrow(x), wide(x), pooled(x)}, 1);
  }
  void members(nn::Members& members) {
    members.module("narrow", narrow);
    members.module("wide", wide);
    members.module("pooled", pooled);
  }
};

/// Whatever is fused in float32, the gradients are those of an eager float64 network.
void expect_fused_gradients(const nn::Sequential& model, const Shape& images) {
  const Batch batch{randn(images), randint(0, 10, {images[0]})};
  const nn::Sequential exact = model.to(float64);
  const std::vector<Tensor> expected =
      grad(cross_entropy(exact(batch[0].to(float64)), batch[1]), exact.parameters());
  const auto loss = [](const nn::Sequential& network, const Batch& rows) {
    return cross_entropy(network(rows[0]), rows[1]);
  };
  for (const Strategy& strategy :
       {one_thread(), Strategy(OneDeviceStrategy({.threads = 2})), mirrored(3)}) {
    SCOPED_TRACE(strategy.name() + " on threads: " + std::to_string(strategy.threads()));
    Trainer trainer(model, loss, {.strategy = strategy});
    expect_all_near(trainer.gradients(batch), expected, 1e-4);
    EXPECT_THAT(trainer.report().notes, ::testing::IsEmpty());
    model.eval();
    EXPECT_THAT(trainer.predict(batch[0]), IsNear(model(batch[0])));
  }
}

TEST(ImageNetwork, PlainOneHasItsEagerGradients) {
  manual_seed(0);
  const nn::Sequential model{nn::Conv2d(1, 32, 3, {.padding = 1}),
                             nn::ReLU(),
                             nn::MaxPool2d(2),
                             nn::Conv2d(32, 64, 3, {.padding = 1}),
                             nn::ReLU(),
                             nn::MaxPool2d(2),
                             nn::Flatten(),
                             nn::Linear(576, 24),
                             nn::ReLU(),
                             nn::Linear(24, 10)};
  expect_fused_gradients(model, {7, 1, 14, 12});
}

TEST(ImageNetwork, GroupedOneHasItsEagerGradients) {
  manual_seed(0);
  const nn::Sequential model{nn::Conv2d(6, 6, 3, {.padding = 1, .groups = 6}),
                             nn::ReLU(),
                             nn::Conv2d(6, 18, 2, {.groups = 3, .bias = false}),
                             nn::ReLU(),
                             nn::Conv2d(18, 10, 3, {.stride = 2}),
                             nn::GlobalMaxPool()};
  expect_fused_gradients(model, {7, 6, 7, 7});
}

TEST(ImageNetwork, BranchedOneHasItsEagerGradients) {
  manual_seed(0);
  const nn::Sequential model{nn::Conv2d(3, 16, 3), nn::ReLU(),          Branches(),
                             nn::AvgPool2d(2),     nn::GlobalAvgPool(), nn::Linear(31, 10)};
  expect_fused_gradients(model, {7, 3, 12, 11});
}

}  // namespace
}  // namespace tensorlite::test
