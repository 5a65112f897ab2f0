// A parameter that cannot train by oversight is an error. One left out on purpose is not.

#include <tensorlite/tensorlite.h>

#include "replay_modes.h"
#include "support/matchers.h"
#include "support/models.h"

namespace tensorlite::test {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

Tensor plain_loss(const nn::Sequential& net, const Batch& batch) { return mean(net(batch[0])); }

class Oversight : public ::testing::TestWithParam<Mode> {
 protected:
  /// Takes two steps, which must leave no note but that of the mode.
  template <class Loss>
  static void train(const nn::Sequential& model, const Loss& loss) {
    Trainer trainer = make_trainer(GetParam(), model, loss, {});
    for (int step = 0; step < 2; ++step) {
      trainer.step({ones({6, 2})});
    }
    EXPECT_THAT(trainer.report().notes, Each(HasSubstr("TENSORLITE_EAGER")));
  }
  template <class Layer>
  static void train_with(const Layer& layer) {
    train({nn::Linear(2, 2), layer}, plain_loss);
  }
};
INSTANTIATE_TEST_SUITE_P(Modes, Oversight, ::testing::Values(Mode::eager, Mode::replayed));

struct Scale : nn::Module<Scale> {
  Tensor factor = ones({2});
  [[nodiscard]] Tensor forward(const Tensor& x) const { return x * factor; }
  void members(nn::Members& members) { members.parameter("factor", factor); }
};

TEST_P(Oversight, AParameterNeedsSetRequiresGradEitherWay) {
  const Scale scale;
  EXPECT_ERROR(train_with(scale), "'1.factor'", "set_requires_grad()");
  EXPECT_ERROR(Optimizer(scale.parameters(), optim::SGD{}).step(), "'factor'");
  scale.factor.set_requires_grad(false);
  train_with(scale);
  train_with(scale.clone());
  EXPECT_THAT(scale.factor, IsExactly(ones({2})));
}

struct Shift : nn::Module<Shift> {
  Tensor by = ones({2}).set_requires_grad();
  [[nodiscard]] Tensor forward(const Tensor& x) const { return x + by; }
  void members(nn::Members& members) { members.buffer("by", by); }
};

TEST_P(Oversight, ABufferMayNotRequireAGradient) {
  EXPECT_ERROR(train_with(Shift()), "as a buffer", "parameter()");
}

struct WithoutMembers : nn::Module<WithoutMembers> {
  nn::Linear layer{2, 2};
  [[nodiscard]] Tensor forward(const Tensor& x) const { return layer(x); }
};

TEST_P(Oversight, AModuleWithParametersNeedsMembers) {
  EXPECT_ERROR(train_with(WithoutMembers()), "'1'", "members()");
  EXPECT_ERROR(WithoutMembers().state_dict(), "members()");
  EXPECT_ERROR(WithoutMembers().clone(), "members()");
}

struct Forgetful : nn::Module<Forgetful> {
  nn::Linear listed{2, 2};
  std::vector<nn::Linear> others{nn::Linear(2, 3)};
  Tensor shift = zeros({1});
  [[nodiscard]] Tensor forward(const Tensor& x) const { return others[0](listed(x)) + shift; }
  void members(nn::Members& members) { members.module("listed", listed); }
};

TEST_P(Oversight, WhatAModelHoldsHasToBeListed) {
  const Forgetful forgetful;
  const StateDict before = snapshot(forgetful.state_dict());
  EXPECT_ERROR(train_with(forgetful), "float32[3", "no members() lists it");
  EXPECT_THAT(forgetful.state_dict(), IsExactly(before));
  forgetful.others[0].eval();  // As a teacher is.
  train_with(forgetful);
  forgetful.shift.set_requires_grad();
  EXPECT_ERROR(train_with(forgetful), "float32[1]", "no members() lists it");
  EXPECT_ERROR(train_with([layer = nn::Linear(2, 2)](const Tensor& x) { return layer(x); }),
               "no members() lists it");
}

TEST_P(Oversight, ALayerMayNotBeMadeInsideTheLoss) {
  EXPECT_ERROR(train_with([](const Tensor& x) { return nn::Linear(2, 2)(x); }), "inside the loss");
}

TEST_P(Oversight, ATensorThatTheLossCapturesNeedsSomeoneToTrainIt) {
  const Tensor temperature = ones({}).set_requires_grad();
  const auto loss = [&](auto& net, const Batch& batch) {
    return plain_loss(net, batch) / temperature;
  };
  EXPECT_ERROR(train({nn::Linear(2, 1)}, loss), "float32[]", "nothing would train it");
  const Optimizer its_own({temperature}, optim::SGD{});
  train({nn::Linear(2, 1)}, loss);
  EXPECT_ERROR(its_own.step(), "only for its own model");
}

TEST_P(Oversight, AnInputThatIsDifferentiatedIsNone) {
  const Tensor points = randn({6, 2}).set_requires_grad();
  train({nn::Linear(2, 2), nn::Tanh()}, [&](auto& net, const Batch&) {
    const Tensor x = points.slice(0, 0, 3);
    return mean(square(grad(sum(net(x)), {x}, {.create_graph = true})[0]));
  });
}

TEST_P(Oversight, ATeacherIsNone) {
  const nn::Linear layer(2, 2);
  const Scale own;
  own.factor.set_requires_grad();
  train({nn::Linear(2, 2)}, [&](auto& net, const Batch& batch) {
    return mse_loss(net(batch[0]), own(layer.forward(batch[0])));
  });
}

TEST_P(Oversight, AGansOtherNetworkIsNone) {
  const nn::Sequential generator{nn::Linear(2, 2)};
  const nn::Sequential critic{nn::Linear(2, 1)};
  const StateDict before = snapshot(critic.state_dict());
  train(generator, [&](auto& net, const Batch& batch) { return -mean(critic(net(batch[0]))); });
  EXPECT_THAT(critic.state_dict(), IsExactly(before));
  train(critic, [&](auto& net, const Batch& batch) { return mean(net(generator(batch[0]))); });
  EXPECT_THAT(critic.state_dict(), Not(IsExactly(before)));
}

TEST_P(Oversight, ALossHasToReachItsModel) {
  const nn::Sequential model{nn::Linear(2, 1)};
  const nn::Sequential copy = model.clone();
  EXPECT_ERROR(train(model, [&](auto&, const Batch& batch) { return plain_loss(copy, batch); }),
               "none of the model's parameters", "clone");
  if (GetParam() == Mode::replayed) {
    const auto cut = [](auto& net, const Batch& batch) { return plain_loss(net, batch).detach(); };
    EXPECT_ERROR(train(model, cut), "none of the model's parameters", "detach()");
  }
  const auto skips = [](auto&, const Batch&) { return zeros({}); };
  EXPECT_EQ(make_trainer(GetParam(), model, skips, {}).step({ones({6, 2})}).step, 1);
}

TEST_P(Oversight, AFitMaySkipSomeBatchesButNotAll) {
  std::int64_t skipped = 3;
  const auto loss = [&](auto& net, const Batch& batch) {
    const Tensor value = plain_loss(net, batch);
    return skipped-- > 0 ? tensor(value.item()) : value;
  };
  const Dataset data = Dataset::from_tensors({ones({6, 2})}).batch(2);
  Trainer trainer = make_trainer(GetParam(), nn::Sequential{nn::Linear(2, 1)}, loss, {});
  EXPECT_ERROR(fit(trainer, data), "none of 3 steps", "item()");
  skipped = 2;
  EXPECT_EQ(fit(trainer, data).steps, 3);
}

}  // namespace
}  // namespace tensorlite::test
