#include <numeric>

#include "support/process.h"
#include "support/recorded_kernel.h"
#include "workers/every/job.h"

namespace tensorlite::test {
namespace {

using ::testing::Each;
using Tensors = std::vector<Tensor>;

void expect_same_gradients(Trainer trainer, std::int64_t width, const Batch& batch) {
  const Tensors expected = trainer_of(width, one_thread()).gradients(batch);
  const Tensors found = trainer.gradients(batch);
  for (std::size_t index = 0; index < expected.size(); ++index) {
    EXPECT_THAT(found[index], IsExactly(expected[index])) << index;
  }
}

TEST(OnCpus, BucketsThatLeaveDuringTheBackwardPassWaitForEveryTileAndReplica) {
  for (const std::int64_t rows : {1, 3, 1500}) {
    expect_same_gradients(trainer_of(400, workers()), 400, examples(rows));
    expect_same_gradients(trainer_of(400, MultiWorkerStrategy({.devices = {"cpu:0", "cpu:1"}})),
                          400, examples(rows));
  }
}

TEST(OnCpus, TheChildOfAForkIsRefusedAndLeavesTheJobAlone) {
  auto trainer = std::make_unique<Trainer>(trainer_of(400, workers()));
  trainer->step(examples(64));
  const auto child = [&]() -> bool {
    const bool is_refused = throws_error([&] { trainer->step(examples(64)); }, {"child of a fork"});
    trainer.reset();
    std::exit(is_refused ? 0 : 1);  // With the destructors of statics.
  };
  EXPECT_EQ(run_in_child(child), 0);
  trainer->step(examples(64));
  EXPECT_TRUE(is_same_everywhere(trainer->state_dict()));
}

TEST(OnCpus, ReportsTheRowsOfEveryReplicaAndTheBytesSent) {
  const Strategy strategy = MultiWorkerStrategy({.devices = {"cpu:0", "cpu:1"}});
  const std::int64_t count = strategy.worker_count();
  Trainer trainer = trainer_of(400, strategy);
  for (int step = 0; step < 3; ++step) {
    trainer.step(examples(256));
  }
  const TrainerReport report = trainer.report();
  EXPECT_EQ(report.strategy, "multi-worker");
  EXPECT_EQ(report.replicas, 2 * count);
  EXPECT_THAT(report.rows_per_replica, Each(::testing::AnyOf(3 * 32, 3 * 64)));
  EXPECT_EQ(std::reduce(report.rows_per_replica.begin(), report.rows_per_replica.end()), 3 * 256);
  EXPECT_GT(report.communication_seconds, 0);
  const ClusterReport cluster = report.cluster.value();
  EXPECT_EQ(cluster.workers, count);
  // Each of three workers has two subtrees, and sends both.
  const double least = 3.0 * 4 * weights_at_400 * 2 * (count - 1) / count;
  EXPECT_NEAR(cluster.bytes_sent, least * (count == 3 ? 1.5 : 1), least / 50);
  EXPECT_NEAR(cluster.bytes_received, least * (count == 3 ? 1.5 : 1), least / 50);
}

TEST(OnCpus, AnEmbeddingsGradientTravelsAsRows) {
  for (const bool sparse : {false, true}) {
    const auto train = [&](const Strategy& strategy) {
      manual_seed(1);
      Trainer trainer(nn::Embedding(50'000, 8, {.sparse = sparse}),
                      [](const nn::Embedding& table, const Batch& batch) {
                        return mean(square(table(batch[0])));
                      },
                      {.optimizer = optim::SGD{.learning_rate = 1}, .strategy = strategy});
      trainer.step({randint(0, 50'000, {16})});
      return trainer;
    };
    const Trainer trainer = train(workers());
    EXPECT_LT(trainer.report().cluster.value().bytes_sent, 10'000);
    EXPECT_THAT(trainer.state_dict(), IsExactly(train(one_thread()).state_dict()));
  }
}

/// Where the last worker alone goes wrong, if anywhere.
enum class Mishap : std::uint8_t { none, in_loss, after_item, forward, backward, nan, other_op };

Tensor loss_with(Mishap mishap, const nn::Sequential& model, const Batch& batch) {
  const auto meet = [&](Mishap place) {
    if (mishap == place && is_last_worker()) {
      throw std::runtime_error("out of luck");
    }
  };
  const auto passing_on = [mishap, last = is_last_worker()](Mishap place) {
    return HostOp{.name = "pass",
                  .kernel =
                      [=](const Tensors& in, const Tensor& out) {
                        if (last && mishap == place) {
                          throw std::runtime_error("out of luck");
                        }
                        std::copy_n(in[0].data<const float>(), out.numel(), out.data<float>());
                        if (last && mishap == Mishap::nan && place == Mishap::backward) {
                          out.data<float>()[0] = NAN;
                        }
                      },
                  .rows = RowRule::kept};
  };
  HostOp pass = passing_on(Mishap::forward);
  pass.backward = [back = passing_on(Mishap::backward)](const Tensors&, const Tensor&,
                                                        const Tensor& g) {
    return Tensors{recorded_kernel(g, back.rows, {back.name, back.kernel})};
  };
  meet(Mishap::in_loss);
  static_cast<void>(mean(batch[0]).item());
  meet(Mishap::after_item);
  // The backward pass comes to `pass` last, when most of the buckets have left.
  const Tensor shift = pass({batch[0] * model.parameters()[1].slice(0, 0, 6)});
  const Tensor loss = squared_error(model, {batch[0] + shift, batch[1]});
  return mishap == Mishap::other_op && is_last_worker() ? sqrt(loss) : loss;
}

TEST(OnCpus, ABatchMayHoldTensorsWithoutItsRows) {
  const auto loss = [](const nn::Sequential& net, const Batch& graph) {
    return mean(square(index_select(net(graph[0]), 0, graph[1]) * graph[2])) * graph[3];
  };
  const Batch graph{examples(7)[0], arange(12) % 7, sin(arange(12)).unsqueeze(1), tensor(2.0)};
  const auto gradients = [&](const Strategy& strategy) {
    return Trainer(perceptron(8), loss, {.strategy = strategy}).gradients(graph)[0];
  };
  EXPECT_THAT(gradients(workers()), IsExactly(gradients(one_thread())));
}

TEST(OnCpus, OneWorkersMishapFailsTheStepInAllAndChangesNothing) {
  const std::string culprit = "worker " + std::to_string(workers().worker_count() - 1);
  for (const auto& [width, compression] :
       {std::pair(8, "none"), {400, "none"}, {400, "bfloat16"}, {400, "powersgd"}}) {
    Mishap mishap = Mishap::none;
    const auto make = [&, width = width, compression = compression] {
      return Trainer(
          perceptron(width),
          [&](const auto& model, const Batch& batch) { return loss_with(mishap, model, batch); },
          {.strategy = workers(compression)});
    };
    const Batch batch = examples(130);
    Trainer unbroken = make();
    unbroken.step(batch);
    unbroken.step(batch);
    const StateDict expected = unbroken.state_dict();
    Trainer trainer = make();
    trainer.step(batch);
    for (const Mishap each :
         {Mishap::in_loss, Mishap::after_item, Mishap::forward, Mishap::backward}) {
      mishap = each;
      if (is_last_worker()) {
        EXPECT_THROW(trainer.step(batch), std::runtime_error);
      } else {
        EXPECT_ERROR(trainer.step(batch), culprit, "out of luck");
      }
    }
    mishap = Mishap::nan;
    EXPECT_ERROR(trainer.step(batch), "not finite", "step 2");
    mishap = Mishap::other_op;
    EXPECT_ERROR(trainer.step(batch), culprit, "differ at step 2");
    mishap = Mishap::none;
    trainer.step(batch);
    EXPECT_THAT(trainer.state_dict(), IsExactly(expected)) << compression;
  }
}

TEST(Agreement, WorkersThatDifferAreRefusedAtTheFirstStep) {
  const bool odd = is_last_worker();
  const Batch batch = examples(8);
  const auto step = [&](const nn::Sequential& model, TrainerOptions options) {
    options.seed = options.seed.value_or(0);
    options.strategy = options.strategy.name() == "auto" ? workers() : options.strategy;
    Trainer(model, squared_error, options).step(batch);
  };
  EXPECT_ERROR(step(perceptron(odd ? 9 : 8), {}),
               "the model's '0.bias' is float32[8] on worker 0 and float32[9]");
  EXPECT_ERROR(step(perceptron(8), {.seed = odd ? 1 : 2}), "the random key", "seed");
  manual_seed(odd ? 1 : 2);
  EXPECT_ERROR(step(nn::Sequential{nn::Linear(6, 1)}, {}), "the weights", "seed");
  EXPECT_ERROR(step(perceptron(8), {.optimizer = optim::Adam{.learning_rate = odd ? 1.0 : 2.0}}),
               "the learning rate is 2 on worker 0 and 1");
  EXPECT_ERROR(step(perceptron(8), {.clip_norm = odd ? 1 : 2}), "the optimizer's settings");
  EXPECT_ERROR(step(perceptron(8), {.strategy = workers(odd ? "bfloat16" : "none")}),
               "the compression is none on worker 0 and bfloat16");
  EXPECT_ERROR(trainer_of(8, workers()).step({batch[0], batch[1] + (odd ? 1 : 0)}),
               "the first batch's data");
}

TEST(Agreement, SchedulesThatPartLaterAreRefusedThere) {
  const auto schedule = [odd = is_last_worker()](std::int64_t step) {
    return odd && step > 0 ? 0.5 : 1;
  };
  Trainer trainer(perceptron(8), squared_error, {.strategy = workers(), .schedule = schedule});
  trainer.step(examples(8));
  EXPECT_ERROR(trainer.step(examples(8)), "differ at step 2", "learning rates");
}

TEST(Agreement, WorkersThatGoDifferentWaysAreToldWhere) {
  Trainer trainer = trainer_of(8, workers());
  trainer.step(examples(8));
  const auto go_on = [&] {
    is_last_worker() ? static_cast<void>(workers().sum_over_workers({1}))
                     : static_cast<void>(trainer.step(examples(8)));
  };
  EXPECT_ERROR(go_on(), "is at step 2, but worker", "is summing values");
  EXPECT_ERROR(workers().sum_over_workers(std::vector<double>(is_last_worker() ? 1 : 2)), "differ");
  EXPECT_THAT(workers().sum_over_workers(std::vector<double>(10'001, 1)),
              Each(workers().worker_count()));
}

}  // namespace
}  // namespace tensorlite::test
