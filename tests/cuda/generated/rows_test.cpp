// Generated row programs and weights' gradients against the CPU, at sizes that share out a row in
// each of the ways that there are.

#include "cuda/layers/support.h"
#include "support/mixed_models.h"
#include "support/models.h"

namespace tensorlite::test {
namespace {

/// A cumulative sum keeps the stage from being one kernel of narrow layers.
Tensor by_itself(const Tensor& x) { return cumsum(x.unsqueeze(-1), -1).squeeze(-1); }

using RowWidths = ::testing::TestWithParam<std::int64_t>;

TEST_P(RowWidths, NormaliseDropAndSumAsOnTheCpu) {
  manual_seed(0);
  const std::int64_t width = GetParam();
  const Weights weights({randn({width}), randn({width}), randn({width})});
  const auto loss = [](const Weights& w, const Batch& batch) {
    const Tensor x = by_itself(batch[0]) + dropout(tanh(batch[0] * w[2]), 0.25);
    const Tensor y = (x - mean(x, -1, true)) * rsqrt(mean(square(x), -1, true) + 1) * w[0] + w[1];
    return mean(softmax(y) * batch[1]) + mean(log_softmax(y) * batch[1]) +
           mean(amin(y, -1) - amax(x, -1));
  };
  const std::int64_t rows = width > 1000 ? 4 : 38;
  expect_steps_as_on_cpu(weights, loss, {{randn({rows, width}), randn({rows, width})}}, {1, 2});
}

INSTANTIATE_TEST_SUITE_P(, RowWidths, ::testing::Values(3, 20, 128, 301, 772, 4100, 9001));

TEST(RowPrograms, ReadViewsOfAnyStridesAndDtypes) {
  const Weights weights({randn({12})});
  const auto loss = [](const Weights& w, const Batch& batch) {
    const Tensor shifted = batch[0].slice(2, 1, 13) + batch[0].slice(2, 0, 24, 2);
    const Tensor pixels = batch[1].permute({0, 2, 1}).to(float32) / 255;
    return sum(square(by_itself(where(batch[2] % 3 == 0, shifted * w[0], pixels * w[0]))));
  };
  expect_steps_as_on_cpu(
      weights, loss,
      {{randn({6, 5, 24}), randint(0, 256, {6, 12, 5}, uint8), randint(0, 9, {6, 1, 12})}}, {1, 2});
}

TEST(RowPrograms, ReportAnIntegerDividedByZero) {
  const auto loss = [](const Weights& w, const Batch& batch) {
    return sum(by_itself(w[0] * (floor_divide(batch[0] + 1, batch[0]) * 2).to(float32)));
  };
  Trainer trainer(Weights({ones({1})}), loss, {.strategy = on_gpus(1)});
  EXPECT_ERROR(trainer.step({tensor({3, 0, 2})}).loss.item(), "floor_divide", "divided by 0");
}

TEST(FilterGradient, IsTheCpusForEveryTile) {
  manual_seed(0);
  const struct {
    std::int64_t in, out, kernel, stride, padding, dilation;
  } cases[] = {{1, 5, 3, 1, 1, 1}, {3, 20, 5, 2, 2, 1}, {8, 72, 3, 1, 0, 2}, {37, 33, 2, 3, 1, 1}};
  for (const auto& each : cases) {
    SCOPED_TRACE(each.in);
    expect_as_on_cpu(
        [&](const Tensors& x) {
          return conv2d(
              x[0], x[1], {},
              {.stride = each.stride, .padding = each.padding, .dilation = each.dilation});
        },
        {randn({3, each.in, 11, 9}), randn({each.out, each.in, each.kernel, each.kernel})});
  }
}

TEST(FilterGradient, LaysOutNoWindows) {
  const Tensor x = randn({8, 8, 24, 24}, float32, gpu);
  const Tensor weight = leaf(randn({4, 8, 7, 7}, float32, gpu), float32);
  const Tensor y = sum(conv2d(x, weight));
  reset_peak_gpu_memory(gpu);
  y.backward();
  const GpuMemory memory = gpu_memory(gpu);
  EXPECT_LT(memory.peak_in_use - memory.in_use, 8 * 18 * 18 * 8 * 49 * 4 / 4);
}

TEST(MixedPrecisionOnGpu, GivesEachTileItsOwnRowsOfAWeight) {
  manual_seed(0);
  const nn::Sequential net{nn::Linear(64, 24), nn::Linear(64, 64)};
  const auto loss = [](const nn::Sequential& model, const Batch& batch) {
    const Tensors weights = model.parameters();
    return mean(square(batch[0] + linear(weights[0].slice(0, 0, 24, 2), weights[2])));
  };
  const Batch batch{randn({12, 64})};
  const auto loss_on = [&](const char* device) {
    const Strategy strategy = OneDeviceStrategy({.devices = {device}, .precision = "bfloat16"});
    return Trainer(net, loss, {.optimizer = optim::SGD{.learning_rate = 0}, .strategy = strategy})
        .step(batch)
        .loss.item();
  };
  EXPECT_NEAR(loss_on("cuda:0"), loss_on("cpu"), 1e-4);
}

TEST(MixedPrecisionOnGpu, RoundsWhereTheCpuDoes) {
  manual_seed(0);
  const nn::Sequential narrow{nn::Linear(64, 64), nn::ReLU(), nn::Linear(64, 65), nn::Tanh(),
                              nn::Linear(65, 3)};
  // Its second stage of rows reads the casts too.
  const nn::Sequential normed{nn::Linear(64, 64), nn::Linear(64, 65), nn::BatchNorm(65),
                              nn::Linear(65, 3)};
  const nn::Sequential wide{nn::Linear(5, 600), nn::ReLU(), nn::Linear(600, 200), nn::ReLU(),
                            nn::Linear(200, 3)};
  const nn::Sequential images{nn::Conv2d(2, 16, 3), nn::ReLU(),    nn::Conv2d(16, 16, 2),
                              nn::ReLU(),           nn::Flatten(), nn::Linear(64, 3)};
  const std::pair<nn::Sequential, Batch> cases[] = {
      {narrow, {randn({10, 64}), randn({10, 3})}},
      {normed, {randn({10, 64}), randn({10, 3})}},
      {wide, {randn({30, 5}), randn({30, 3})}},
      {images, {randn({6, 2, 5, 5}), randn({6, 3})}},
      {small_transformer(1), {randn({4, 9, 5}), randn({4, 9, 3})}}};
  for (const auto& [net, batch] : cases) {
    const auto gradients = [&net = net, &batch = batch](const std::vector<Device>& devices,
                                                        const char* precision) {
      const Strategy strategy = MirroredStrategy({.devices = devices, .precision = precision});
      return Trainer(net, mean_square_error, {.strategy = strategy}).gradients(batch);
    };
    const Tensors exact = gradients({"cpu"}, "float32");
    const Tensors expected = gradients({"cpu"}, "bfloat16");
    for (const int count : {1, 2}) {
      const Tensors actual = gradients(gpu_replicas(count), "bfloat16");
      EXPECT_GT(relative_error(actual, exact), 1e-4) << batch[0].shape();
      EXPECT_LT(relative_error(actual, expected), 3e-3) << batch[0].shape();
    }
  }
}

}  // namespace
}  // namespace tensorlite::test
