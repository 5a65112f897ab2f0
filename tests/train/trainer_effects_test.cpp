// What a loss does besides computing, and what a trainer's other calls do.

#include <tensorlite/tensorlite.h>

#include <cmath>
#include <thread>

#include "replay_modes.h"
#include "support/matchers.h"
#include "support/models.h"

namespace tensorlite::test {
namespace {

using ::testing::Not;
using Tensors = std::vector<Tensor>;

class Effects : public ::testing::TestWithParam<Mode> {
 protected:
  Effects() { manual_seed(1); }

  [[nodiscard]] Trainer trainer(const std::function<Tensor(const Tensor& w)>& loss) const {
    return make_trainer(GetParam(), Weights({w}),
                        [loss](const Weights& model, const Batch&) { return loss(model[0]); },
                        {.optimizer = optim::SGD{.learning_rate = 0.1}});
  }
  /// The weight after a step from 1.
  double after_step(const std::function<Tensor(const Tensor& w)>& loss) const {
    no_grad([&] { w.fill_(1); });
    trainer(loss).step({ones({4, 1})});
    return w.item();
  }

  Tensor w = ones({1});
};
INSTANTIATE_TEST_SUITE_P(Modes, Effects,
                         ::testing::Values(Mode::eager, Mode::replayed, Mode::replicas));

TEST_P(Effects, AKernelKeepsAValueForItsBackward) {
  float slope = 0;
  HostOp square{.name = "square",
                .kernel =
                    [&](const Tensors& in, const Tensor& out) {
                      slope = 2 * in[0].item<float>();
                      out.copy_(in[0] * in[0]);
                    },
                .backward = [&](const Tensors&, const Tensor&,
                                const Tensor& g) { return Tensors{g * slope}; }};
  for (const RowRule rule : {RowRule::unknown, RowRule::kept}) {
    slope = 0;
    square.rows = rule;
    EXPECT_NEAR(after_step([&](const Tensor& x) { return sum(square({x})); }), 0.8, 1e-6);
  }
}

TEST_P(Effects, AKernelMayKeepItsOperandsButNoViewOfThem) {
  Tensor kept;
  bool keeps_view = false;
  const HostOp square{.name = "square",
                      .kernel =
                          [&](const Tensors& in, const Tensor& out) {
                            kept = keeps_view ? in[0].flatten() : in[0];
                            out.copy_(in[0] * in[0]);
                          },
                      .backward = [&](const Tensors&, const Tensor&,
                                      const Tensor& g) { return Tensors{2 * g * kept}; }};
  const auto loss = [&](const Tensor& x) { return mean(square({x.expand({5})})); };
  EXPECT_NEAR(after_step(loss), 0.8, 1e-6);
  EXPECT_THAT(kept, IsExactly(ones({5})));
  keeps_view = true;
  EXPECT_ERROR(after_step(loss), "square", "clone()");
}

TEST_P(Effects, AKernelUsesOtherTensorsInItsTurnAndIsUndone) {
  const Tensor level = ones({1});
  const HostOp doubles{.name = "doubles", .kernel = [&](const Tensors&, const Tensor& out) {
                         out.copy_(level);
                         level *= 2;
                       }};
  double factor = NAN;
  const auto loss = [&](const Tensor& x) {
    level += 1;
    const Tensor before = 10 * level;
    const Tensor seen = doubles({x.detach()});
    return sum(x * (before + seen + 100 * level)) * factor;
  };
  EXPECT_ERROR(after_step(loss), "NaN");
  EXPECT_EQ(level.item(), 1);
  factor = 0.01;
  EXPECT_NEAR(after_step(loss), 1 - 0.422, 1e-6);
  EXPECT_EQ(level.item(), 4);
}

TEST_P(Effects, ALossThatCatchesAnErrorLosesNoEarlierChange) {
  const Tensor count = zeros({1});
  const auto loss = [&](const Tensor& x) {
    count += 1;
    EXPECT_ERROR(index_select(x, 0, arange(1) + 1).item(), "out of range");
    return sum(x);
  };
  if (GetParam() == Mode::eager) {
    EXPECT_NEAR(after_step(loss), 0.9, 1e-6);
    EXPECT_EQ(count.item(), 1);
  } else {
    EXPECT_ERROR(after_step(loss), "out of range");
    EXPECT_EQ(count.item(), 0);
  }
}

TEST_P(Effects, ALossMayNotStepAnotherTrainer) {
  Trainer inner(nn::Linear(1, 1), [](auto& net, const Batch& rows) { return sum(net(rows[0])); });
  const auto loss = [&](const Tensor& x) {
    inner.step({ones({2, 1})});
    return sum(x);
  };
  EXPECT_ERROR(after_step(loss), "inside another step's loss");
  EXPECT_EQ(inner.step({ones({2, 1})}).step, 1);
}

TEST_P(Effects, AKernelRunsThoughNothingUsesItsResult) {
  int calls = 0;
  const HostOp logs{.name = "logs", .kernel = [&](const Tensors&, const Tensor& out) {
                      ++calls;
                      out.zero_();
                    }};
  after_step([&](const Tensor& x) {
    static_cast<void>(logs({x}));
    return sum(x);
  });
  EXPECT_EQ(calls, 1);
}

TEST_P(Effects, EachOpAndItsGradientSeeMemoryAsItWas) {
  std::vector<float> memory(6);
  const Tensor owned = zeros({6});
  for (const auto& both :
       {std::pair(from_blob(memory, {6}), memory.data()), std::pair(owned, owned.data<float>())}) {
    const Tensor column = both.first.reshape({3, 2}).select(1, 1);
    const auto loss = [&](const Tensor& x) {
      both.second[3] = 1;
      const Tensor first = x * column;
      both.second[3] = 2;
      const Tensor total = sum(first + x * column);
      both.second[3] = 100;
      return total * 1;
    };
    EXPECT_NEAR(after_step(loss), 0.7, 1e-6);
    EXPECT_EQ(grad(loss(w), {w})[0].item(), 3) << "op by op";
  }
}

TEST_P(Effects, AWrappedBatchIsReadAsEachOpSawIt) {
  std::vector<float> memory(6, 1);
  const auto loss = [&](const Weights& model, const Batch& batch) {
    const Tensor before = sum(model[0] * batch[0].slice(0, 2));
    memory[5] += 10;
    return before + sum(model[0] * batch[0].slice(0, 4));
  };
  Trainer fused = make_trainer(GetParam(), Weights({w}), loss, {});
  EXPECT_EQ(fused.gradients({from_blob(memory, {6})})[0].item(), 4 + 12);
  EXPECT_EQ(fused.gradients({from_blob(memory, {6})})[0].item(), 14 + 22);
}

TEST_P(Effects, APointerToReadSeesAChangeInPlace) {
  const Tensor count = ones({1});
  const auto loss = [&](const Tensor& x) {
    const auto* const now = count.data<const float>();
    count += 2;
    return sum(x * *now);
  };
  EXPECT_NEAR(after_step(loss), 0.7, 1e-6);
}

TEST_P(Effects, ALargeWrappedTableIsLookedUpAsItWas) {
  std::vector<float> memory(1 << 19);
  const Tensor table = from_blob(memory, {1 << 18, 2});
  const auto loss = [&](const Tensor& x) {
    memory[14] = 1;
    const Tensor first = embedding(tensor({7}), table);
    memory[14] = 2;
    const Tensor second = embedding(tensor({3}) + 4, table);
    memory[14] = 100;
    return sum(x * (first + second));
  };
  EXPECT_NEAR(after_step(loss), 0.7, 1e-6);
}

TEST_P(Effects, BackwardInsideTheLossCounts) {
  const Tensor earlier = full({1}, 1000);
  w.set_grad(earlier);
  const auto loss = [](const Tensor& x) {
    sum(x * 10).backward();
    EXPECT_EQ(x.grad().item(), 10);
    return sum(x);
  };
  EXPECT_NEAR(after_step(loss), -0.1, 1e-6);
  EXPECT_NEAR(after_step([&](const Tensor& x) { return loss(x).detach(); }), 0, 1e-6);
  EXPECT_EQ(trainer(loss).evaluate({}).item(), w.item());
  EXPECT_THAT(w.grad(), IsExactly(earlier));
}

TEST_P(Effects, AFailedStepIsUndoneInEveryModule) {
  const nn::BatchNorm critic(1);
  const Tensor total = zeros({1});
  const StateDict before = snapshot(critic.state_dict());
  const auto loss = [&](const Tensor& x) {
    no_grad([&] { x *= 3; });
    total += x;
    const Tensor score = mean(critic(x * ones({4, 1}) * NAN));
    critic.freeze();
    return score * 1;
  };
  EXPECT_ERROR(after_step(loss), "NaN");
  EXPECT_THAT(critic.state_dict(), IsExactly(before));
  EXPECT_TRUE(critic.is_training() && critic.weight.requires_grad());
  EXPECT_EQ(w.item(), 1);
  EXPECT_EQ(total.item(), 0);
  EXPECT_FALSE(total.requires_grad());
}

TEST_P(Effects, AGradientThatIsNotFiniteIsNamed) {
  const nn::Linear model(2, 1);
  const auto loss = [](const nn::Linear& net, const Batch& batch) {
    return mean(net(batch[0])) + sum(sqrt(net.bias * 0));
  };
  for (const std::int64_t accumulated : {1, 3}) {
    Trainer fused = make_trainer(GetParam(), model, loss, {.accumulate_steps = accumulated});
    EXPECT_ERROR(fused.step({ones({6, 2})}), "the gradient of 'bias' is not finite at step 1");
  }
  loss(model, {ones({6, 2})}).backward();
  EXPECT_ERROR(Optimizer(model.parameters(), optim::SGD{}).step(), "the gradient of 'bias'");
}

TEST_P(Effects, ABatchWithoutLabelsIsAStepLikeAnyOther) {
  const Tensor x = randn({64, 4});
  const Tensor first = (x.select(1, 0) > 0).to(int64);
  const Tensor second = where(arange(64) < 40, 1 - first, -100);
  const auto loss = [](auto& net, const Batch& batch) {
    const Tensor out = net(batch[0]);
    return cross_entropy(out.slice(1, 0, 2), batch[1]) +
           cross_entropy(out.slice(1, 2, 4), batch[2], {.ignore_index = -100});
  };
  Trainer fused = make_trainer(GetParam(), nn::Linear(4, 4), loss, {});
  fit(fused, Dataset::from_tensors({x, first, second}).batch(16), {.epochs = 2});
  EXPECT_EQ(fused.steps(), 8);
  EXPECT_THAT(fused.gradients({x, first, full({64}, -100, int64)})[1].slice(0, 2),
              IsExactly(zeros({2})));
}

TEST_P(Effects, ALabelOutOfRangeNamesTheLossAndIgnoreIndex) {
  for (const bool is_computed : {false, true}) {
    const auto loss = [&](auto& net, const Batch& batch) {
      return cross_entropy(net(batch[0]), is_computed ? batch[1] * 1 : batch[1]);
    };
    Trainer fused = make_trainer(GetParam(), nn::Linear(2, 3), loss, {});
    EXPECT_ERROR(fused.step({ones({3, 2}), tensor({0, -100, 2})}), "cross_entropy", "-100",
                 "ignore_index");
  }
}

TEST_P(Effects, ABatchHoldsAGraphsNodesAndEdges) {
  const auto loss = [](const nn::Linear& net, const Batch& graph) {
    const Tensor sent = index_select(net(graph[0]), 0, graph[1][0]);
    const Tensor to = graph[1][1].unsqueeze(1).expand(sent.shape());
    return mean(square(scatter_add(graph[0], 0, to, sent * graph[2]))) * graph[3];
  };
  const nn::Linear model(3, 3);
  const Batch graph{randn({7, 3}), randint(0, 7, {2, 12}), rand({12, 1}), tensor(2.0)};
  const Tensor expected = grad(loss(model, graph), {model.weight})[0];
  Trainer fused = make_trainer(GetParam(), model, loss, {});
  EXPECT_THAT(fused.gradients(graph)[0], IsCloseTo(expected));
  EXPECT_THAT(fused.evaluate(graph), IsCloseTo(loss(model, graph)));

  const auto collate = [&](const Batch& ids) {
    return Batch{graph[0], graph[1], graph[2], graph[3], ids[0]};
  };
  EXPECT_EQ(fit(fused, Dataset::from_tensors({arange(4)}).batch(2).map(collate)).steps, 2);
}

TEST_P(Effects, EvaluatesALossThatTakesGradients) {
  const auto loss = [](const nn::Linear& net, const Batch& batch) {
    const Tensor x = (batch[0] + randn_like(batch[0])).set_requires_grad();
    return mean(square(grad(sum(tanh(net(x))), {x}, {.create_graph = true})[0]));
  };
  const nn::Linear model(2, 1);
  const Trainer fused = make_trainer(GetParam(), model, loss, {});
  manual_seed(2);
  const Tensor value = fused.evaluate({ones({6, 2})});
  manual_seed(2);
  EXPECT_THAT(value, IsExactly(loss(model, {ones({6, 2})}).detach()));
  EXPECT_FALSE(value.requires_grad());
}

/// Its dropout stays on, as for Monte Carlo estimates of uncertainty.
nn::Sequential sampler() {
  return {nn::Linear(4, 32), [](const Tensor& x) { return dropout(x, 0.5); }, nn::Linear(32, 1)};
}

TEST_P(Effects, PredictAndEvaluateDrawAfreshAndRepeatUnderASeed) {
  const nn::Sequential model = sampler();
  const Tensor x = randn({16, 4});
  const auto loss = [](auto& net, const Batch& batch) { return mean(net(batch[0])); };
  Trainer fused = make_trainer(GetParam(), model, loss, {});
  fused.step({x});
  manual_seed(5);
  const Tensor first = fused.predict(x);
  EXPECT_THAT(fused.predict(x), Not(IsCloseTo(first)));
  EXPECT_NE(fused.evaluate({x}).item(), fused.evaluate({x}).item());
  manual_seed(5);
  EXPECT_THAT(first, IsExactly(model(x).detach()));

  Tensors in_threads(2);
  for (Tensor& output : in_threads) {
    std::thread([&] { output = fused.predict(x); }).join();
  }
  EXPECT_THAT(in_threads[0], Not(IsCloseTo(in_threads[1])));
}

TEST_P(Effects, GradientsServeAnOptimizerOfOnesOwn) {
  const auto make = [] {
    return make_trainer(GetParam(), nn::Sequential{nn::BatchNorm(4), sampler()},
                        [](auto& net, const Batch& batch) { return mean(square(net(batch[0]))); },
                        {});
  };
  Trainer fused = make();
  const Batch batch{randn({16, 4}) + 3};
  const Tensor first = fused.gradients(batch)[2];
  const StateDict state = fused.state_dict();
  EXPECT_THAT(state.at("model.0.running_mean"), IsCloseTo(0.1 * mean(batch[0], 0)));
  const Tensor second = fused.gradients(batch)[2];
  EXPECT_THAT(second, Not(IsCloseTo(first)));

  Trainer resumed = make();
  resumed.load_state_dict(state);
  EXPECT_THAT(resumed.gradients(batch)[2], IsExactly(second));
  EXPECT_THAT(resumed.steps(), 0);
}

TEST_P(Effects, ALossMayAskAnotherTrainerToPredict) {
  const nn::Sequential teacher{nn::Linear(4, 4), nn::BatchNorm(4), nn::Dropout(0.5)};
  const Trainer teachers(teacher, [](auto& net, const Batch& rows) { return mean(net(rows[0])); });
  const Tensor x = randn({16, 4});
  Tensor seen;
  const auto loss = [&](auto& net, const Batch& batch) {
    seen = teachers.predict(batch[0]);
    return mse_loss(net(batch[0]), seen);
  };
  Trainer fused = make_trainer(GetParam(), nn::Linear(4, 4), loss, {});
  fused.step({x});
  EXPECT_THAT(seen, IsCloseTo(teachers.predict(x)));
  EXPECT_THAT(fused.report().notes, ::testing::Each(::testing::HasSubstr("TENSORLITE_EAGER")));
}

}  // namespace
}  // namespace tensorlite::test
