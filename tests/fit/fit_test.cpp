#include <gmock/gmock.h>
#include <tensorlite/tensorlite.h>

#include <random>
#include <thread>

#include "support/files.h"
#include "support/matchers.h"
#include "support/process.h"

namespace tensorlite::test {
namespace {

using ::testing::ElementsAre;

Strategy replicas(int count) {
  StrategyOptions options;
  for (int i = 0; i < count; ++i) {
    options.devices.emplace_back(Device::Kind::cpu, i);
  }
  return MirroredStrategy(options);
}

/// A run that depends on everything that a checkpoint holds: weights, buffers, momentum, the
/// schedule, dropout's key, the order of rows and the noise added to them. An epoch has 4 batches.
struct Job {
  explicit Job(std::uint64_t seed = 1, const Strategy& strategy = OneDeviceStrategy(),
               std::int64_t width = 8)
      : trainer(make_trainer(seed, strategy, width)), data(make_data()) {}

  static Trainer make_trainer(std::uint64_t seed, const Strategy& strategy, std::int64_t width) {
    manual_seed(seed);
    return {nn::Sequential{nn::Linear(3, width), nn::Tanh(), nn::BatchNorm(width), nn::Dropout(0.2),
                           nn::Linear(width, 1)},
            [](auto& net, const Batch& batch) { return mse_loss(net(batch[0]), batch[1]); },
            {.optimizer = optim::SGD{.learning_rate = 0.02, .momentum = 0.9},
             .strategy = strategy,
             .schedule = [](std::int64_t step) { return 10.0 / static_cast<double>(10 + step); }}};
  }

  static Dataset make_data(std::int64_t batch_size = 16) {
    const Tensor x = sin(arange(180).reshape({60, 3}));
    return Dataset::from_tensors({x, sum(x, 1, true)})
        .shuffle(5)
        .batch(batch_size)
        .map([](const Batch& rows) {
          return Batch{rows[0] + 0.1 * randn_like(rows[0]), rows[1]};
        })
        .prefetch({.always = true});
  }

  FitProgress run(const FitOptions& options) { return fit(trainer, data, options); }

  Trainer trainer;
  Dataset data;
};

StateDict state_after(std::int64_t steps) {
  Job job;
  job.run({.steps = steps});
  return job.trainer.state_dict();
}

class Fit : public ::testing::Test {
 protected:
  TempDir folder;
  std::string path = folder / "run/checkpoint";
};

TEST_F(Fit, CallsBackAfterEachStepAndReportsCanBeCombined) {
  Job job;
  std::vector<std::int64_t> steps;
  double loss = 0;
  const auto after_step = [&](const StepResult& step) {
    steps.push_back(step.step);
    loss = step.loss.item();
    return step.step < 3;
  };
  const FitProgress done = fit(job.trainer, job.data, {.steps = 9, .after_step = after_step});
  EXPECT_THAT(steps, ElementsAre(1, 2, 3));
  EXPECT_EQ(done.loss, loss);

  Job second(2, replicas(2));
  fit(second.trainer, second.data, {.steps = 2});
  const TrainerReport both = combined({job.trainer.report(), second.trainer.report()}, 1e6);
  EXPECT_EQ(both.strategy, "mirrored");
  ASSERT_EQ(both.rows_per_replica.size(), 2);
  EXPECT_EQ(both.rows_per_replica[0] + both.rows_per_replica[1], 5 * 16);
  EXPECT_EQ(both.time.bound(), "other");
}

TEST_F(Fit, TrainsAsAHandWrittenLoopDoes) {
  Job by_hand;
  double loss = 0;
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (const Batch& batch : by_hand.data.epoch(epoch)) {
      loss = by_hand.trainer.step(batch).loss.item();
    }
  }
  Job job;
  const FitProgress result = job.run({.epochs = 3});
  EXPECT_THAT(job.trainer.state_dict(), IsExactly(by_hand.trainer.state_dict()));
  EXPECT_EQ(result.steps, 12);
  EXPECT_EQ(result.epochs, 3);
  EXPECT_EQ(result.examples, 180);
  EXPECT_EQ(result.loss, loss);
  EXPECT_GT(result.input_seconds, 0);
  EXPECT_GT(result.seconds, result.input_seconds);
}

TEST_F(Fit, TwiceIsOneLongerRun) {
  Job job;
  EXPECT_EQ(job.run({.steps = 0}).loss, std::nullopt);
  job.run({.steps = 3});
  EXPECT_EQ(job.run({}).steps, 4);
  EXPECT_THAT(job.trainer.state_dict(), IsExactly(state_after(7)));
}

TEST_F(Fit, ReportsProgress) {
  std::vector<std::int64_t> seen;
  const auto note = [&](const FitProgress& progress) {
    seen.push_back(progress.steps);
    return progress.total_steps == 10;
  };
  Job().run({.steps = 10, .progress = note, .progress_every = 4});
  EXPECT_THAT(seen, ElementsAre(4, 8, 10));
}

TEST_F(Fit, StoppedByItsCallbackResumesFromThatStep) {
  const auto until_6 = [](const FitProgress& progress) { return progress.steps < 6; };
  EXPECT_EQ(Job().run({.steps = 15, .progress = until_6, .checkpoint = path}).steps, 6);

  Job other_seed(2);
  const FitOptions options{.steps = 15, .checkpoint = path, .resume = true};
  const FitProgress resumed = other_seed.run(options);
  EXPECT_EQ(resumed.resumed_steps, 6);
  EXPECT_THAT(other_seed.trainer.state_dict(), IsExactly(state_after(15)));

  const FitProgress finished = Job().run(options);
  EXPECT_EQ(finished.examples, 0);
  EXPECT_EQ(finished.steps, 15);
  EXPECT_EQ(finished.loss, resumed.loss);
}

TEST_F(Fit, KilledAtRandomMomentsResumesToTheSameBits) {
  FitOptions options{.steps = 120, .checkpoint = path, .checkpoint_every = 1, .resume = true};
  std::mt19937 random(1);
  for (int round = 0; round < 12; ++round) {
    const std::chrono::microseconds delay(random() % 1500);
    // The signal is sent while the run goes on, and so mostly lands inside a checkpoint's write.
    options.progress = [&](const FitProgress& progress) {
      const std::int64_t done = progress.steps - progress.resumed_steps;
      if (done == 2) {
        std::thread([delay] {
          std::this_thread::sleep_for(delay);
          raise(SIGKILL);
        }).detach();
      }
      return done < 9 || raise(SIGKILL) == 0;
    };
    ASSERT_EQ(run_in_child([&] { return Job().run(options).steps > 0; }), -SIGKILL);
  }
  options.progress = nullptr;
  Job job;
  EXPECT_GE(job.run(options).resumed_steps, 12);
  EXPECT_THAT(job.trainer.state_dict(), IsExactly(state_after(120)));
}

TEST_F(Fit, OnAFullDiskFailsAndKeepsTheLastCheckpoint) {
  Job().run({.steps = 5, .checkpoint = path});
  const FitOptions options{.steps = 9, .checkpoint = path, .checkpoint_every = 2, .resume = true};
  {
    const FileSizeLimit limit(std::filesystem::file_size(path) / 2);
    EXPECT_ERROR(Job().run(options), path, "cannot write", "unchanged");
  }
  Job job;
  EXPECT_EQ(job.run(options).resumed_steps, 5);
  EXPECT_THAT(job.trainer.state_dict(), IsExactly(state_after(9)));
}

TEST_F(Fit, ResumesFromAVersion1CheckpointButNotBackwards) {
  std::filesystem::create_directories(folder / "run");
  std::filesystem::copy(source_path("tests/fit/golden/five-steps-v1.safetensors"), path);
  Job job;
  EXPECT_ERROR(job.run({.steps = 4, .checkpoint = path, .resume = true}), "5 steps", "4 in all");
  EXPECT_EQ(job.run({.steps = 9, .checkpoint = path, .resume = true}).resumed_steps, 5);
  const StateDict resumed = job.trainer.state_dict();
  for (const auto& [name, expected] : state_after(9)) {
    EXPECT_THAT(resumed.at(name), IsCloseTo(expected, 1e-4, 1e-5)) << name;
  }
}

TEST_F(Fit, ResumesOnOneReplicaFromThree) {
  Job three(1, replicas(3));
  three.run({.steps = 10, .checkpoint = path});
  ASSERT_EQ(three.trainer.report().replicas, 3);

  Job one(2);
  EXPECT_EQ(one.run({.steps = 20, .checkpoint = path, .resume = true}).resumed_steps, 10);
  const StateDict state = one.trainer.state_dict();
  for (const auto& [name, expected] : state_after(20)) {
    EXPECT_THAT(state.at(name), IsCloseTo(expected, 1e-4, 1e-4)) << name;
  }
}

TEST_F(Fit, RefusesAnotherModelOrDatasetAndChangesNothing) {
  Job().run({.steps = 5, .checkpoint = path});
  const std::string saved = read_file(path);
  const FitOptions options{.steps = 9, .checkpoint = path, .resume = true};
  EXPECT_ERROR(Job(1, OneDeviceStrategy(), 9).run(options), path, "[8", "[9");

  Job job;
  EXPECT_ERROR(fit(job.trainer, Job::make_data(20), options), path, "batch(16)", "batch(20)");
  EXPECT_THAT(job.trainer.state_dict(), IsExactly(state_after(0)));
  EXPECT_EQ(read_file(path), saved);
}

TEST_F(Fit, NamesBadOptionsBeforeItTrains) {
  Job job;
  EXPECT_ERROR(job.run({.steps = 1, .epochs = 1}), "steps", "epochs");
  EXPECT_ERROR(job.run({.epochs = -1}), "epochs", "-1");
  EXPECT_ERROR(job.run({.progress_every = 0}), "progress_every");
  EXPECT_ERROR(job.run({.resume = true}), "resume", "checkpoint");
  EXPECT_ERROR(job.run({.checkpoint = folder.path()}), "not a regular file");
  EXPECT_ERROR(job.run({.checkpoint = folder.write("file", "") / "x"}), "cannot create");
  EXPECT_ERROR(fit(job.trainer, Dataset::from_tensors({zeros({0, 3})})), "no batches");
  EXPECT_EQ(job.trainer.steps(), 0);
}

TEST_F(Fit, GoesOnFromATrainersOwnCheckpoint) {
  const std::string plain = folder / "trainer";
  Job first;
  first.run({.steps = 6, .checkpoint = path});
  save_checkpoint(plain, first.trainer);
  for (const std::string& file : {plain, path}) {
    Job second;
    load_checkpoint(file, second.trainer);
    second.run({.steps = 4});
    EXPECT_THAT(second.trainer.state_dict(), IsExactly(state_after(10)));
  }
  EXPECT_ERROR(Job().run({.checkpoint = plain, .resume = true}), "no position", "load_checkpoint");
}

}  // namespace
}  // namespace tensorlite::test
