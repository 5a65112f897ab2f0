#include <gmock/gmock.h>
#include <tensorlite/tensorlite.h>

#include "support/files.h"
#include "support/matchers.h"
#include "support/models.h"
#include "support/replicas.h"

namespace tensorlite::test {
namespace {

using testing::ElementsAre;

nn::Sequential network(std::uint64_t seed = 1) {
  manual_seed(seed);
  return {nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 1)};
}

Trainer trainer_of(const nn::Sequential& model, TrainerOptions options = {}) {
  options.seed = 1;
  return {model, [](const auto& net, const Batch& b) { return mse_loss(net(b[0]), b[1]); },
          options};
}

Batch rows(int step) {
  const Tensor x = sin(arange(280).reshape({70, 4}) * (step + 1.5));
  return {x, sum(square(x), 1, true)};
}

optim::Custom own_momentum() {
  return {.learning_rate = 0.1,
          .state =
              [](const std::string& /*name*/, const Shape& weight) {
                return std::map<std::string, Shape>{{"speed", weight}};
              },
          .direction =
              [](optim::Update& update) {
                update.state["speed"] *= 0.9;
                return update.state["speed"] += update.gradient;
              }};
}

TEST(FineTuning, ALoadThatIsNotStrictReportsTheNamesThatItPassesOver) {
  const nn::Sequential model = network();
  const Tensor kept = model.state_dict()["2.bias"].detach().clone();
  StateDict state = network(2).state_dict();
  state.erase("2.bias");
  state["pooler"] = ones({1});
  EXPECT_ERROR(model.load_state_dict(state), "'2.bias'", "'pooler'", ".strict = false");
  const nn::LoadedState passed = model.load_state_dict(state, {.strict = false});
  EXPECT_THAT(passed.missing, ElementsAre("2.bias"));
  EXPECT_THAT(passed.unexpected, ElementsAre("pooler"));
  EXPECT_THAT(model.state_dict()["0.weight"], IsExactly(state["0.weight"]));
  EXPECT_THAT(model.state_dict()["2.bias"], IsExactly(kept));
  EXPECT_ERROR(model.load_state_dict({{"0.bias", ones({3})}}, {false}), "'0.bias'", "[8]");
}

TEST(FineTuning, ShardedWeightsReplaceTheOldOnesWholly) {
  const TempDir folder;
  const auto index = folder / "model.safetensors.index.json";
  for (const std::uint64_t seed : {1, 2, 3}) {
    const StateDict state = network(seed).state_dict();
    save_sharded_safetensors(index, state, 100);
    EXPECT_THAT(load_safetensors(index).tensors, IsExactly(state));
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 4);
  }
  EXPECT_TRUE(exists(folder / "model-00002-of-00003.safetensors"));
  StateDict broken = network(4).state_dict();
  broken["3.\xff"] = ones({1});
  EXPECT_THROW(save_sharded_safetensors(index, broken, 100), Error);
  EXPECT_THAT(load_safetensors(index).tensors, IsExactly(network(3).state_dict()));
}

TEST(FineTuning, ACheckpointWithoutTheFrozenWeightsResumesOnThoseAlone) {
  const auto frozen = [](std::uint64_t seed) {
    nn::Sequential model = network(seed);
    model.at<nn::Linear>(0).freeze();
    return model;
  };
  const TempDir folder;
  Trainer first = trainer_of(frozen(1), {.saves_frozen = false});
  first.step(rows(0));
  save_checkpoint(folder / "run.ckpt", first);
  EXPECT_FALSE(load_checkpoint(folder / "run.ckpt").tensors.contains("model.0.weight"));
  Trainer second = trainer_of(frozen(1), {.saves_frozen = false});
  load_checkpoint(folder / "run.ckpt", second);
  EXPECT_THAT(second.step(rows(1)).loss, IsExactly(first.step(rows(1)).loss));
  Trainer other = trainer_of(frozen(2));
  EXPECT_ERROR(load_checkpoint(folder / "run.ckpt", other), "frozen '0.bias'", "other values");

  const nn::Sequential later = network();
  Trainer third = trainer_of(later, {.saves_frozen = false});
  third.step(rows(0));
  later.freeze();
  EXPECT_TRUE(third.state_dict().contains("model.0.weight"));
}

TEST(FineTuning, AStepGivesTheNormOfItsGradientsBeforeClipping) {
  Trainer trainer = trainer_of(network(), {.clip_norm = 1e-3});
  double squares = 0;
  for (const Tensor& gradient : trainer.gradients(rows(0))) {
    squares += sum(square(gradient)).item();
  }
  const std::optional<double> norm = trainer.step(rows(0)).gradient_norm;
  EXPECT_NEAR(norm.value_or(0), std::sqrt(squares), 1e-5);
  EXPECT_EQ(trainer_of(network(), {.strategy = mirrored(3)}).step(rows(0)).gradient_norm, norm);
  EXPECT_EQ(trainer_of(network(), {own_momentum()}).step(rows(0)).gradient_norm, norm);
  EXPECT_FALSE(trainer_of(network(), {.accumulate_steps = 2}).step(rows(0)).gradient_norm);
}

TEST(FineTuning, AnOwnOptimizerDoesWhatItsBuiltInTwinDoesAndResumes) {
  const nn::Sequential twin = network();
  const nn::Sequential model = network();
  TrainerOptions options{.optimizer = optim::SGD{.learning_rate = 0.1, .momentum = 0.9},
                         .schedule = optim::CosineSchedule{10},
                         .clip_norm = 1,
                         .clip_value = 0.2,
                         .average_decay = 0.9};
  Trainer built_in = trainer_of(twin, options);
  options.optimizer = own_momentum();
  StateDict saved = trainer_of(model, options).state_dict();
  for (int step = 0; step < 6; ++step) {
    built_in.step(rows(step));
    Trainer own = trainer_of(model, options);
    own.load_state_dict(saved);
    own.step(rows(step));
    saved = own.state_dict();
  }
  const StateDict expected = built_in.state_dict();
  EXPECT_THAT(saved["model.0.weight"], IsCloseTo(expected.at("model.0.weight")));
  EXPECT_THAT(saved["optimizer.state.0.weight.speed"],
              IsCloseTo(expected.at("optimizer.state.0.weight.momentum_buffer")));
  EXPECT_THAT(saved["optimizer.state.2.bias.average"],
              IsCloseTo(expected.at("optimizer.state.2.bias.average")));
}

TEST(FineTuning, AnOwnOptimizerThatFailsChangesNothing) {
  optim::Custom optimizer = own_momentum();
  optimizer.direction = [](optim::Update& update) {
    update.state["speed"] += update.gradient;
    return update.gradient / (2 - update.step);
  };
  Trainer trainer = trainer_of(network(), {optimizer});
  trainer.step(rows(0));
  const StateDict before = trainer.state_dict();
  EXPECT_ERROR(trainer.step(rows(1)), "direction of '0.weight'", "not finite");
  EXPECT_THAT(trainer.state_dict(), IsExactly(before));
  optimizer.direction = [](optim::Update& update) { return sum(update.gradient); };
  EXPECT_ERROR(trainer_of(network(), {optimizer}).step(rows(0)), "'0.weight'", "[8, 4]");
}

// The expected values are PyTorch's.
TEST(FineTuning, TheSchedulesRiseAndFall) {
  const optim::OneCycleSchedule cycle{10};
  EXPECT_NEAR(cycle(0), 0.04, 1e-12);
  EXPECT_NEAR(cycle(1), 0.52, 1e-12);
  EXPECT_NEAR(cycle(2), 1, 1e-12);
  EXPECT_NEAR(cycle(5), 0.6112620, 1e-6);
  EXPECT_NEAR(cycle(9), 4e-6, 1e-12);

  const Optimizer optimizer(network().parameters(), optim::SGD{1});
  optim::ReduceOnPlateau plateau{
      .factor = 0.5, .patience = 1, .cooldown = 1, .min_learning_rate = 0.2};
  std::vector<double> rates;
  for (const double score : {3, 2, 2, 2, 2, 2, 2, 1, 1, 1}) {
    plateau.step(optimizer, score);
    rates.push_back(optimizer.learning_rate());
  }
  EXPECT_THAT(rates, ElementsAre(1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.2));
}

}  // namespace
}  // namespace tensorlite::test
