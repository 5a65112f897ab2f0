#include <tensorlite/nn/activations.h>
#include <tensorlite/nn/layers.h>
#include <tensorlite/nn/losses.h>
#include <tensorlite/nn/sequential.h>

#include <thread>

#include "compiler/kernels.h"
#include "support/files.h"

namespace tensorlite::test {
namespace {

Tensor squared_error(const nn::Sequential& model, const Batch& batch) {
  return mse_loss(model(batch[0]), batch[1]);
}

nn::Sequential network() {
  return nn::Sequential{nn::Linear(9, 150), nn::GELU(), nn::LayerNorm(150), nn::Linear(150, 70)};
}

TEST(Inference, SeesEveryKindOfChangeToAWeight) {
  const nn::Sequential model = network();
  Trainer trainer(model, squared_error);
  const Tensor x = randn({33, 9});
  const Tensor weight = model.parameters()[0];
  const StateDict start = trainer.state_dict();
  float* pointer = nullptr;
  const std::vector<std::function<void()>> changes{
      [&] {
        trainer.step({x, randn({33, 70})});
      },
      [&] { no_grad([&] { return weight *= 2; }); },
      [&] { no_grad([&] { return weight[3].fill_(1); }); },
      [&] { trainer.load_state_dict(start); },
      [&] {
        Trainer(model, squared_error).step({x, randn({33, 70})});
      },
      [&] { *(pointer = weight.data<float>()) = 5; },
      [&] { pointer[20] = -5; }};
  Tensor before = trainer.predict(x);
  for (const auto& change : changes) {
    change();
    const Tensor after = trainer.predict(x);
    EXPECT_FALSE(equal(after, before));
    EXPECT_THAT(after, IsExactly(model(x).detach()));
    before = after;
  }
}

TEST(Inference, SeesAWeightThatItsOwnProgramChanged) {
  const nn::Linear model(9, 70);
  const Trainer trainer(model, [](const nn::Linear& layer, const Batch& batch) {
    Tensor loss = mean(layer(batch[0]));
    no_grad([&] { return layer.weight *= 0.5; });
    return loss;
  });
  const Tensor x = randn({4, 9});
  static_cast<void>(trainer.evaluate({x}));
  EXPECT_THAT(trainer.predict(x), IsExactly(model(x).detach()));
}

TEST(Inference, BuildsOneProgramForEachShape) {
  const TempDir folder;
  const Trainer trainer(network(), squared_error, {.strategy = one_thread()});
  setenv("TENSORLITE_PROGRAMS", (folder / "programs.txt").c_str(), 1);
  for (const std::int64_t rows : {5, 8, 5, 8, 5}) {
    static_cast<void>(trainer.predict(randn({rows, 9})));
    static_cast<void>(trainer.evaluate({randn({rows, 9}), randn({rows, 70})}));
  }
  unsetenv("TENSORLITE_PROGRAMS");
  const std::string listing = read_file(folder / "programs.txt");
  int programs = 0;
  for (std::size_t at = 0; (at = listing.find("== fuse", at + 1)) != std::string::npos;) {
    ++programs;
  }
  EXPECT_EQ(programs, 4);
}

TEST(Inference, GivesARowTheSameAloneAndInAnyBatch) {
  const Tensor x = randn({1200, 9});
  for (const Strategy& strategy :
       {one_thread(), Strategy(OneDeviceStrategy({.threads = 2})), mirrored(3)}) {
    manual_seed(0);
    const Trainer trainer(network(), squared_error, {.strategy = strategy});
    const Tensor all = trainer.predict(x);
    for (std::int64_t rows = 0; rows < 40; ++rows) {  // So many shapes that it stops compiling.
      EXPECT_THAT(trainer.predict(x.slice(0, 0, rows)), IsExactly(all.slice(0, 0, rows)));
    }
  }
}

TEST(Inference, ServesManyThreadsAtOnce) {
  const nn::Sequential model = network();
  const Trainer trainer(model, squared_error);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&] {
      for (int call = 0; call < 20; ++call) {
        const Tensor x = randn({7, 9});
        EXPECT_THAT(trainer.predict(x), IsExactly(model(x).detach()));
      }
    });
  }
}

struct Towers : nn::Module<Towers> {
  nn::Linear left{3, 4};
  nn::Linear right{2, 4};

  [[nodiscard]] Tensor forward(const Tensor& a, const Tensor& b, const Tensor& scale = {}) const {
    const Tensor score = sum(left(a) * right(b), 1);
    return scale.defined() ? score * scale : score;
  }
  void members(nn::Members& members) {
    members.module("left", left);
    members.module("right", right);
  }
};

TEST(Inference, TakesSeveralInputs) {
  const Towers model;
  const Trainer trainer(model,
                        [](const Towers& net, const Batch& b) { return sum(net(b[0], b[1])); });
  const Tensor a = randn({5, 3});
  const Tensor b = randn({5, 2});
  EXPECT_THAT(trainer.predict(a, b), IsCloseTo(model(a, b)));
  EXPECT_THAT(trainer.predict({a, b, full({5}, 2)}), IsCloseTo(2 * model(a, b)));
  EXPECT_ERROR(trainer.predict(a), "predict", "does not take one tensor");
  EXPECT_ERROR(trainer.predict(a, b, a, b), "predict", "does not take 4 tensors");
  EXPECT_ERROR(trainer.predict(b, a), "linear", "cannot apply");
  EXPECT_THAT(trainer.predict(a, b), IsCloseTo(model(a, b)));
}

}  // namespace
}  // namespace tensorlite::test
