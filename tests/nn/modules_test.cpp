#include <tensorlite/autograd/autograd.h>
#include <tensorlite/autograd/gradcheck.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/activations.h>
#include <tensorlite/nn/layers.h>
#include <tensorlite/nn/normalization.h>
#include <tensorlite/nn/sequential.h>

#include <cmath>

#include "support/matchers.h"
#include "support/models.h"

namespace tensorlite::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Key;
using ::testing::Not;

static_assert(!std::is_constructible_v<nn::Sequential, nn::Linear, nn::ReLU>);
static_assert(!std::is_constructible_v<nn::Sequential, nn::Linear>);
static_assert(!std::is_assignable_v<nn::Linear, nn::Linear>);
static_assert(!std::is_assignable_v<nn::Sequential, nn::Sequential>);

struct Tied : nn::Module<Tied> {
  nn::Linear encode{3, 3};
  nn::Linear decode{3, 3, {.bias = false}};
  nn::BatchNorm norm{3};

  Tied() { decode.weight = encode.weight; }
  [[nodiscard]] Tensor forward(const Tensor& x) const { return decode(norm(encode(x))); }
  void members(nn::Members& members) {
    members.module("encode", encode);
    members.module("decode", decode);
    members.module("norm", norm);
  }
};

template <class Layer>
void expect_right_derivatives(const Layer& layer, const Shape& input) {
  const Layer wide = layer.to(float64);
  std::vector<Tensor> inputs = wide.parameters();
  inputs.push_back(randn(input, float64).set_requires_grad());
  const GradcheckResult result = gradcheck(
      [&](const std::vector<Tensor>& in) { return wide(in.back()); }, inputs, {.order = 2});
  EXPECT_TRUE(result.passed) << result.message;
}

template <class Layer>
void randomise(const Layer& layer) {
  const auto guard = no_grad();
  for (const Tensor& parameter : layer.parameters()) {
    parameter.copy_(randn_like(parameter));
  }
}

TEST(Module, ListsMembersUnderPyTorchsNames) {
  const Tied net;
  EXPECT_THAT(net.state_dict(),
              ElementsAre(Key("decode.weight"), Key("encode.bias"), Key("encode.weight"),
                          Key("norm.bias"), Key("norm.num_batches_tracked"),
                          Key("norm.running_mean"), Key("norm.running_var"), Key("norm.weight")));
  EXPECT_THAT(net.named_parameters(), ElementsAre(Key("encode.weight"), Key("encode.bias"),
                                                  Key("norm.weight"), Key("norm.bias")));
  EXPECT_EQ(net.parameters().size(), 4);
  EXPECT_EQ(net.buffers().size(), 3);
}

TEST(Module, CopiesShareAndClonesKeepTiesFreezingAndMode) {
  const Tied net;
  net.encode.bias.set_requires_grad(false);
  net.norm.eval();
  const Tied clone = net.clone();
  EXPECT_THAT(clone.state_dict(), IsExactly(net.state_dict()));
  EXPECT_TRUE(clone.decode.weight.is_same(clone.encode.weight));
  EXPECT_TRUE(clone.encode.weight.requires_grad() && clone.encode.weight.is_leaf());
  EXPECT_FALSE(clone.encode.bias.requires_grad());
  EXPECT_FALSE(clone.norm.is_training());

  const StateDict before = snapshot(net.state_dict());
  randomise(Tied(net));
  Tied(net).train();
  EXPECT_THAT(net.state_dict(), Not(IsExactly(before)));
  EXPECT_TRUE(net.norm.is_training());
  EXPECT_THAT(clone.state_dict(), IsExactly(before));
  EXPECT_FALSE(clone.norm.is_training());
}

TEST(Module, ConvertsOnlyFloatingPointTensors) {
  const Tied wide = Tied().to(float64);
  EXPECT_EQ(wide.norm.running_var.dtype(), float64);
  EXPECT_EQ(wide.norm.num_batches_tracked.dtype(), int64);
  EXPECT_EQ(wide(ones({2, 3}, float64)).dtype(), float64);
}

TEST(Module, LoadsAStateWholeOrNotAtAll) {
  const Tied net;
  const StateDict before = snapshot(net.state_dict());
  const StateDict other = Tied().state_dict();
  StateDict state = other;
  state["norm.weight"] = ones({4});
  EXPECT_ERROR(net.load_state_dict(state), "norm.weight", "float32[3]", "float32[4]");
  state.erase("norm.weight");
  state["norm.wieght"] = ones({3});
  EXPECT_ERROR(net.load_state_dict(state), "lacks 'norm.weight'", "no 'norm.wieght'");
  EXPECT_THAT(net.state_dict(), IsExactly(before));
  net.load_state_dict(other);
  EXPECT_THAT(net.state_dict(), IsExactly(other));
}

TEST(Module, LoadsATiedTensorFromAnyOfItsNamesButNotFromTwoValues) {
  const Tied net;
  for (const char* dropped : {"encode.weight", "decode.weight"}) {
    const Tied other;
    StateDict state = other.state_dict();
    state.erase(dropped);
    net.load_state_dict(state);
    EXPECT_THAT(net.state_dict(), IsExactly(other.state_dict()));
  }
  const StateDict before = snapshot(net.state_dict());
  StateDict state = snapshot(Tied().state_dict());
  state["decode.weight"][1][2] += 1;
  EXPECT_ERROR(net.load_state_dict(state), "'decode.weight' and 'encode.weight'", "different");
  state.erase("encode.weight");
  state.erase("decode.weight");
  EXPECT_ERROR(net.load_state_dict(state), "lacks 'decode.weight', 'encode.weight'");
  EXPECT_THAT(net.state_dict(), IsExactly(before));
}

TEST(Linear, StartsAsPyTorchsDoes) {
  manual_seed(1);
  const nn::Linear layer(100, 300);
  EXPECT_EQ(layer.weight.shape(), (Shape{300, 100}));
  EXPECT_NEAR(amax(abs(layer.weight)).item(), 0.1, 1e-4);
  EXPECT_NEAR(stddev(layer.weight).item(), 0.1 / std::sqrt(3), 1e-3);
  EXPECT_NEAR(amin(layer.bias).item(), -0.1, 5e-3);
  const Tensor x = randn({2, 5, 100});
  EXPECT_THAT(layer(x), IsCloseTo(matmul(x, layer.weight.t()) + layer.bias, 1e-5, 1e-5));
  EXPECT_ERROR(nn::Linear(-1, 2), "Linear", "-1");
}

TEST(Linear, DrawsItsKeyWhenBuiltNotWhenUsed) {
  manual_seed(1);
  const Tensor used_at_once = nn::Linear(4, 4).weight.clone();
  manual_seed(1);
  const nn::Linear first(4, 4);
  EXPECT_THAT(nn::Linear(4, 4).weight, Not(IsCloseTo(used_at_once)));
  EXPECT_THAT(first.weight, IsExactly(used_at_once));
}

TEST(Embedding, LooksUpRowsOfANormalTable) {
  manual_seed(1);
  const nn::Embedding layer(500, 40);
  EXPECT_NEAR(stddev(layer.weight).item(), 1, 0.02);
  EXPECT_THAT(layer(tensor({7, 499}, {1, 2}))[0][1], IsExactly(layer.weight[499]));
  EXPECT_EQ(nn::Embedding(1LL << 34, 64).parameters()[0].numel(), 1LL << 40) << "needs no memory";
}

TEST(Dropout, ActsOnlyInTraining) {
  const nn::Dropout layer(0.75);
  const Tensor x = ones({1000});
  EXPECT_EQ(amax(layer(x)).item(), 4);
  layer.eval();
  EXPECT_THAT(layer(x), IsExactly(x));
  EXPECT_ERROR(nn::Dropout(1.5), "Dropout", "1.5");
}

TEST(Activations, AreTheirOps) {
  const Tensor x = randn({3, 4, 2});
  const std::pair<Tensor, Tensor> pairs[] = {{nn::Identity()(x), x},
                                             {nn::ReLU()(x), relu(x)},
                                             {nn::GELU()(x), gelu(x)},
                                             {nn::SiLU()(x), silu(x)},
                                             {nn::Tanh()(x), tanh(x)},
                                             {nn::Sigmoid()(x), sigmoid(x)},
                                             {nn::Softplus()(x), softplus(x)},
                                             {nn::ELU(2)(x), elu(x, 2)},
                                             {nn::LeakyReLU()(x), leaky_relu(x)},
                                             {nn::Softmax()(x), softmax(x)},
                                             {nn::LogSoftmax(1)(x), log_softmax(x, 1)},
                                             {nn::Flatten()(x), x.reshape({3, 8})}};
  for (const auto& [actual, expected] : pairs) {
    EXPECT_THAT(actual, IsExactly(expected));
  }
}

TEST(LayerNorm, NormalisesTheLastAxes) {
  const nn::LayerNorm layer({2, 2}, {.epsilon = 4});
  randomise(layer);
  // Both samples have variance 5.
  const Tensor x = tensor({1.0, 3.0, 5.0, 7.0, 16.0, 14.0, 12.0, 10.0}, {2, 2, 2});
  const Tensor normal = tensor({-3, -1, 1, 3, 3, 1, -1, -3}, {2, 2, 2}) / 3;
  EXPECT_THAT(layer(x), IsCloseTo(normal * layer.weight + layer.bias));
  EXPECT_THAT(nn::LayerNorm(4, {.epsilon = 4, .affine = false})(x.flatten(1)),
              IsCloseTo(normal.flatten(1)));
  EXPECT_ERROR(layer(ones({2, 1})), "LayerNorm", "[2, 1]", "[2, 2]");
  expect_right_derivatives(layer, {3, 2, 2});
}

TEST(BatchNorm, TrainsOnTheBatchAndEvaluatesOnRunningStatistics) {
  const nn::BatchNorm layer(2, {.epsilon = 4});
  randomise(layer);
  const auto affine = [&](const Tensor& normal) {
    return normal * layer.weight.unsqueeze(1) + layer.bias.unsqueeze(1);
  };
  // The channels have means 4 and 13, and variance 5.
  const Tensor x = tensor({1.0, 3.0, 16.0, 14.0, 5.0, 7.0, 12.0, 10.0}, {2, 2, 2});
  EXPECT_THAT(layer(x), IsCloseTo(affine(tensor({-3, -1, 3, 1, 1, 3, -1, -3}, {2, 2, 2}) / 3)));
  const double variance = 0.9 + 0.1 * 20 / 3;
  EXPECT_THAT(layer.running_mean, IsCloseTo(tensor({0.4, 1.3})));
  EXPECT_THAT(layer.running_var, IsCloseTo(full({2}, variance)));
  EXPECT_THAT(layer.num_batches_tracked, IsExactly(ones({}, int64)));
  EXPECT_FALSE(layer.running_mean.requires_grad());

  layer.eval();
  const StateDict before = snapshot(layer.state_dict());
  EXPECT_THAT(layer(x),
              IsCloseTo(affine((x - tensor({0.4, 1.3}, {2, 1})) / std::sqrt(variance + 4))));
  EXPECT_THAT(layer.state_dict(), IsExactly(before));
  expect_right_derivatives(layer, {1, 2});
  layer.train();
  expect_right_derivatives(layer, {3, 2, 2});
}

TEST(BatchNorm, HonoursItsOptions) {
  const Tensor x = tensor({1.0, 3.0}, {2, 1});
  const nn::BatchNorm averaging(1, {.momentum = std::nullopt});
  for (const int shift : {0, 3, 9}) {
    static_cast<void>(averaging(x + shift));
  }
  EXPECT_FLOAT_EQ(averaging.running_mean.item<float>(), 6);
  EXPECT_FLOAT_EQ(averaging.running_var.item<float>(), 2);

  const nn::BatchNorm bare(1, {.affine = false, .track_running_stats = false});
  bare.eval();
  EXPECT_TRUE(bare.state_dict().empty());
  EXPECT_THAT(bare(x), IsCloseTo(tensor({-1.0, 1.0}, {2, 1})));
  EXPECT_ERROR(averaging(ones({1, 1})), "BatchNorm", "[1, 1]");
  EXPECT_ERROR(averaging(ones({4, 3})), "BatchNorm", "[4, 3]");
}

TEST(Sequential, TakesModulesAndCallablesInOrder) {
  manual_seed(1);
  const nn::Sequential model{nn::Linear(2, 3), tanh, [](const Tensor& x) { return x * 2; },
                             nn::Sequential{nn::ReLU(), nn::Linear(3, 1, {.bias = false})}};
  manual_seed(1);
  const nn::Linear first(2, 3);
  const nn::Linear last(3, 1, {.bias = false});
  const Tensor x = randn({4, 2});
  EXPECT_THAT(model(x), IsExactly(last(relu(tanh(first(x)) * 2))));
  EXPECT_THAT(model.state_dict(), ElementsAre(Key("0.bias"), Key("0.weight"), Key("3.1.weight")));
  EXPECT_THAT(nn::Sequential{model}.state_dict(), IsExactly(model.state_dict()));
  EXPECT_TRUE(model.at<nn::Linear>(0).weight.is_same(model.parameters()[0]));
  EXPECT_ERROR(model.at<nn::ReLU>(0), "another type");
  EXPECT_ERROR(model.at<nn::ReLU>(4), "no layer 4");
}

TEST(Sequential, GrowsInALoopAndClonesDeeply) {
  nn::Sequential model;
  const nn::Linear repeated(2, 2);
  for (int i = 0; i < 2; ++i) {
    model.push_back(repeated);
    model.push_back(nn::Dropout());
  }
  const nn::Sequential clone = model.clone();
  EXPECT_EQ(clone.parameters().size(), 2);
  EXPECT_TRUE(model.parameters()[0].is_same(repeated.weight));
  EXPECT_FALSE(clone.parameters()[0].is_same(repeated.weight));
  model.eval();
  EXPECT_FALSE(model.at<nn::Dropout>(3).is_training());
  EXPECT_TRUE(clone.at<nn::Dropout>(3).is_training());
}

}  // namespace
}  // namespace tensorlite::test
