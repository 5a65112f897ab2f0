// What a loss may do and still mean what it does eagerly.

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/autograd/custom_op.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/activations.h>
#include <tensorlite/nn/layers.h>
#include <tensorlite/nn/losses.h>
#include <tensorlite/nn/normalization.h>
#include <tensorlite/nn/sequential.h>

#include <cmath>

#include "replay_settings.h"
#include "support/matchers.h"
#include "support/models.h"

namespace tensorlite::test {
namespace {

using ::testing::IsEmpty;
using ::testing::Not;
using Net = nn::Sequential;
using Loss = std::function<Tensor(const Net&, const Batch&)>;
using Tensors = std::vector<Tensor>;

Tensor plain_loss(const Net& net, const Batch& batch) { return mse_loss(net(batch[0]), batch[1]); }
Batch draw_batch(std::int64_t rows) { return {randn({rows, 4}), randn({rows, 2})}; }
constexpr optim::SGD sgd{.learning_rate = 0.05, .momentum = 0.5, .weight_decay = 0.1};

void expect_close(const StateDict& actual, const StateDict& expected) {
  for (const auto& [name, values] : expected) {
    EXPECT_THAT(actual.at(name), IsCloseTo(values, 1e-4, 1e-5)) << name;
  }
}

class Step : public ::testing::TestWithParam<Setting> {
 protected:
  Step() {
    manual_seed(1);
    net = Net{nn::Linear(4, 9), nn::Tanh(), nn::Linear(9, 2)};
  }

  void use_stateful_layers() {
    net = Net{nn::Linear(4, 9), nn::BatchNorm(9), nn::Dropout(0.25), nn::Linear(9, 2)};
  }
  [[nodiscard]] Trainer trainer(const Loss& loss,
                                const TrainerOptions& options = {.optimizer = sgd}) const {
    return make_trainer(GetParam(), net, loss, options);
  }

  /// Trains by a trainer and by hand, side by side, and returns the trainer's report.
  TrainerReport expect_as_by_hand(const Loss& loss,
                                  const std::vector<int>& rows = {8, 8, 8, 8, 8, 8}) {
    const Net twin = net.clone();
    const Optimizer optimizer(twin.parameters(), sgd);
    Trainer fused = trainer(loss);
    for (step = 0; step < static_cast<int>(rows.size()); ++step) {
      const Batch batch = draw_batch(rows[step]);
      const Tensor expected = loss(twin, batch);
      optimizer.zero_grad();
      expected.backward();
      optimizer.step();
      const StepResult result = fused.step(batch);
      EXPECT_THAT(result.loss, IsCloseTo(expected, 1e-4)) << "step " << step;
      EXPECT_FALSE(result.loss.requires_grad());
      EXPECT_EQ(result.step, step + 1);
    }
    expect_close(net.state_dict(), twin.state_dict());
    return fused.report();
  }

  static void expect_programs(const TrainerReport& report, int programs, int steps) {
    const bool eager = GetParam().is_eager;
    EXPECT_EQ(report.programs_built, eager ? 0 : programs);
    EXPECT_EQ(report.replayed_steps, eager ? 0 : steps - programs);
    EXPECT_EQ(report.eager_steps, eager ? steps : 0);
  }

  Net net;
  int step = 0;
};

TEST_P(Step, ReadsAChangingHostVariableWithOneProgram) {
  const auto loss = [&](const Net& model, const Batch& batch) {
    const Tensor output = leaky_relu(model(batch[0]), 0.1 * step) * (1 + 0.5 * step);
    return mse_loss(clamp_max(output, 0.1 * step) + full({2}, step), batch[1]) + step;
  };
  expect_programs(expect_as_by_hand(loss), 1, 6);
}

TEST_P(Step, ReadsCapturedTensorsThatChangeOrAreReplaced) {
  std::vector<float> memory(2);
  const Tensor wrapped = from_blob(memory, {2});
  expect_as_by_hand([&](const Net& model, const Batch& batch) {
    memory[1] = 0.25F * static_cast<float>(step);
    const Tensor fresh = tensor({1.0, 0.1 * step});
    return mse_loss(model(batch[0]) * fresh + wrapped, batch[1]);
  });
}

TEST_P(Step, BuildsAProgramForEachBranch) {
  const auto loss = [&](const Net& model, const Batch& batch) {
    const Tensor output = model(batch[0]);
    return mse_loss(step % 2 == 0 ? sin(output) : cos(output), batch[1]);
  };
  expect_programs(expect_as_by_hand(loss), 2, 6);
}

TEST_P(Step, TellsApartProgramsThatDifferInOneDetail) {
  const Tensor a = tensor({1.0, 2.0});
  const Tensor b = tensor({-1.0, 0.5});
  const auto loss = [&](const Net& model, const Batch& batch) {
    const Tensor y = model(batch[0]);
    const int detail = step % 7;
    const Tensor z = detail == 1 ? batch[1] - y : y - batch[1];
    const Tensor shares = softmax(z * a + (detail == 2 ? a : b), detail == 3 ? 0 : 1);
    const Tensor column =
        shares.select(1, detail == 4 ? 0 : 1) * (detail == 5 ? y.detach() : y).select(1, 0);
    const Tensor first = mean(column);
    const Tensor second = mean(square(column));
    return detail == 6 ? first : second;
  };
  expect_as_by_hand(loss, std::vector<int>(14, 8));
}

TEST_P(Step, MeetsAShortLastBatch) {
  expect_programs(expect_as_by_hand(plain_loss, {8, 8, 3, 8, 1, 3}), 3, 6);
}

TEST_P(Step, TakesBatchesOfAnyLayout) {
  Trainer fused = trainer(plain_loss);
  const Tensor wide = randn({16, 16});
  for (const Tensor& x : {wide.slice(1, 0, 4).clone(), wide.slice(1, 3, 7), wide.slice(0, 0, 4).t(),
                          wide[0].slice(0, 0, 4).expand({16, 4})}) {
    const Batch batch{x, x.slice(1, 1, 3)};
    const Tensor expected = plain_loss(net, batch);
    EXPECT_THAT(fused.step(batch).loss, IsCloseTo(expected));
  }
}

TEST_P(Step, BranchesOnAValue) {
  int positive = 0;
  expect_as_by_hand(
      [&](const Net& model, const Batch& batch) {
        const Tensor output = model(batch[0]);
        const double level = mean(output * batch[1]).item();
        positive += level > 0 ? 1 : 0;
        return level > 0 ? mse_loss(output, batch[1]) : mae_loss(output * level, batch[1]);
      },
      std::vector<int>(16, 8));
  EXPECT_GT(positive, 0);
  EXPECT_LT(positive, 32);
}

TEST_P(Step, RunsWhatIsRecordedForPrintingAndShapesThatDependOnData) {
  std::vector<std::string> printed;
  expect_as_by_hand([&](const Net& model, const Batch& batch) {
    const Tensor output = model(batch[0]);
    printed.push_back(to_string(output > 0));
    return mean(square(masked_select(output, batch[1] > -0.5)));
  });
  EXPECT_EQ(printed[10], printed[11]);
}

TEST_P(Step, SaysSoWhenItKeepsMissing) {
  const auto loss = [&](const Net& model, const Batch& batch) {
    Tensor output = model(batch[0]);
    for (int bit = 0; bit < 10; ++bit) {
      output = (step >> bit) % 2 == 0 ? tanh(output) : sin(output);
    }
    return mse_loss(output, batch[1]);
  };
  const TrainerReport report = expect_as_by_hand(loss, std::vector<int>(100, 4));
  EXPECT_THAT(report.notes, Not(IsEmpty()));
}

TEST_P(Step, CallsTheCallablesOfThisStep) {
  const auto loss = [&](const Net& model, const Batch& batch) {
    const float factor = 1 + 0.25F * static_cast<float>(step);
    const HostOp scale{.name = "scale",
                       .kernel =
                           [factor](const Tensors& in, const Tensor& out) {
                             std::transform(in[0].data<const float>(),
                                            in[0].data<const float>() + out.numel(),
                                            out.data<float>(), [&](float x) { return x * factor; });
                           },
                       .backward = [factor](const Tensors&, const Tensor&,
                                            const Tensor& g) { return Tensors{g * factor}; },
                       .rows = RowRule::kept};
    const CustomOp damp{.name = "damp",
                        .forward = [](const Tensors& in) { return in[0] * 1; },
                        .backward =
                            [factor](const Tensors&, const Tensor&, const Tensor& g) {
                              return Tensors{factor > 1.6 ? tanh(g) : g / factor};
                            }};
    return mse_loss(damp({scale({model(batch[0])})}), batch[1]);
  };
  expect_as_by_hand(loss);
}

TEST_P(Step, DifferentiatesAGradientPenalty) {
  expect_as_by_hand([](const Net& model, const Batch& batch) {
    const Tensor x = batch[0].clone().set_requires_grad();
    const Tensor slope = grad(sum(model(x)), {x}, {.create_graph = true})[0];
    return plain_loss(model, batch) + mean(square(slope));
  });
}

TEST_P(Step, KeepsTensorsThatOutliveTheCall) {
  Tensors kept;
  const Tensor total = zeros({2});
  Trainer fused = trainer([&](const Net& model, const Batch& batch) {
    const Tensor hidden = model.at<nn::Linear>(0)(batch[0]);
    const Tensor output = model.at<nn::Linear>(2)(tanh(hidden));
    kept.insert(kept.end(), {hidden, output.select(1, 1).detach(), exp(batch[1])});
    total += sum(batch[1], 0);
    return mse_loss(output, batch[1]);
  });
  Tensors expected;
  Tensor expected_total = zeros({2});
  for (int i = 0; i < 4; ++i) {
    const Batch batch = draw_batch(8);
    expected.insert(expected.end(), {net.at<nn::Linear>(0)(batch[0]), net(batch[0]).select(1, 1),
                                     exp(batch[1]), plain_loss(net, batch)});
    expected_total = expected_total + sum(batch[1], 0);
    const Tensor loss = fused.step(batch).loss;
    kept.push_back(loss);
  }
  ASSERT_EQ(kept.size(), expected.size());
  for (std::size_t i = 0; i < kept.size(); ++i) {
    EXPECT_THAT(kept[i], IsCloseTo(expected[i])) << i;
  }
  EXPECT_THAT(total, IsCloseTo(expected_total));
}

TEST_P(Step, ReadsATensorAsItWasBeforeALaterChangeInPlace) {
  expect_as_by_hand([](const Net& model, const Batch& batch) {
    const Tensor shift = tensor({1.0, 2.0});
    const Tensor first = model(batch[0]) + shift;
    shift[0].fill_(-3);
    const Tensor second = first + shift;
    shift.data<float>()[1] = 0.5;
    return mse_loss(second + shift, batch[1]);
  });
}

TEST_P(Step, MakesChangesInPlaceInTheirOrder) {
  const Tensor older = zeros({2});
  const Tensor newer = ones({2});
  Trainer fused = trainer([&](const Net& model, const Batch& batch) {
    const Tensor total = older + newer;
    older.copy_(newer);
    newer.copy_(total);
    return plain_loss(model, batch);
  });
  for (int i = 0; i < 6; ++i) {
    fused.step(draw_batch(8));
  }
  EXPECT_THAT(cat({older, newer}), IsCloseTo(tensor({8, 8, 13, 13})));
}

TEST_P(Step, SeesAWeightThatTheLossConstrainsInPlace) {
  expect_as_by_hand([](const Net& model, const Batch& batch) {
    const Tensor& weight = model.at<nn::Linear>(0).weight;
    no_grad([&] { weight.copy_(clamp(weight, -0.2, 0.2)); });
    return plain_loss(model, batch);
  });
}

TEST_P(Step, KeepsHandlesToParametersValid) {
  const Tensor weight = net.at<nn::Linear>(2).weight;
  const Tensor row = weight.detach()[1];
  const Tensor before = row.clone();
  const Batch batch = draw_batch(8);
  {
    Trainer fused = trainer(plain_loss);
    fused.step(batch);
    EXPECT_THAT(row, Not(IsCloseTo(before)));
    row.fill_(3);
    Trainer second = trainer(plain_loss);
    for (Trainer* either : {&fused, &second, &fused}) {
      const Tensor expected = plain_loss(net, batch);
      EXPECT_THAT(either->step(batch).loss, IsCloseTo(expected));
    }
  }
  EXPECT_THAT(row, IsExactly(net.state_dict().at("2.weight")[1]));
}

TEST_P(Step, SkipsParametersThatAreFrozenOrNotReached) {
  expect_as_by_hand([&](const Net& model, const Batch& batch) {
    const auto& first = model.at<nn::Linear>(0);
    first.bias.set_requires_grad(step % 3 != 1);
    return step % 2 == 0 ? plain_loss(model, batch) : mean(square(first(batch[0])));
  });
}

TEST_P(Step, UpdatesRunningStatisticsInOneProgram) {
  net = Net{nn::Linear(4, 9), nn::BatchNorm(9), nn::Linear(9, 2)};
  const TrainerReport report = expect_as_by_hand(plain_loss);
  expect_programs(report, 1, 6);
  expect_as_by_hand([](const Net& model, const Batch& batch) {
    const Tensor first = plain_loss(model, batch);
    return first + mean(square(model(batch[0] + 1)));
  });
}

TEST_P(Step, ChangesNothingWhenItFails) {
  use_stateful_layers();
  int fault = 0;
  Trainer fused = trainer(
      [&](const Net& model, const Batch& batch) {
        const Tensor loss = plain_loss(model, batch);
        if (fault == 1 || (fault == 2 && loss.item() > 0)) {
          throw Error("the loss gave up");
        }
        const Tensor looked_up = sum(index_select(ones({2}), 0, tensor({fault == 3 ? 9 : 0})));
        return looked_up * sqrt(loss * (fault == 4 ? 0 : 1)) + (fault == 5 ? std::nan("") : 0);
      },
      {.optimizer = optim::Adam{}, .average_decay = 0.9});
  const Batch batch = draw_batch(8);
  const char* const words[] = {"", "gave up", "gave up", "index_select", "finite", "NaN"};
  for (int planted = 1; planted <= 5; ++planted) {
    fault = 0;
    fused.step(batch);
    const StateDict before = fused.state_dict();
    fault = planted;
    EXPECT_ERROR(fused.step(batch).loss.item(), words[fault]);
    EXPECT_THAT(fused.state_dict(), IsExactly(before)) << "fault " << fault;
  }
  EXPECT_ERROR(fused.step(batch).loss.item(), "step 6");
  EXPECT_EQ((ones({1}) + 1).item(), 2);
}

TEST_P(Step, EvaluatesAndPredictsWithoutAChange) {
  use_stateful_layers();
  Trainer fused = trainer(plain_loss);
  const Batch batch = draw_batch(8);
  net.eval();
  fused.step(batch);
  EXPECT_EQ(net.state_dict().at("1.num_batches_tracked").item(), 1) << "a step is in training mode";
  const Tensor output = net(batch[0]);
  net.train();
  const StateDict before = fused.state_dict();
  EXPECT_THAT(fused.predict(batch[0]), IsCloseTo(output));
  EXPECT_FALSE(fused.predict(batch[0]).requires_grad());
  EXPECT_THAT(fused.evaluate(batch), IsCloseTo(mse_loss(output, batch[1])));
  EXPECT_THAT(fused.state_dict(), IsExactly(before));
  EXPECT_TRUE(net.is_training());
}

TEST_P(Step, AccumulatesGradientsByTheirRows) {
  const Net twin = net.clone();
  const Optimizer optimizer(twin.parameters(), sgd, {.clip_norm = 0.5});
  Trainer fused = trainer(plain_loss, {.optimizer = sgd, .clip_norm = 0.5, .accumulate_steps = 3});
  Tensors inputs;
  Tensors targets;
  for (int i = 1; i <= 7; ++i) {
    const Batch batch = draw_batch(1 + 5 * i % 7);
    fused.step(batch);
    inputs.push_back(batch[0]);
    targets.push_back(batch[1]);
    if (i % 3 == 0) {
      optimizer.zero_grad();
      plain_loss(twin, {cat(std::exchange(inputs, {})), cat(std::exchange(targets, {}))})
          .backward();
      optimizer.step();
    }
    expect_close(net.state_dict(), twin.state_dict());
  }
  EXPECT_EQ(fused.optimizer().steps(), 2);
}

TEST_P(Step, ResumesFromItsStateToTheSameBits) {
  const TrainerOptions options{.average_decay = 0.9, .accumulate_steps = 2};
  const Batch batch = draw_batch(8);
  const auto advance = [&](Trainer& fused) {
    for (int i = 0; i < 3; ++i) {
      fused.step(batch);
    }
    return fused.state_dict();
  };
  use_stateful_layers();
  const Net first = net;
  Trainer unbroken = make_trainer(GetParam(), first, plain_loss, options);
  const StateDict midway = advance(unbroken);
  use_stateful_layers();
  Trainer resumed = trainer(plain_loss, options);
  const StateDict fresh = resumed.state_dict();
  StateDict damaged = midway;
  damaged.erase(std::prev(damaged.end()));
  EXPECT_ERROR(resumed.load_state_dict(damaged), midway.rbegin()->first);
  EXPECT_THAT(resumed.state_dict(), IsExactly(fresh));
  resumed.load_state_dict(midway);
  EXPECT_THAT(advance(resumed), IsExactly(advance(unbroken)));
  EXPECT_THAT(resumed.averaged_weights(), IsExactly(unbroken.averaged_weights()));
}

TEST_P(Step, RefusesALossOrBatchOfTheWrongShape) {
  Trainer fused = trainer([](const Net& model, const Batch& batch) { return model(batch[0]); });
  EXPECT_ERROR(fused.step(draw_batch(8)), "[8, 2]");
  EXPECT_ERROR(trainer(plain_loss).step({ones({8, 4}), ones({7, 2})}), "8", "7");
  EXPECT_ERROR(trainer(plain_loss).step({ones({8, 4}), Tensor()}), "tensor 1", "undefined");
  EXPECT_ERROR(trainer(plain_loss, {.accumulate_steps = 0}), "accumulate_steps");
}

INSTANTIATE_TEST_SUITE_P(Modes, Step, ::testing::ValuesIn(replay_settings()),
                         [](const auto& setting) { return setting.param.name; });

}  // namespace
}  // namespace tensorlite::test
