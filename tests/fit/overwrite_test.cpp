// When `fit` may replace the file that it is given.

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/io/checkpoint.h>
#include <tensorlite/io/safetensors.h>
#include <tensorlite/nn/layers.h>
#include <tensorlite/train/fit.h>

#include "support/files.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

class FitCheckpoint : public ::testing::Test {
 protected:
  static Trainer fresh() {
    return {nn::Linear(2, 1),
            [](const nn::Linear& net, const Batch& b) { return mean(net(b[0])); }};
  }

  std::int64_t run(Trainer& trainer, FitOptions options = {}) const {
    options.steps = options.steps.value_or(6);
    options.checkpoint = path;
    return fit(trainer, Dataset::from_tensors({ones({8, 2})}).batch(4), options).steps;
  }
  std::int64_t run_afresh(const FitOptions& options = {}) const {
    Trainer trainer = fresh();
    return run(trainer, options);
  }

  static bool stop_at_3(const FitProgress& now) { return now.steps < 3; }

  TempDir folder;
  std::string path = folder / "run";
};

TEST_F(FitCheckpoint, OfAnUnfinishedRunIsReplacedOnlyOnRequest) {
  run_afresh({.progress = stop_at_3});
  const std::string unfinished = read_file(path);
  EXPECT_ERROR(run_afresh(), path, "`resume`", "`overwrite`");
  EXPECT_ERROR(run_afresh({.steps = 2}), "`overwrite`");
  EXPECT_ERROR(run_afresh({.resume = true, .overwrite = true}), "Give one");
  EXPECT_TRUE(read_file(path) == unfinished);
  EXPECT_EQ(run_afresh({.overwrite = true}), 6);
  EXPECT_EQ(run_afresh({.steps = 9}), 9);  // That one had finished.
}

TEST_F(FitCheckpoint, ThatDoesNotGiveItsLengthIsMeasuredByTheNewRuns) {
  run_afresh({.progress = stop_at_3});
  Checkpoint first_release = load_checkpoint(path);
  ASSERT_EQ(first_release.tensors.erase("fit.total_steps"), 1);
  save_checkpoint(path, first_release);
  EXPECT_ERROR(run_afresh(), "`overwrite`");
  EXPECT_EQ(run_afresh({.steps = 3}), 3);
}

TEST_F(FitCheckpoint, IsReplacedByATrainerThatHasGoneOnFromIt) {
  Trainer trainer = fresh();
  run(trainer, {.progress = stop_at_3});
  EXPECT_EQ(run(trainer, {.progress = stop_at_3}), 3);
  Trainer loaded = fresh();
  load_checkpoint(path, loaded);
  EXPECT_EQ(run(loaded), 6);
}

TEST_F(FitCheckpoint, ReplacesNeitherDataNorWeights) {
  write_file(path, "x,y\n1,2\n");
  EXPECT_ERROR(run_afresh({.overwrite = true}), "left as it is");
  std::filesystem::remove(path);
  save_safetensors(path, nn::Linear(2, 1).state_dict());
  EXPECT_ERROR(run_afresh(), "`overwrite`");
}

TEST_F(FitCheckpoint, IsHeldByOneRunAtATime) {
  const auto another = [&](const FitProgress& /*now*/) {
    EXPECT_ERROR(run_afresh({.resume = true}), path, "another run");
    return true;
  };
  EXPECT_EQ(run_afresh({.progress = another}), 6);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  write_file(path + ".lock", "another tool's");
  run_afresh();
  EXPECT_EQ(read_file(path + ".lock"), "another tool's");
}

}  // namespace
}  // namespace tensorlite::test
