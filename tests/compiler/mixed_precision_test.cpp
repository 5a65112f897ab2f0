// The precision "bfloat16" on the CPU, with its own units and without them.

#include "backends/hardware.h"
#include "support/matchers.h"
#include "support/mixed_models.h"

namespace tensorlite::test {
namespace {

using ::testing::AllOf, ::testing::Contains, ::testing::Gt, ::testing::HasSubstr, ::testing::Lt;

Strategy mixed(const std::vector<Device>& devices = {"cpu:0"}) {
  return MirroredStrategy({.devices = devices, .precision = "bfloat16"});
}

std::vector<Tensor> gradients(const nn::Sequential& net, const Batch& batch,
                              const Strategy& strategy) {
  return Trainer(net, mean_square_error, {.strategy = strategy}).gradients(batch);
}

Tensor rounded(const Tensor& x) { return x.detach().to(bfloat16).to(float32); }

TEST(MixedPrecision, RoundsOperandsAndActivationsButNoSum) {
  manual_seed(1);
  const nn::Linear layer(64, 80);
  const Batch batch{randn({33, 64}), randn({33, 80})};
  Tensor output;
  const auto loss = [&](const nn::Linear& net, const Batch& rows) {
    output = net(rows[0]);
    return sum(output * rows[1]);
  };
  const std::vector<Tensor> actual = Trainer(layer, loss, {.strategy = mixed()}).gradients(batch);

  const Tensor exact = linear(rounded(batch[0]), rounded(layer.weight), rounded(layer.bias));
  EXPECT_EQ(output.dtype(), float32);
  EXPECT_THAT(output, IsExactly(rounded(output)));
  EXPECT_LT(mean((output != rounded(exact)).to(float32)).item(),
            0.01);  // A sum's order may tip one.
  EXPECT_THAT(actual[0], IsCloseTo(matmul(rounded(batch[1]).t(), rounded(batch[0])), 1e-5, 1e-5));
  EXPECT_THAT(actual[1], IsCloseTo(sum(batch[1], 0), 1e-5, 1e-5));
}

TEST(MixedPrecision, StaysNearFloat32OnAnyNumberOfCores) {
  manual_seed(2);
  const nn::Sequential images{nn::Conv2d(2, 16, 3), nn::ReLU(), nn::Conv2d(16, 16, 2),
                              nn::BatchNorm(16),    nn::Tanh(), nn::Flatten(),
                              nn::Linear(64, 3)};
  const std::pair<nn::Sequential, Batch> cases[] = {
      {small_transformer(1), {randn({4, 9, 5}), randn({4, 9, 3})}},
      {images, {randn({6, 2, 5, 5}), randn({6, 3})}}};
  for (const auto& [net, batch] : cases) {
    const std::vector<Tensor> one = gradients(net, batch, mixed());
    EXPECT_THAT(relative_error(one, gradients(net, batch, OneDeviceStrategy())),
                AllOf(Gt(1e-4), Lt(2e-2)));
    // Without the units, the order of every sum is the usual one.
    EXPECT_LE(relative_error(gradients(net, batch, mixed({"cpu:0", "cpu:1", "cpu:2"})), one),
              detail::bfloat16_obstacle().empty() ? 2e-3 : 0);
  }
}

TEST(MixedPrecision, SharesAWideProductAmongThreads) {
  manual_seed(3);
  for (const std::int64_t rows : {70, 400}) {
    const nn::Sequential net{nn::Linear(130, 200), nn::ReLU(), nn::Linear(200, 65)};
    const Batch batch{randn({rows, 130}), randn({rows, 65})};
    EXPECT_LT(relative_error(
                  gradients(net, batch, OneDeviceStrategy({.threads = 2, .precision = "bfloat16"})),
                  gradients(net, batch, mixed())),
              2e-3);
  }
}

TEST(MixedPrecision, LeavesNarrowLayersExact) {
  const nn::Sequential net{nn::Linear(32, 64), nn::ReLU(), nn::Linear(64, 1)};
  const Batch batch{randn({8, 32}), randn({8, 1})};
  EXPECT_EQ(
      relative_error(gradients(net, batch, mixed()), gradients(net, batch, OneDeviceStrategy())),
      0);
}

TEST(MixedPrecision, CastsAWeightOnceHoweverOftenItIsUsed) {
  const nn::Linear layer(72, 72);
  const auto loss = [](const nn::Linear& net, const Batch& rows) {
    return sum(square(matmul(tanh(net(tanh(net(rows[0])))), net.weight)));
  };
  Trainer trainer(layer, loss, {.strategy = mixed()});
  const Batch batch{randn({5, 72})};
  trainer.step(batch);
  const Profiler profiler(1);
  trainer.step(batch);
  double casts = 0;
  for (const OpProfile& op : profiler.ops()) {
    casts += op.name == "copy" && op.shapes.starts_with("72x72") ? op.calls : 0;
  }
  EXPECT_EQ(casts, 1);
}

TEST(MixedPrecision, SaysSoWhereItGainsNothing) {
  Trainer trainer(small_transformer(1), mean_square_error, {.strategy = mixed()});
  trainer.step({randn({2, 3, 5}), randn({2, 3, 3})});
  const std::vector<std::string> notes = trainer.report().notes;
  EXPECT_THAT(notes, Contains(HasSubstr("bfloat16, as asked")));
  EXPECT_EQ(::testing::Value(notes, Contains(HasSubstr("gains nothing"))),
            !detail::bfloat16_obstacle().empty());
  if (devices()[0].instruction_set != "avx512") {
    EXPECT_THAT(notes, Contains(HasSubstr("gains nothing")));
  }
}

}  // namespace
}  // namespace tensorlite::test
