#include "fit/golden/job.h"
#include "support/files.h"
#include "workers/every/job.h"

namespace tensorlite::test {
namespace {

class Compression : public ::testing::TestWithParam<std::string> {
 protected:
  void train(Trainer& trainer, int steps) const {
    for (int step = 0; step < steps; ++step) {
      trainer.step(batch_);
    }
  }

 private:
  Batch batch_ = examples(23);
};

/// With SGD, the weights less the step that the unsent residuals would make are the exact ones.
TEST_P(Compression, KeepsAllThatItDoesNotSend) {
  Trainer exact = trainer_of(400, one_thread());
  Trainer compressed = trainer_of(400, workers(GetParam()));
  train(exact, 1);
  train(compressed, 1);
  const StateDict expected = exact.state_dict();
  StateDict state = compressed.state_dict();
  const double before = distance(state, expected);
  for (const auto& parameter : perceptron(400).named_parameters()) {
    const auto residuals = state.find("strategy.feedback." + parameter.first + ".residuals");
    if (residuals != state.end()) {
      state.at("model." + parameter.first) -=
          0.01 * sum(residuals->second, 0).to(state.at("model.0.bias").device());
    }
  }
  EXPECT_LT(distance(state, expected), before / 10);
}

TEST_P(Compression, FollowsTheExactRunWithFewerBytes) {
  Trainer exact = trainer_of(400, workers());
  Trainer compressed = trainer_of(400, workers(GetParam()));
  const StateDict start = exact.state_dict();
  train(exact, 15);
  train(compressed, 15);
  const StateDict state = compressed.state_dict();
  EXPECT_TRUE(is_same_everywhere(state));
  const bool rounds = GetParam() == "bfloat16";
  EXPECT_LT(distance(state, exact.state_dict()), (rounds ? 0.002 : 0.2) * distance(start, state));
  const TrainerReport report = compressed.report();
  const double count = workers().worker_count();
  const double exact_bytes = 15 * 4 * weights_at_400 * 2 * (count - 1) / count;
  EXPECT_LT(report.cluster.value().bytes_sent, (rounds ? 0.51 : 0.1) * exact_bytes);
  EXPECT_EQ(report.cluster.value().compression, GetParam());
  EXPECT_THAT(report.notes, ::testing::Contains(::testing::HasSubstr("error feedback")));
}

TEST_P(Compression, ResumesToTheSameBitsFromAStateThatOnlyTheChiefAskedFor) {
  Trainer unbroken = trainer_of(100, workers(GetParam()));
  train(unbroken, 3);
  const StateDict saved = workers().is_chief() ? unbroken.state_dict() : StateDict();
  train(unbroken, 3);
  const StateDict expected = unbroken.state_dict();

  Trainer resumed = trainer_of(100, workers(GetParam()));
  StateDict sent =
      Peers::of(workers()).from_chief("testing", [&] { return Checkpoint{saved}; }).value().tensors;
  resumed.load_state_dict(sent);
  EXPECT_THAT(resumed.state_dict(), IsExactly(sent));
  train(resumed, 3);
  EXPECT_THAT(resumed.state_dict(), IsExactly(expected));

  std::erase_if(sent, [](const auto& entry) { return entry.first.ends_with(".residuals"); });
  resumed.load_state_dict(sent);
  train(resumed, 3);
  EXPECT_GT(distance(resumed.state_dict(), expected), 0);
}

TEST_P(Compression, LeavesAStateThatOtherStrategiesTake) {
  Trainer compressed = trainer_of(100, workers(GetParam()));
  train(compressed, 2);
  const StateDict state = compressed.state_dict();
  for (const Strategy& strategy :
       {one_thread(), workers(), workers("bfloat16"), workers("powersgd")}) {
    Trainer other = trainer_of(100, strategy);
    other.load_state_dict(state);
    EXPECT_EQ(other.step(examples(23)).step, 3);
  }
}

TEST(OnCpus, ResidualsOfVersion1ResumeToWhatTheReleaseThatWroteThemDid) {
  const std::filesystem::path folder = source_path("tests/fit/golden");
  const StateDict expected = load_safetensors(folder / "residuals-at-step-9.safetensors").tensors;
  const StateDict saved = load_checkpoint(folder / "residuals-v1.safetensors").tensors;
  const auto resumed_from = [](const StateDict& state) {
    Trainer trainer = golden::trainer_for(
        MultiWorkerStrategy({.compression = "powersgd", .compression_rank = 1}), 1);
    trainer.load_state_dict(state);
    return trainer;
  };
  const StateDict migrated = resumed_from(saved).state_dict();
  EXPECT_THAT(migrated.at("strategy.feedback.second.weight.residuals"),
              IsExactly(saved.at("strategy.feedback.1.residuals")));
  for (const StateDict& state : {saved, migrated}) {
    Trainer trainer = resumed_from(state);
    EXPECT_LT(distance(golden::train_until(trainer, 9), expected), 1e-4);
  }
}

INSTANTIATE_TEST_SUITE_P(Modes, Compression, ::testing::Values("bfloat16", "powersgd"),
                         [](const auto& mode) { return mode.param; });

}  // namespace
}  // namespace tensorlite::test
