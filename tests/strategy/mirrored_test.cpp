#include <tensorlite/autograd/custom_op.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/activations.h>
#include <tensorlite/nn/layers.h>
#include <tensorlite/nn/losses.h>
#include <tensorlite/nn/normalization.h>
#include <tensorlite/nn/sequential.h>
#include <tensorlite/train/trainer.h>

#include <set>
#include <thread>

#include "support/matchers.h"
#include "support/models.h"
#include "support/replicas.h"

namespace tensorlite::test {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;
using Net = nn::Sequential;
using Tensors = std::vector<Tensor>;

Net make_net(std::int64_t width = 16) {
  return {nn::Linear(4, width),     nn::BatchNorm(width), nn::Tanh(),          nn::Dropout(0.1),
          nn::Linear(width, width), nn::Tanh(),           nn::Linear(width, 1)};
}
Tensor plain_loss(const Net& net, const Batch& batch) { return mse_loss(net(batch[0]), batch[1]); }
Batch draw_batch(std::int64_t rows) { return {randn({rows, 4}), randn({rows, 1})}; }

void in_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back(work, index);
  }
}

TEST(Strategies, AreMadeByName) {
  for (const char* name : {"auto", "single", "mirrored"}) {
    const Strategy strategy = make_strategy(name);
    EXPECT_EQ(strategy.name(), name);
    EXPECT_TRUE(strategy.is_chief());
    EXPECT_FALSE(strategy.is_server());
    EXPECT_THROW(strategy.serve(), Error);
  }
  EXPECT_ERROR(make_strategy("mirored"), "mirored", "mirrored");
  EXPECT_ERROR(make_strategy("single", {.threads = -1}), "-1");
  EXPECT_THROW(OneDeviceStrategy({.devices = {"cpu:0", "cpu:1"}}), Error);
}

TEST(Mirrored, CallsTheLossOnceWithTheWholeBatchAndSharesOutItsRows) {
  int calls = 0;
  const auto loss = [&, caller = std::this_thread::get_id()](const Net& net, const Batch& batch) {
    ++calls;
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_EQ(batch.rows(), 10);
    return plain_loss(net, batch);
  };
  Trainer trainer(make_net(), loss, {.strategy = mirrored(3)});
  trainer.step(draw_batch(10));
  trainer.step(draw_batch(10));
  EXPECT_EQ(calls, 2);
  const TrainerReport report = trainer.report();
  EXPECT_EQ(report.strategy, "mirrored");
  EXPECT_EQ(report.replicas, 3);
  EXPECT_THAT(report.rows_per_replica, UnorderedElementsAre(10, 6, 4));
  EXPECT_THAT(report.notes, ::testing::IsEmpty());
}

TEST(Mirrored, SaysWhenTheBatchHasTooFewBlocksForItsReplicas) {
  Trainer trainer(nn::Linear(100, 100),
                  [](auto& net, const Batch& batch) { return mean(net(batch[0])); },
                  {.strategy = mirrored(3)});
  trainer.step({ones({50, 100})});
  EXPECT_THAT(trainer.report().rows_per_replica, ::testing::ElementsAre(25, 25, 0));
  EXPECT_THAT(trainer.report().notes, ::testing::ElementsAre(::testing::HasSubstr(
                                          "50 rows is 2 blocks, so some of the 3 replicas")));
}

TEST(Mirrored, SaysWhenItHasToGatherRows) {
  const HostOp opaque{.name = "opaque", .kernel = [](const Tensors& in, const Tensor& out) {
                        EXPECT_EQ(in[0].size(0), 9);
                        std::copy_n(in[0].data<const float>(), out.numel(), out.data<float>());
                      }};
  const auto loss = [&](const Net& net, const Batch& batch) {
    return mse_loss(net(batch[0]), opaque({batch[1] * 2}));
  };
  Trainer trainer(make_net(), loss, {.strategy = mirrored(2)});
  trainer.step(draw_batch(9));
  EXPECT_THAT(trainer.report().notes, Contains(HasSubstr("opaque")));
}

TEST(Mirrored, DividesAMaskedMeanByTheWholeMask) {
  const Weights weights({ones({})});
  const auto loss = [](const Weights& model, const Batch& batch) {
    return sum(model[0] * batch[0] * batch[1]) / sum(batch[1]);
  };
  const Batch batch{tensor({1.0, 2.0, 3.0, 4.0}), tensor({1.0, 0.0, 1.0, 1.0})};
  Trainer trainer(weights, loss, {.strategy = mirrored(2)});
  EXPECT_FLOAT_EQ(trainer.gradients(batch)[0].item<float>(), 8.0F / 3);
  EXPECT_FLOAT_EQ(trainer.step(batch).loss.item<float>(), 8.0F / 3);
}

TEST(Mirrored, KeepsAnEmptyShardOutOfTheSum) {
  const auto loss = [](const Weights& model, const Batch& batch) {
    const Tensor y = model[0] * batch[0];
    return mean(y) + amax(y) + logsumexp(y) + prod(y);
  };
  Trainer trainer(Weights({ones({})}), loss, {.strategy = mirrored(3)});
  EXPECT_FLOAT_EQ(trainer.gradients({tensor({-2.0})})[0].item<float>(), -8);
  EXPECT_FLOAT_EQ(trainer.step({tensor({-2.0})}).loss.item<float>(), -8);
  EXPECT_THAT(trainer.report().rows_per_replica, UnorderedElementsAre(1, 0, 0));
}

TEST(Mirrored, DrawsOneDropoutMaskForAnyNumberOfReplicas) {
  const auto masks_on = [](int replicas) {
    Tensors masks;
    const nn::Dropout drop(0.5);
    const auto loss = [&](const Weights& model, const Batch& batch) {
      masks.push_back(drop(batch[0]));
      masks.push_back(drop(batch[0]));
      return mean(model[0] * masks.back());
    };
    Trainer trainer(Weights({ones({})}), loss, {.strategy = mirrored(replicas), .seed = 3});
    trainer.step({ones({8, 256})});
    trainer.step({ones({8, 256})});
    return cat(masks);
  };
  const Tensor masks = masks_on(1);
  std::set<std::vector<float>> distinct;
  for (const Tensor& row : split(masks, 1)) {
    distinct.insert(row.to_vector<float>());
  }
  EXPECT_EQ(distinct.size(), 2 * 2 * 8);
  EXPECT_THAT(masks_on(2), IsExactly(masks));
  EXPECT_THAT(masks_on(4), IsExactly(masks));
}

TEST(Mirrored, LeavesAParameterThatNobodyUsedUnchanged) {
  const Weights weights({ones({4}), ones({4})});
  const auto loss = [](const Weights& model, const Batch& batch) {
    return mean(model[0] * batch[0]);
  };
  Trainer trainer(weights, loss, {.optimizer = optim::AdamW{}, .strategy = mirrored(3)});
  EXPECT_FALSE(trainer.gradients(draw_batch(7))[1].defined());
  trainer.step(draw_batch(7));
  EXPECT_THAT(weights[1], IsExactly(ones({4})));
}

TEST(Mirrored, PassesOneReplicasExceptionToTheCallerAndGoesOn) {
  HostOp guard{.name = "guard", .rows = RowRule::kept};
  guard.kernel = [](const Tensors& in, const Tensor& out) {
    const auto* values = in[0].data<const float>();
    if (std::count(values, values + out.numel(), 666.0F) > 0) {
      throw std::domain_error("a bad row");
    }
    std::copy_n(values, out.numel(), out.data<float>());
  };
  // Batch normalisation makes the other replicas wait for the one that fails.
  const auto loss = [&](const Net& net, const Batch& batch) {
    return mse_loss(net(guard({batch[0]})), batch[1]);
  };
  for (const int replicas : {2, 7}) {
    Trainer trainer(make_net(), loss, {.strategy = mirrored(replicas)});
    for (std::int64_t row = 0; row < 14; ++row) {
      const Batch batch = draw_batch(14);
      trainer.step(batch);
      const StateDict before = trainer.state_dict();
      batch[0][row].fill_(666);
      EXPECT_THROW(trainer.step(batch), std::domain_error);
      EXPECT_THAT(trainer.state_dict(), IsExactly(before));
    }
  }
}

TEST(Mirrored, HandsItsStateToOneReplica) {
  const Batch batch = draw_batch(23);
  const optim::SGD sgd{.learning_rate = 0.05, .momentum = 0.9};
  Trainer three(make_net(), plain_loss, {.optimizer = sgd, .strategy = mirrored(3)});
  Trainer one(make_net(), plain_loss, {.optimizer = sgd, .strategy = one_thread()});
  three.step(batch);
  one.load_state_dict(three.state_dict());
  for (int step = 0; step < 5; ++step) {
    EXPECT_THAT(one.step(batch).loss, IsCloseTo(three.step(batch).loss, 1e-4));
  }
}

TEST(Strategies, AgreeOnLayersLargeEnoughForThreads) {
  const Net net = make_net(300);
  const Batch batch = draw_batch(515);
  const auto gradients = [&](const Strategy& strategy) {
    Tensors flat = Trainer(net, plain_loss, {.strategy = strategy, .seed = 1}).gradients(batch);
    for (Tensor& gradient : flat) {
      gradient = gradient.flatten();
    }
    return cat(flat);
  };
  const Tensor expected = gradients(one_thread());
  for (const char* name : {"auto", "single", "mirrored"}) {
    EXPECT_LT((norm(gradients(make_strategy(name)) - expected) / norm(expected)).item(), 1e-5)
        << name;
  }
}

TEST(Threads, TrainIndependentlyToTheSameBits) {
  const Strategy strategies[] = {mirrored(3), Strategy(), OneDeviceStrategy(), mirrored(2)};
  const auto train = [&](int index) {
    manual_seed(index);
    Trainer trainer(make_net(128), plain_loss, {.strategy = strategies[index % 4]});
    for (int step = 0; step < 15; ++step) {
      trainer.step(draw_batch(200));
    }
    return trainer.state_dict();
  };
  std::vector<StateDict> together(6);
  in_threads(6, [&](int index) { together[index] = train(index); });
  for (int index = 0; index < 6; ++index) {
    EXPECT_THAT(together[index], IsExactly(train(index))) << index;
  }
}

TEST(Threads, PredictFromOneModelAtOnce) {
  const Batch batch = draw_batch(300);
  const auto make_trainer = [] {
    manual_seed(1);
    return Trainer(make_net(128), plain_loss, {.strategy = mirrored(2)});
  };
  const Tensor output = make_trainer().predict(batch[0]);
  const Tensor loss = make_trainer().evaluate(batch);
  const Trainer trainer = make_trainer();  // Its weights take their memory during the race.
  in_threads(4, [&](int index) {
    for (int call = 0; call < 20; ++call) {
      const std::int64_t rows = 300 - 70 * index - call;
      EXPECT_THAT(trainer.predict(batch[0].slice(0, 0, rows)),
                  IsCloseTo(output.slice(0, 0, rows), 1e-4, 1e-5));
      EXPECT_THAT(trainer.evaluate(batch), IsCloseTo(loss));
    }
  });
}

}  // namespace
}  // namespace tensorlite::test
