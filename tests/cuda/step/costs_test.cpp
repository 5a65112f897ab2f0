// What a step asks of the runtime, by the stand-in's counters, and how it treats memory.

#include "cuda/standin/standin.h"
#include "cuda/step/support.h"
#include "support/matchers.h"
#include "support/mixed_models.h"
#include "support/replicas.h"

namespace tensorlite::test {
namespace {

constexpr int steps = 16;
constexpr std::int64_t mebibyte = 1 << 20;

/// The counts over `steps` steps, once the batches have been round twice.
standin::Counters steady(Trainer& trainer, const std::function<Batch(int)>& batch) {
  for (int step = 0; step < steps; ++step) {
    trainer.step(batch(step));
  }
  const standin::Counters before = standin::counters();
  for (int step = 0; step < steps; ++step) {
    trainer.step(batch(step));
  }
  return standin::counters() - before;
}

std::function<Batch(int)> batches_on_the_gpu(std::int64_t rows, std::int64_t in, std::int64_t out) {
  std::vector<Batch> batches;
  batches.reserve(8);
  for (int index = 0; index < 8; ++index) {
    batches.push_back(
        {randn({rows, in}, float32, "cuda:0"), randn({rows, out}, float32, "cuda:0")});
  }
  return [batches](int step) { return batches[step % batches.size()]; };
}

void expect_graph_launches_alone(const standin::Counters& counts, int gpus) {
  EXPECT_EQ(counts.graph_launches, steps * gpus);
  EXPECT_EQ(counts.kernel_launches, 0);
  EXPECT_EQ(counts.allocations, 0);
  // With several, the host stays within a few steps of them, so that it can notice one that fails.
  EXPECT_EQ(counts.synchronisations, gpus > 1 ? steps / 8 : 0);
  EXPECT_EQ(counts.bytes_to_host, 0);
  EXPECT_EQ(counts.bytes_to_device, 0);
}

TEST(SteadyStep, OfNarrowLayersIsOneLaunchOfTwoKernels) {
  const std::pair<std::vector<std::int64_t>, std::int64_t> shapes[] = {
      {{32, 64, 32, 1}, 128}, {{20, 100, 50, 3}, 77}, {{4, 8, 1}, 8}, {{7, 9, 33, 17, 5, 2}, 31}};
  for (const auto& [widths, rows] : shapes) {
    Trainer trainer(perceptron(widths), squared_error, {.strategy = on_gpus(1)});
    const standin::Counters counts =
        steady(trainer, batches_on_the_gpu(rows, widths[0], widths.back()));
    expect_graph_launches_alone(counts, 1);
    EXPECT_EQ(counts.graph_kernels, 2 * steps) << widths[0];
  }
}

TEST(SteadyStep, OfNarrowLayersIsTwoKernelsInBFloat16Too) {
  for (const auto& widths : {std::vector<std::int64_t>{20, 80, 64, 3}, {64, 64, 65, 1}}) {
    Trainer trainer(
        perceptron(widths), squared_error,
        {.strategy = OneDeviceStrategy({.devices = {"cuda:0"}, .precision = "bfloat16"})});
    const standin::Counters counts =
        steady(trainer, batches_on_the_gpu(77, widths[0], widths.back()));
    expect_graph_launches_alone(counts, 1);
    EXPECT_EQ(counts.graph_kernels, 2 * steps) << widths[0];
  }
}

TEST(SteadyStep, OfAClassifierWithDropoutIsTwoKernelsToo) {
  const nn::Sequential net{nn::Linear(6, 20), nn::Tanh(), nn::Dropout(0.2), nn::Linear(20, 5)};
  const auto loss = [](const nn::Sequential& model, const Batch& batch) {
    return cross_entropy(model(batch[0]), batch[1]);
  };
  Trainer trainer(net, loss, {.strategy = on_gpus(1)});
  const Batch batch{randn({24, 6}), randint(0, 5, {24})};
  const standin::Counters counts = steady(trainer, [&](int) -> const Batch& { return batch; });
  expect_graph_launches_alone(counts, 1);
  EXPECT_EQ(counts.graph_kernels, 2 * steps);
}

std::int64_t kernels_of_transformer(std::int64_t blocks, const std::string& precision) {
  Trainer trainer(small_transformer(blocks), squared_error,
                  {.strategy = OneDeviceStrategy({.devices = {"cuda:0"}, .precision = precision})});
  const Batch batch{randn({4, 12, 5}), randn({4, 12, 3})};
  trainer.step(batch);
  const standin::Counters before = standin::counters();
  trainer.step(batch);
  return (standin::counters() - before).graph_kernels;
}

TEST(SteadyStep, HasAtMostThirtyKernelsForATransformersBlockAndCastsAllWeightsInOne) {
  const std::int64_t one = kernels_of_transformer(1, "float32");
  const std::int64_t for_block = kernels_of_transformer(2, "float32") - one;
  EXPECT_LE(for_block, 30);
  EXPECT_LE(kernels_of_transformer(2, "bfloat16"), one + for_block + 1);
  std::cout << "A block has " << for_block << " kernels.\n";
}

TEST(SteadyStep, SendsImagesAsBytes) {
  const auto loss = [](const nn::Sequential& net, const Batch& batch) {
    return mean(net(batch[0].to(float32) / 255));
  };
  Trainer trainer(nn::Sequential{nn::Conv2d(3, 2, 2)}, loss, {.strategy = on_gpus(1)});
  const standin::Counters counts = steady(trainer, [](int) {
    return Batch{randint(0, 256, {8, 3, 8, 8}, uint8)};
  });
  EXPECT_EQ(counts.bytes_to_device, steps * 8 * 3 * 8 * 8);
}

TEST(SteadyStep, IsOneLaunchOnEachGpuWhateverTheLayers) {
  for (const int gpus : {1, 2, 4}) {
    const nn::Sequential net{nn::Linear(5, 12), nn::BatchNorm(12), nn::ReLU(), nn::LayerNorm(12),
                             nn::Linear(12, 2)};
    Trainer trainer(
        net, squared_error,
        {.strategy = on_gpus(gpus),
         .schedule = [](std::int64_t step) { return 1.0 / static_cast<double>(1 + step); },
         .clip_norm = 1});
    expect_graph_launches_alone(steady(trainer, batches_on_the_gpu(16, 5, 2)), gpus);
  }
}

TEST(SteadyStep, ReadsSlicesOfATableThatWasSentOnce) {
  const Tensor x = randn({400, 50});
  const Tensor y = randn({400, 1});
  Trainer trainer(perceptron({50, 4, 1}), squared_error, {.strategy = on_gpus(1)});
  expect_graph_launches_alone(
      steady(
          trainer,
          [&](int step) -> Batch {
            return {x.slice(0, 23 * step, 23 * step + 23), y.slice(0, 23 * step, 23 * step + 23)};
          }),
      1);
}

TEST(SteadyStep, GathersADatasetsRowsOnTheGpuInTheSameTwoKernels) {
  const std::vector<float> values(640 * 50, 0.5F);
  const Dataset data =
      Dataset::from_tensors({tensor(values, {640, 50}), randn({640, 1})}).shuffle(1).batch(32);
  BatchStream stream = data.stream();
  Trainer trainer(perceptron({50, 4, 1}), squared_error, {.strategy = on_gpus(1)});
  const standin::Counters counts = steady(trainer, [&](int) { return stream.next().value(); });
  expect_graph_launches_alone(counts, 1);
  EXPECT_EQ(counts.graph_kernels, 2 * steps);
}

TEST(SteadyStep, OfAnEstimatorNeitherWaitsNorSendsItsRows) {
  std::vector<standin::Counters> counts;
  const auto count = [&](const TrainProgress& progress) {
    if (progress.step == steps || progress.step == 2 * steps) {
      counts.push_back(standin::counters());
    }
    return true;
  };
  DNNRegressor({.target = "price", .hidden_units = {16, 8}})
      .train(some_diamonds(300),
             {.steps = 3 * steps, .batch_size = 32, .strategy = on_gpus(1), .on_progress = count});
  ASSERT_EQ(counts.size(), 2);
  expect_graph_launches_alone(counts[1] - counts[0], 1);
  EXPECT_LE((counts[1] - counts[0]).graph_kernels, 16 * steps);
}

TEST(SteadyStep, SendsEachGpuOnlyItsRowsOfAFreshBatch) {
  Trainer trainer(perceptron({64, 4, 1}), squared_error, {.strategy = on_gpus(2)});
  const standin::Counters counts = steady(trainer, [](int) -> Batch {
    return {randn({32, 64}), randn({32, 1})};
  });
  EXPECT_EQ(counts.graph_launches, 2 * steps);
  EXPECT_EQ(counts.allocations, 0);
  EXPECT_EQ(counts.bytes_to_host, 0);
  EXPECT_EQ(counts.bytes_to_device, steps * 32 * 64 * 4);
}

TEST(SteadyStep, SumsWideLayersInSeveralBuckets) {
  Trainer trainer(perceptron({4, 520, 520, 520, 1}), squared_error, {.strategy = on_gpus(2)});
  const Batch batch{randn({4, 4}), randn({4, 1})};
  EXPECT_GT(trainer.step(batch).loss.item(), 0);
  const standin::Counters before = standin::counters();
  trainer.step(batch);
  EXPECT_GE((standin::counters() - before).collectives, 2 * 4);  // The loss and three buckets.
}

TEST(GpuOrder, DoesNotChangeAnyBit) {
  const auto train = [](standin::Schedule schedule, std::uint64_t seed) {
    standin::set_schedule(schedule);
    standin::set_seed(seed);
    manual_seed(1);
    Trainer trainer(perceptron({64, 9, 3}), squared_error, {.strategy = on_gpus(3)});
    for (int step = 0; step < 12; ++step) {
      trainer.step({randn({50, 64}), randn({50, 3})});
    }
    return trainer.state_dict();
  };
  const StateDict expected = train(standin::Schedule::eager, 1);
  EXPECT_THAT(train(standin::Schedule::newest_first, 2), IsExactly(expected));
  EXPECT_THAT(train(standin::Schedule::lazy, 3), IsExactly(expected));
}

TEST(GpuMemory, IsTakenOnlyOfTheDevicesNamedAndGivenBack) {
  std::vector<int> expected = standin::devices_touched();
  {
    Trainer trainer(perceptron({100, 100, 1}), squared_error,
                    {.strategy = OneDeviceStrategy({.devices = {"cuda:2"}})});
    EXPECT_GT(trainer.step({randn({8, 100}), randn({8, 1})}).loss.item(), 0);
    EXPECT_GT(standin::bytes_in_use(2), 3 * 100 * 100 * 4);
    EXPECT_LT(standin::bytes_in_use(2), 4 * mebibyte);
  }
  if (expected.empty()) {  // As it is unless other tests ran in this process.
    EXPECT_THAT(standin::devices_touched(), ::testing::ElementsAre(2));
    EXPECT_LT(standin::bytes_in_use(2), 100 * 100 * 4);
  }
}

TEST(GpuMemory, RunsOutWithTheSizesAndLeavesTheGpuUsable) {
  standin::set_memory_size(3, 96 * mebibyte);
  const Tensor kept = ones({4}, float32, "cuda:3");
  EXPECT_ERROR(zeros({64 * mebibyte}, float32, "cuda:3"), "cuda:3", "out of memory", "256.0 MiB",
               "96.0 MiB");
  EXPECT_EQ(sum(kept + ones({4}, float32, "cuda:3")).item(), 8);

  const auto loss = [](const nn::Sequential& net, const Batch& batch) {
    return mean(matmul(net(batch[0]), net(batch[0]).t()));
  };
  Trainer trainer(perceptron({2, 2}), loss,
                  {.strategy = OneDeviceStrategy({.devices = {"cuda:3"}})});
  const StateDict before = trainer.state_dict();
  EXPECT_ERROR(trainer.step({ones({8000, 2})}), "cuda:3", "out of memory");
  EXPECT_THAT(trainer.state_dict(), IsExactly(before));
  EXPECT_EQ(trainer.step({ones({8, 2})}).step, 1);
  EXPECT_THAT(trainer.state_dict(), ::testing::Not(IsExactly(before)));
}

TEST(GpuMemory, TakesOnlyTheSliceOfATensorThatIsTooLarge) {
  standin::set_memory_size(3, 64 * mebibyte);
  const Tensor large = zeros({20 * mebibyte});
  const auto loss = [&](const nn::Sequential& net, const Batch& batch) {
    return squared_error(net, batch) + sum(large.slice(0, 0, 300000));
  };
  Trainer trainer(perceptron({2, 1}), loss,
                  {.strategy = OneDeviceStrategy({.devices = {"cuda:3"}})});
  for (int step = 0; step < 3; ++step) {
    EXPECT_GT(trainer.step({ones({4, 2}), ones({4, 1})}).loss.item(), 0);
  }
}

TEST(GpuMemory, StaysWithinALimitForAsLongAsItsTrainerLives) {
  {
    const Strategy capped =
        OneDeviceStrategy({.devices = {"cuda:1"}, .gpu_memory_bytes = mebibyte});
    Trainer trainer(perceptron({600, 600}), squared_error, {.strategy = capped});
    EXPECT_ERROR(trainer.step({ones({2, 600}), ones({2, 600})}), "cuda:1", "limit of 1.0 MiB");
  }
  EXPECT_EQ(sum(ones({600, 600}, float32, "cuda:1")).item(), 360000);
}

}  // namespace
}  // namespace tensorlite::test
