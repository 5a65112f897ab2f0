// "auto" among the CPU and the stand-in's GPUs, by a clock that makes those fast or slow.

#include "train/report/choice.h"

#include "cuda/standin/standin.h"
#include "cuda/step/support.h"
#include "support/matchers.h"
#include "train/estimator_support.h"
#include "train/report/meter.h"

namespace tensorlite::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

/// Runs of under 200 steps are tried in rounds of one step, which these times are for.
constexpr std::int64_t steps = 24;

class Choice : public ::testing::Test {
 protected:
  ~Choice() override { detail::trial_clock() = nullptr; }

  /// Tells what a step ran on by the graphs that were launched for it.
  void set_step_seconds(double on_cpu, double on_one, double on_all) {
    detail::trial_clock() = [=, this, now = 0.0, launches = std::int64_t{0}]() mutable {
      const std::int64_t total = standin::counters().graph_launches;
      const std::int64_t gpus = total - std::exchange(launches, total);
      ++readings;
      return now += gpus == 0 ? on_cpu : gpus == 1 ? on_one : on_all;
    };
  }

  /// With dropout, buffers and optimizer state, which trials all change.
  static Trainer make_trainer(const Strategy& strategy = {}) {
    manual_seed(1);
    const nn::Sequential net{nn::Linear(3, 4), nn::BatchNorm(4), nn::Dropout(0.25),
                             nn::Linear(4, 1)};
    return {net, squared_error, {.strategy = strategy, .average_decay = 0.9}};
  }

  const Dataset data = Dataset::from_tensors({randn({40, 3}), randn({40, 1})}).shuffle().batch(8);
  const Batch batch = data.epoch(0).next().value();
  TempDir folder;
  int readings = 0;
};

TEST_F(Choice, IsTheFastestAndGivesTheBitsOfNamingIt) {
  const struct {
    double on_one;
    double on_all;
    Strategy named;
    const char* words;
  } cases[] = {{1, 2, on_gpus(1), "chose one GPU"},
               {1, 0.5, on_gpus(4), "--devices cuda:0,cuda:1,cuda:2,cuda:3 pins"},
               {20, 30, OneDeviceStrategy(), "10 s on the CPU, 20 s on one GPU, 30 s on 4 GPUs"}};
  for (const auto& each : cases) {
    set_step_seconds(10, each.on_one, each.on_all);
    Trainer automatic = make_trainer();
    fit(automatic, data, {.steps = steps, .choose_hardware = true});
    const Tensor next_draw = randn({2});
    Trainer named = make_trainer(each.named);
    fit(named, data, {.steps = steps, .choose_hardware = true});
    EXPECT_THAT(randn({2}), IsExactly(next_draw));
    EXPECT_THAT(automatic.state_dict(), IsExactly(named.state_dict()));
    EXPECT_THAT(automatic.report().choice, HasSubstr(each.words));
    EXPECT_EQ(automatic.report().devices, named.report().devices);
    EXPECT_EQ(automatic.report().rows_per_replica, named.report().rows_per_replica);
    EXPECT_EQ(named.report().choice, "");
  }
}

TEST_F(Choice, ChangesNoStateInTheMiddleOfARun) {
  set_step_seconds(10, 1, 2);
  Trainer trainer = make_trainer();
  fit(trainer, data, {.steps = 3});
  const StateDict before = trainer.state_dict();
  trainer.choose_hardware(batch, steps);
  EXPECT_THAT(trainer.state_dict(), IsExactly(before));
  EXPECT_EQ(trainer.report().replayed_steps, 2);
  EXPECT_EQ(trainer.step(batch).step, 4);
  EXPECT_EQ(trainer.report().devices, gpu_replicas(1));
}

TEST_F(Choice, StartsNoGpuThatCannotRepayItOrWasNotAskedFor) {
  const standin::Counters before = standin::counters();
  set_step_seconds(1e-3, 1e-6, 1e-6);
  Trainer trainer = make_trainer();
  fit(trainer, data, {.steps = steps});
  EXPECT_EQ(readings, 0);
  trainer.choose_hardware(batch, steps);
  EXPECT_THAT(trainer.report().choice, AllOf(HasSubstr("too short"), HasSubstr("--strategy")));
  EXPECT_EQ((standin::counters() - before).allocations, 0);

  set_step_seconds(10, 1e-3, 1e-6);
  trainer.choose_hardware(batch, steps);
  EXPECT_THAT(trainer.report().choice, HasSubstr("more GPUs could not repay"));
  EXPECT_EQ((standin::counters() - before).collectives, 0);
}

TEST_F(Choice, CountsTheCompilingOfKernels) {
  set_step_seconds(2.05 / steps, 1e-6, 1e-6);  // It would repay twice a GPU's start alone.
  Trainer trainer = make_trainer();
  trainer.choose_hardware(batch, steps);
  EXPECT_THAT(trainer.report().choice, AllOf(HasSubstr("too short"), HasSubstr("compiling")));
}

TEST_F(Choice, GoesOnWithTheCpuIfTheGpusHaveNoRoom) {
  set_step_seconds(10, 1, 1);
  Trainer trainer = make_trainer(make_strategy("auto", {.gpu_memory_bytes = 1024}));
  fit(trainer, data, {.steps = steps, .choose_hardware = true});
  EXPECT_THAT(trainer.report().choice, AllOf(HasSubstr("chose the CPU"), HasSubstr("of memory")));
  Trainer plain = make_trainer();
  fit(plain, data, {.steps = steps});
  EXPECT_THAT(trainer.state_dict(), IsExactly(plain.state_dict()));
}

TEST_F(Choice, IsKeptByAResumedFit) {
  for (const bool gpu_is_faster : {true, false}) {
    const std::string file = folder / std::to_string(gpu_is_faster);
    set_step_seconds(10, gpu_is_faster ? 1 : 20, 30);
    Trainer first = make_trainer();
    fit(first, data, {.steps = steps, .checkpoint = file, .choose_hardware = true});

    set_step_seconds(10, gpu_is_faster ? 20 : 1, 30);
    readings = 0;
    Trainer second = make_trainer();
    fit(second, data,
        {.steps = 2 * steps, .checkpoint = file, .resume = true, .choose_hardware = true});
    EXPECT_EQ(readings, 0);
    EXPECT_EQ(second.report().devices[0], Device(gpu_is_faster ? "cuda:0" : "cpu"));
    Trainer reader = make_trainer(OneDeviceStrategy());
    load_checkpoint(file, reader);
    EXPECT_THAT(reader.state_dict(), IsExactly(second.state_dict()));
  }
}

TEST_F(Choice, IsTheDefaultOfAnEstimatorWhichKeepsItWhenResumed) {
  const Table table = houses(64);
  const DNNOptions small{
      .target = "price", .features = {feature::numeric("size")}, .hidden_units{4}};
  TrainOptions options{.steps = steps, .batch_size = 8, .model_dir = folder / "model"};
  DNNRegressor model(small);
  set_step_seconds(10, 20, 30);
  EXPECT_THAT(model.train(table, options).choice, HasSubstr("chose the CPU"));

  set_step_seconds(10, 1, 2);
  options.on_progress = [](const TrainProgress& progress) { return progress.step != 5; };
  EXPECT_THAT(model.train(table, options).choice, HasSubstr("chose one GPU"));
  set_step_seconds(10, 20, 30);
  options.resume = true;
  const TrainResult resumed = model.train(table, options);
  EXPECT_THAT(resumed.choice, HasSubstr("keeps one GPU"));
  EXPECT_EQ(resumed.devices, gpu_replicas(1));

  DNNRegressor named(small);
  named.train(table, {.steps = steps, .batch_size = 8, .strategy = on_gpus(1)});
  EXPECT_THAT(model.predict(table), IsExactly(named.predict(table)));
}

TEST_F(Choice, GoesOnWithTheGpusThatAreLeft) {
  Trainer trainer = make_trainer();
  trainer.keep_hardware(8);
  EXPECT_EQ(trainer.report().devices, gpu_replicas(4));
  EXPECT_THAT(trainer.report().choice,
              AllOf(HasSubstr("began on 8 GPUs"), Not(HasSubstr("keeps"))));
}

TEST(GpuReport, KnowsTheGpusTimeAndPeakWithoutWaiting) {
  Trainer trainer(perceptron({3, 4, 1}), squared_error, {.strategy = on_gpus(1)});
  const Batch batch{randn({8, 3}), randn({8, 1})};
  for (int step = 0; step < 8; ++step) {
    static_cast<void>(trainer.step(batch).loss.item());
  }
  const standin::Counters before = standin::counters();
  const TrainerReport report = trainer.report();
  EXPECT_EQ((standin::counters() - before).synchronisations, 0);
  // The stand-in has 4 multiprocessors of 128 lanes at 1 GHz.
  EXPECT_DOUBLE_EQ(report.peak_gflops, 2 * 128 * 4);
  const detail::Timings timings = *trainer.report().timings;
  EXPECT_GT(timings.gpu_seconds, 0);
  EXPECT_GT(timings.flops, 0);
}

}  // namespace
}  // namespace tensorlite::test
