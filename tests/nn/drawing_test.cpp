// What draws random numbers, and so cannot be set beside PyTorch's values.

#include <gmock/gmock.h>
#include <tensorlite/tensorlite.h>

#include "support/matchers.h"
#include "support/models.h"
#include "support/replicas.h"

namespace tensorlite::test {
namespace {

TEST(Drawing, FollowsTheWeights) {
  manual_seed(1);
  const Tensor weights = tensor({1.0, 0.0, 3.0, 6.0}).expand({20'000, 4});
  const auto shares = [](const Tensor& drawn) { return mean(one_hot(drawn, 4).to(float32), 0); };
  EXPECT_THAT(mean(bernoulli(weights / 6), 0), IsCloseTo(weights[0] / 6, 0.04));
  EXPECT_THAT(shares(multinomial(weights, 2, true).flatten()), IsCloseTo(weights[0] / 10, 0.04));
  const Tensor three = multinomial(weights, 3);
  EXPECT_THAT(shares(three.select(1, 0)), IsCloseTo(weights[0] / 10, 0.04));
  EXPECT_THAT(sort(three).values, IsCloseTo(tensor({0, 2, 3}).expand({20'000, 3})));
  EXPECT_ERROR(multinomial(weights[0], 4), "4 or more above 0");
  EXPECT_ERROR(multinomial(-weights[0], 1, true), "not negative");
}

TEST(Drawing, IsTheSameOnThreeReplicasAndFailsAStepForBadWeights) {
  const auto step = [](const Strategy& strategy, const Tensor& x) {
    const auto loss = [](const Weights& w, const Batch& batch) {
      const Tensor p = batch[0] * w[0];
      return sum(gather(p, 1, multinomial(p, 2)) *
                 bernoulli(gather(p, 1, multinomial(p, 2, true))));
    };
    Trainer trainer(Weights({ones({4})}), loss, {.strategy = strategy, .seed = 1});
    Tensor value = trainer.step({x}).loss;
    EXPECT_THAT(trainer.report().notes, testing::IsEmpty());
    return value;
  };
  const Tensor x = rand({200, 4});
  EXPECT_THAT(step(mirrored(3), x), IsExactly(step(one_thread(), x)));
  EXPECT_ERROR(step(one_thread(), -x), "out of range");
}

TEST(Drawing, Dropout2dDropsWholeChannels) {
  const nn::Dropout2d drop(0.25);
  const Tensor y = drop(ones({100, 40, 2, 3}));
  EXPECT_THAT(amin(y, {2, 3}), IsExactly(amax(y, {2, 3})));
  EXPECT_NEAR(mean((y == 0).to(float32)).item(), 0.25, 0.03);
  EXPECT_NEAR(amax(y).item(), 4.0 / 3, 1e-6);
  drop.eval();
  EXPECT_TRUE(drop(y).is_same(y));
}

TEST(Drawing, InitialisersHavePyTorchsDeviations) {
  manual_seed(1);
  const Tensor w = nn::Conv2d(50, 100, 2).weight;  // 200 inputs, 400 outputs.
  const auto expect_deviation = [&](double wanted) {
    EXPECT_NEAR(norm(w).item() / std::sqrt(w.numel()), wanted, 0.02 * wanted);
  };
  nn::init::xavier_uniform_(w, 2);
  expect_deviation(2 * std::sqrt(2.0 / 600));
  nn::init::xavier_normal_(w);
  expect_deviation(std::sqrt(2.0 / 600));
  nn::init::kaiming_uniform_(w);
  expect_deviation(std::sqrt(2.0 / 200));
  nn::init::kaiming_normal_(w, {.mode = nn::init::Fan::out, .nonlinearity = "tanh"});
  expect_deviation(5.0 / 3 / 20);
  nn::init::trunc_normal_(w);
  expect_deviation(0.8796);
  EXPECT_LE(amax(abs(w)).item(), 2);
  nn::init::orthogonal_(w, 3);
  EXPECT_THAT(matmul(w.flatten(1), w.flatten(1).t()), IsCloseTo(9 * eye(100), 0, 1e-4));
  EXPECT_TRUE(w.requires_grad() && w.is_leaf());
  EXPECT_ERROR(nn::init::xavier_normal_(ones({3})), "no weight", "zeros_");
}

TEST(ModuleList, NamesItsLayersByPositionAndClonesThem) {
  nn::ModuleList<nn::Linear> list{nn::Linear(2, 3)};
  list.emplace_back(3, 4);
  EXPECT_EQ(list.state_dict().at("1.weight").shape(), (Shape{4, 3}));
  EXPECT_FALSE(list.clone()[1].weight.is_same(list[1].weight));
  EXPECT_THAT(nn::Embedding(3, 2, {.padding_idx = -1}).weight[2], IsExactly(zeros({2})));
}

}  // namespace
}  // namespace tensorlite::test
