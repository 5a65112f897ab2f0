// The form of compiled programs.

#include <tensorlite/nn/activations.h>
#include <tensorlite/nn/layers.h>
#include <tensorlite/nn/losses.h>
#include <tensorlite/nn/sequential.h>

#include "compiler/kernels.h"
#include "support/files.h"

namespace tensorlite::test {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

Tensor written_norm(const Tensor& x) {
  const Tensor centred = x - mean(x, -1, true);
  return centred * rsqrt(mean(square(centred), -1, true) + 1e-5);
}

Tensor block(const Weights& w, const Tensor& x) {
  return written_norm(x + dropout(silu(linear(x, w[0], w[1])), 0.1)) * w[2];
}

TEST(RowPrograms, JoinAProductAnActivationDropoutAndAWrittenNorm) {
  const Weights model({randn({40, 40}), randn({40}), randn({40})});
  const auto loss = [](const Weights& w, const Batch& batch) {
    return sum(exp(block(w, batch[0])));
  };
  const std::vector<std::string> kernels = kernels_of(model, loss, {randn({24, 40})});
  EXPECT_THAT(kernels, Contains(AllOf(StartsWith("linear+"), HasSubstr("sigmoid"),
                                      HasSubstr("uniform"), HasSubstr("rsqrt"))));
  EXPECT_LE(kernels.size(), 6) << ::testing::PrintToString(kernels);
}

/// Large enough for bands of a product, for threads, and for values to be computed again.
TEST(RowPrograms, GiveTheBitsOfOpsThatRunOneByOne) {
  manual_seed(0);
  const Weights model({0.1 * randn({200, 200}), randn({200}), randn({200})});
  // It is no batch, since sums over those follow a tree of blocks that ops one by one know nothing
  // of.
  const Tensor input = randn({790, 200});
  const auto loss = [&](const Weights& w, const Batch& /*batch*/) {
    Tensor x = input;
    for (int layer = 0; layer < 3; ++layer) {
      x = block(w, x);
    }
    return mean(square(x - 1));
  };
  const Batch batch;
  const auto gradients = [&](bool is_eager, int threads) {
    const TrainerOptions options{.strategy = OneDeviceStrategy({.threads = threads}), .seed = 1};
    return make_trainer(is_eager, model, loss, options).gradients(batch);
  };
  const std::vector<Tensor> expected = gradients(true, 1);
  for (const int threads : {1, 2}) {
    const std::vector<Tensor> actual = gradients(false, threads);
    for (std::size_t index = 0; index < expected.size(); ++index) {
      EXPECT_THAT(actual[index], IsExactly(expected[index])) << threads << " threads, " << index;
    }
  }
}

TEST(Passes, LeaveImagesWithTheirChannelsLastBetweenConvolutions) {
  const nn::Sequential model{nn::Conv2d(8, 8, 3), nn::BatchNorm(8),    nn::ReLU(),
                             nn::MaxPool2d(2),    nn::Conv2d(8, 8, 3), nn::GlobalAvgPool()};
  const auto loss = [](const nn::Sequential& net, const Batch& batch) {
    return sum(square(net(batch[0].permute({0, 3, 1, 2}))));
  };
  EXPECT_THAT(kernels_of(model, loss, {randn({3, 12, 12, 8})}), Not(Contains("copy")));
}

TEST(Passes, JoinTheGradientsOfSlices) {
  const auto loss = [](const Weights& w, const Batch& batch) {
    const std::vector<Tensor> parts = split(linear(batch[0], w[0]), 3, 1);
    return sum(parts[0] * parts[1] * tanh(parts[2]));
  };
  const Weights model({randn({9, 4})});
  const std::vector<std::string> kernels = kernels_of(model, loss, {randn({5, 4})});
  EXPECT_THAT(kernels, AllOf(Contains("concat"), Not(Contains("unslice"))));
  expect_replay_to_agree(model, loss, [] { return Batch{0.3 * randn({5, 4})}; });
}

/// The windows overlap, and some hold no positive value.
TEST(Passes, GateThePooledGradientOfAReLU) {
  manual_seed(0);
  const nn::Sequential model{nn::Conv2d(2, 8, 3), nn::ReLU(),
                             nn::MaxPool2d(3, {.stride = 2, .padding = 1})};
  const auto loss = [](const nn::Sequential& net, const Batch& batch) {
    return sum(exp(net(batch[0])));
  };
  const Batch batch{randn({1, 2, 12, 12})};
  Trainer trainer(model.clone(), loss, {.strategy = one_thread()});
  trainer.step(batch);
  const Profiler profiler(1);
  trainer.step(batch);
  const auto is_gate = Field(&OpProfile::name, HasSubstr("gate"));
  EXPECT_THAT(profiler.ops(), Contains(is_gate));
  EXPECT_THAT(profiler.ops(),
              Not(Contains(AllOf(is_gate, Field(&OpProfile::shapes, HasSubstr("10x10"))))));
  EXPECT_THAT(make_trainer(false, model, loss, {}).gradients(batch)[0],
              IsExactly(make_trainer(true, model, loss, {}).gradients(batch)[0]));
}

TEST(Listing, ShowsTheProgramAfterEachPass) {
  const TempDir folder;
  const auto step = [] {
    const auto loss = [](const nn::LayerNorm& norm, const Batch& batch) {
      return sum(norm(batch[0]));
    };
    Trainer(nn::LayerNorm(3), loss).step({randn({2, 3})});
  };
  setenv("TENSORLITE_PROGRAMS", (folder / "programs.txt").c_str(), 1);
  step();
  setenv("TENSORLITE_PROGRAMS", (folder / "none" / "programs.txt").c_str(), 1);
  EXPECT_ERROR(step(), "TENSORLITE_PROGRAMS", "cannot be written");
  unsetenv("TENSORLITE_PROGRAMS");

  const std::string listing = read_file(folder / "programs.txt");
  const std::size_t decomposed = listing.find("== decompose");
  ASSERT_NE(decomposed, std::string::npos);
  EXPECT_THAT(listing.substr(0, decomposed),
              AllOf(StartsWith("== record"), HasSubstr("= normalize(")));
  EXPECT_THAT(listing.substr(decomposed),
              AllOf(Not(HasSubstr("normalize")), HasSubstr("== fuse"), HasSubstr("row program")));
}

}  // namespace
}  // namespace tensorlite::test
