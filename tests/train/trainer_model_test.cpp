// How a trainer treats the model that it is given.

#include <tensorlite/tensorlite.h>

#include <thread>

#include "replay_modes.h"
#include "support/matchers.h"
#include "support/models.h"

namespace tensorlite::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Not;

class TrainedModel : public ::testing::TestWithParam<Mode> {};
INSTANTIATE_TEST_SUITE_P(Modes, TrainedModel,
                         ::testing::Values(Mode::eager, Mode::replayed, Mode::replicas));

struct Counting : nn::Module<Counting> {
  nn::Linear layer{2, 1};
  Tensor total = zeros({});
  void members(nn::Members& members) {
    members.module("layer", layer);
    members.buffer("total", total);
  }
};

TEST_P(TrainedModel, MayNotRebindAMember) {
  Counting model;
  const Tensor before = model.layer.weight.detach().clone();
  const auto loss = [](Counting& net, const Batch& batch) {
    net.total = net.total + 1;
    return mean(net.layer(batch[0]));
  };
  Trainer trainer = make_trainer(GetParam(), model, loss, {});
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT_ERROR(trainer.step({ones({6, 2})}), "'total'", "copy_");
  }
  EXPECT_THAT(model.layer.weight, IsExactly(before));
  EXPECT_EQ(model.total.item(), 0);
}

TEST_P(TrainedModel, KeepsAFrozenPartInEvaluationMode) {
  const nn::BatchNorm norm(2);
  const nn::Sequential model{norm, nn::Linear(2, 1)};
  const auto loss = [](auto& net, const Batch& batch) { return mean(square(net(batch[0]) - 1)); };
  Trainer trainer = make_trainer(GetParam(), model, loss, {});
  const Batch batch{randn({6, 2}) + 3};
  norm.freeze();
  trainer.step(batch);
  EXPECT_THAT(norm.running_mean, IsExactly(zeros({2})));
  EXPECT_THAT(norm.weight, IsExactly(ones({2})));
  norm.freeze(false);
  trainer.step(batch);
  EXPECT_THAT(norm.running_mean, IsCloseTo(0.1 * mean(batch[0], 0)));
  EXPECT_FALSE(equal(norm.weight, ones({2})));
}

TEST_P(TrainedModel, GoesOnAfterABadIndexInTheBatch) {
  Tensor running = zeros({});
  const auto loss = [&](auto& table, const Batch& batch) {
    Tensor value = mean(table(batch[0]));
    running = running + value.detach();
    return value;
  };
  Trainer trainer = make_trainer(GetParam(), nn::Embedding(3, 2), loss, {});
  const Tensor first = trainer.step({tensor({0, 1, 2})}).loss;
  EXPECT_ERROR(trainer.step({tensor({0, 9, 2})}), "embedding", "9");
  const Tensor second = trainer.step({tensor({1, 1, 2})}).loss;
  EXPECT_THAT(running, IsCloseTo(first + second));
}

TEST_P(TrainedModel, MayNotDrawInsideAHostKernel) {
  const HostOp noisy{
      .name = "noisy",
      .kernel = [](const auto& in, const Tensor& out) { out.copy_(randn_like(in[0])); },
      .rows = RowRule::kept};
  const auto loss = [&](auto& net, const Batch& batch) { return mean(net(noisy({batch[0]}))); };
  Trainer trainer = make_trainer(GetParam(), nn::Linear(2, 1), loss, {});
  EXPECT_ERROR(trainer.step({ones({6, 2})}), "HostOp", "as an input");
}

Tensor squared(const nn::Sequential& net, const Batch& batch) {
  return mean(square(net(batch[0]) - 1));
}

TEST_P(TrainedModel, LeavesATeachersModeAlone) {
  const nn::Sequential teacher{nn::Linear(4, 8), nn::BatchNorm(8), nn::Dropout(0.5),
                               nn::Linear(8, 1)};
  teacher.eval();
  const Tensor x = randn({64, 4}) * 3 + 5;
  const Tensor expected = teacher(x).detach();
  const StateDict before = snapshot(teacher.state_dict());
  Tensor seen;
  const auto loss = [&](auto& student, const Batch& batch) {
    seen = no_grad([&] { return teacher(batch[0]); });
    return mse_loss(student(batch[0]), seen);
  };
  Trainer trainer = make_trainer(GetParam(), nn::Linear(4, 1), loss, {});
  trainer.step({x});
  EXPECT_THAT(seen, IsCloseTo(expected, 1e-4, 1e-5));
  EXPECT_THAT(teacher.state_dict(), IsExactly(before));

  teacher.train();
  static_cast<void>(trainer.evaluate({x}));
  EXPECT_THAT(seen, Not(IsCloseTo(expected, 1e-2, 1e-2)));
}

TEST_P(TrainedModel, HonoursTheEvalOfAPartButNotOfTheWhole) {
  const nn::BatchNorm first(2);
  const nn::BatchNorm second(2);
  const nn::Sequential part{first, nn::Linear(2, 2)};
  const nn::Sequential model{part, second};
  Trainer trainer = make_trainer(GetParam(), model, squared, {});
  const auto tracked_in_step = [&] {
    const Tensor before = stack({first.num_batches_tracked, second.num_batches_tracked});
    trainer.step({randn({6, 2})});
    return (stack({first.num_batches_tracked, second.num_batches_tracked}) - before)
        .to_vector<std::int64_t>();
  };
  model.eval();
  EXPECT_THAT(tracked_in_step(), ElementsAre(1, 1));
  part.eval();
  EXPECT_THAT(tracked_in_step(), ElementsAre(0, 1));
  model.eval();
  EXPECT_THAT(tracked_in_step(), ElementsAre(0, 1));
  model.train();
  EXPECT_THAT(tracked_in_step(), ElementsAre(1, 1));
  second.eval();
  EXPECT_THAT(tracked_in_step(), ElementsAre(1, 0));
  second.train();
  nn::Sequential{model, nn::Tanh()}.eval();
  EXPECT_THAT(tracked_in_step(), ElementsAre(1, 1));
}

TEST_P(TrainedModel, HonoursAnEvalInsideTheLoss) {
  const nn::Sequential model{nn::Linear(2, 8), nn::Dropout(0.5)};
  const Tensor x = randn({6, 2});
  Tensor target;
  Tensor output;
  const auto loss = [&](auto& net, const Batch& batch) {
    net.eval();
    target = net(batch[0]).detach();
    net.train();
    output = net(batch[0]);
    return mse_loss(output, target);
  };
  Trainer trainer = make_trainer(GetParam(), model, loss, {});
  const Tensor expected = trainer.predict(x);
  trainer.step({x});
  EXPECT_THAT(target, IsCloseTo(expected));
  EXPECT_THAT(output, Not(IsCloseTo(expected)));
}

struct Net : nn::Module<Net> {
  std::vector<nn::Linear> layers{nn::Linear(2, 2)};
  nn::Linear head{2, 1};
  nn::Dropout unlisted{0.5};
  double beta = 1;

  [[nodiscard]] Tensor forward(const Tensor& x) const { return head(unlisted(layers[0](x))); }
  void members(nn::Members& members) {
    for (std::size_t index = 0; index < layers.size(); ++index) {
      members.module(std::to_string(index), layers[index]);
    }
    members.module("head", head);
  }
};

/// Its value is the model's `beta`.
Tensor beta_of(const Net& net, const Batch& batch) { return 0 * mean(net(batch[0])) + net.beta; }

TEST_P(TrainedModel, IsWhollyInEvaluationModeForThePredictingThreadAlone) {
  const Net model;
  const Tensor x = randn({6, 2});
  const auto loss = [](const Net& net, const Batch&) {
    EXPECT_FALSE(net.head.is_training());
    std::thread([&] { EXPECT_TRUE(net.head.is_training()); }).join();
    return zeros({});
  };
  const Trainer trainer = make_trainer(GetParam(), model, loss, {});
  EXPECT_THAT(trainer.predict(x), IsCloseTo(model.head(model.layers[0](x))));
  static_cast<void>(trainer.evaluate({x}));
}

TEST_P(TrainedModel, PredictsInEvaluationModeWithLayersThatItOnlyPointsTo) {
  const nn::Linear linear(2, 2);
  const nn::Dropout dropout(0.5);
  const nn::Sequential model{linear, [&](const Tensor& x) { return dropout(x); }};
  const auto loss = [](auto& net, const Batch& batch) { return mean(net(batch[0])); };
  const Tensor x = randn({16, 2});
  EXPECT_THAT(make_trainer(GetParam(), model, loss, {}).predict(x), IsCloseTo(linear(x)));
  EXPECT_TRUE(dropout.is_training());
}

TEST_P(TrainedModel, IsSeenAsItIsNow) {
  const Batch batch{ones({6, 2})};
  auto model = std::make_unique<Net>();
  Trainer trainer = make_trainer(GetParam(), *model, beta_of, {});
  model->beta = 5;
  EXPECT_EQ(trainer.evaluate(batch).item(), 5);
  EXPECT_EQ(trainer.step(batch).loss.item(), 5);

  model = std::make_unique<Net>(std::move(*model));
  model->beta = 6;
  EXPECT_EQ(trainer.step(batch).loss.item(), 6);
  model.reset();
  EXPECT_EQ(trainer.step(batch).loss.item(), 6);
}

TEST_P(TrainedModel, MayNotGetOtherTensors) {
  const std::pair<const char*, void (*)(Net&)> changes[] = {
      {"'head.bias'", [](Net& net) { net.head = nn::Linear(2, 1); }},
      {"'0.weight'", [](Net& net) { net.layers[0].weight = net.layers[0].weight.detach(); }},
      {"'1.bias'", [](Net& net) { net.layers.emplace_back(2, 2); }},
      {"'head.bias'", [](Net& net) { net.head.bias = Tensor(); }},
      {"'0.bias'", [](Net& net) { net = net.clone(); }}};
  const Batch batch{ones({6, 2})};
  for (const auto& change : changes) {
    Net model;
    const Net original = model;
    Trainer trainer = make_trainer(GetParam(), model, beta_of, {});
    trainer.step(batch);
    change.second(model);
    EXPECT_ERROR(trainer.step(batch), change.first, "new Trainer");
    EXPECT_ERROR(trainer.predict(batch[0]), change.first);
    EXPECT_ERROR(trainer.state_dict(), change.first);
    model = original;
    EXPECT_EQ(trainer.step(batch).step, 2);
  }
}

}  // namespace
}  // namespace tensorlite::test
