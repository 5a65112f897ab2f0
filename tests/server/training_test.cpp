// Jobs in which nothing fails.

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/autograd/custom_op.h>
#include <tensorlite/io/checkpoint.h>
#include <tensorlite/nn/sequential.h>
#include <tensorlite/optim/schedules.h>
#include <tensorlite/train/fit.h>

#include "core/source.h"
#include "server/local_cluster.h"
#include "server/models.h"
#include "support/files.h"
#include "support/recorded_kernel.h"

namespace tensorlite::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

TEST(ServerTraining, GivesOneProcessesStateForEveryOptimizer) {
  const TrainerOptions settings[] = {
      {.optimizer = optim::Adam{.learning_rate = 0.01, .epsilon = 0.01},
       .schedule = [](std::int64_t step) { return 1.0 / static_cast<double>(1 + step); },
       .clip_value = 0.05,
       .average_decay = 0.9},
      {.optimizer = optim::Adagrad{.learning_rate = 0.01, .initial_accumulator = 0.1},
       .clip_norm = 0.2},
      {.optimizer = optim::SGD{.learning_rate = 0.1, .weight_decay = 0.1}, .accumulate_steps = 4}};
  for (const TrainerOptions& options : settings) {
    const auto train = [&](const Strategy& strategy) {
      Trainer trainer = trainer_for(seeded_recommender(), strategy, options);
      train_until(trainer, 6);
      trainer.load_state_dict(trainer.state_dict());  // In the middle of an accumulation.
      train_until(trainer, 8);
      return trainer.state_dict();
    };
    const StateDict expected = train(one_thread());
    EXPECT_THAT(LocalCluster(3, 2).run(
                    [&](const Strategy& s) { EXPECT_THAT(train(s), IsExactly(expected)); }),
                Each(""));
  }
}

TEST(ServerTraining, AccumulatesUnevenBatchesAndAppliesAWindowThatFitLeavesOpen) {
  const auto train = [](const Strategy& strategy) {
    Trainer trainer = trainer_for(seeded_recommender(), strategy,
                                  {.optimizer = optim::SGD{.learning_rate = 0.1, .momentum = 0.5},
                                   .schedule = optim::LinearSchedule{16},
                                   .clip_norm = 1,
                                   .accumulate_steps = 3});
    const Dataset data = Dataset::from_tensors(ratings(0, 500, 26)).batch(8);
    fit(trainer, data, {.steps = 5});
    fit(trainer, data, {.steps = 9, .progress = [](const auto& done) { return done.steps < 4; }});
    fit(trainer, data, {.steps = 4});
    EXPECT_EQ(trainer.optimizer().steps(), 6);
    return trainer.state_dict();
  };
  const StateDict expected = train(one_thread());
  EXPECT_THAT(LocalCluster(2, 2).run(
                  [&](const Strategy& s) { EXPECT_THAT(train(s), IsExactly(expected)); }),
              Each(""));
}

TEST(ServerTraining, RepeatsToTheBitAndReportsEachWorkersRows) {
  std::vector<StateDict> states;
  for (int run = 0; run < 2; ++run) {
    const auto work = [&](const Strategy& strategy) {
      Trainer trainer = trainer_for(seeded_recommender(), strategy);
      train_until(trainer, 10);
      const TrainerReport report = trainer.report();
      EXPECT_THAT(report.rows_per_replica, UnorderedElementsAre(550, 280, 270));
      EXPECT_EQ(report.strategy, "parameter-server");
      EXPECT_EQ(report.cluster->max_staleness, 0);
      EXPECT_THAT(strategy.sum_over_workers({1, static_cast<double>(strategy.worker_index())}),
                  ElementsAre(3, 3));
      if (strategy.is_chief()) {
        states.push_back(trainer.state_dict());
      }
    };
    ASSERT_THAT(LocalCluster(2, 3).run(work), Each(""));
  }
  EXPECT_THAT(states[1], IsExactly(states[0]));
}

TEST(ServerTraining, KeepsWhatTheProgramChangesBetweenSteps) {
  const auto train = [](const Strategy& strategy) {
    const Recommender model = seeded_recommender();
    Trainer trainer = trainer_for(model, strategy);
    train_until(trainer, 2);
    const StateDict early = trainer.optimizer().state_dict();
    train_until(trainer, 3);
    no_grad([&] {
      model.hidden.weight *= 0.5;
      model.table.weight += 1;
    });
    train_until(trainer, 5);
    trainer.optimizer().load_state_dict(early);
    train_until(trainer, 7);
    return trainer.state_dict();
  };
  const StateDict expected = train(one_thread());
  EXPECT_THAT(LocalCluster(2, 2).run(
                  [&](const Strategy& s) { EXPECT_THAT(train(s), IsExactly(expected)); }),
              Each(""));
}

TEST(ServerTraining, AStepThatFailsOnOneWorkerFailsOnAllAndChangesNothing) {
  const StateDict expected = state_after(4, one_thread());
  const auto work = [&](const Strategy& strategy) {
    Trainer trainer = trainer_for(seeded_recommender(), strategy);
    train_until(trainer, 2);
    const Batch bad = ratings(2);
    bad[0].data<std::int64_t>()[0] = 500;  // In the chief's rows alone.
    EXPECT_ERROR(trainer.step(bad), "500", "out of range");
    EXPECT_ERROR(trainer.step({ratings(2)[0], ratings(2)[1] / 0}), "step 3", "finite");
    train_until(trainer, 4);
    EXPECT_THAT(trainer.state_dict(), IsExactly(expected));
  };
  EXPECT_THAT(LocalCluster(2, 3).run(work), Each(""));
}

TEST(ServerTraining, RefusesWorkersThatDiffer) {
  const auto other_rate = [](const Strategy& strategy) {
    const optim::SGD sgd{.learning_rate = strategy.is_chief() ? 0.1 : 0.5};
    trainer_for(seeded_recommender(), strategy, {.optimizer = sgd}).step(ratings(0));
  };
  EXPECT_THAT(LocalCluster(1, 2, {.asynchronous = true}).run(other_rate),
              ElementsAre("", HasSubstr("not the chief's")));
  const auto other_model = [](const Strategy& strategy) {
    trainer_for(seeded_recommender(500 + strategy.worker_index()), strategy).step(ratings(0));
  };
  EXPECT_THAT(LocalCluster(1, 2).run(other_model), ElementsAre("", HasSubstr("not the chief's")));
  LocalCluster asynchronous(1, 1, {.asynchronous = true});
  EXPECT_ERROR(trainer_for(Recommender(), asynchronous.start_worker(0), {.accumulate_steps = 2}),
               "accumulate_steps");
}

TEST(ServerTraining, AnAsynchronousWorkerWithAnotherScheduleIsRefusedAndTheJobGoesOn) {
  LocalCluster cluster(1, 1, {.asynchronous = true});
  const auto start = [&](int worker, std::int64_t steps) {
    return trainer_for(seeded_recommender(), cluster.start_worker(worker),
                       {.schedule = optim::CosineSchedule{.total_steps = steps}});
  };
  Trainer chief = start(0, 10);
  train_until(chief, 3);
  Trainer same = start(1, 10);
  train_until(same, 4);
  Trainer other = start(2, 20);
  EXPECT_ERROR(train_until(other, 5), "update 3", "same schedule");
  train_until(chief, 6);
  EXPECT_EQ(chief.optimizer().steps(), 6);
}

TEST(ServerTraining, TheReportNamesAWorkerThatHoldsUpTheOthers) {
  const auto work = [](const Strategy& strategy) {
    Trainer trainer = counting(Tally(8), strategy, [&] {
      std::this_thread::sleep_for(
          std::chrono::milliseconds(strategy.worker_index() == 1 ? 100 : 0));
    });
    while (trainer.steps() < 10) {
      trainer.step({arange(8)});
    }
    if (strategy.is_chief()) {
      EXPECT_THAT(to_string(trainer.report()), HasSubstr("wait for worker 1,"));
    }
  };
  EXPECT_THAT(LocalCluster(1, 2).run(work), Each(""));
}

TEST(ServerTraining, AnAsynchronousWorkerDoesNotWaitForASlowOne) {
  LocalCluster cluster(2, 1, {.asynchronous = true});
  const Tally tally(20);
  Trainer fast = counting(tally, cluster.start_worker(0));
  count_until(fast, 3);
  // The fast one does all its other steps while the slow one is inside its first.
  Trainer slow = counting(Tally(20), cluster.start_worker(1),
                          [&] { std::jthread([&] { count_until(fast, 20); }).join(); });
  count_until(slow, 20);
  EXPECT_EQ(slow.report().cluster->max_staleness, 16);
  EXPECT_THAT(fast.state_dict().at("model.counts"), IsExactly(ones({20})));
  EXPECT_THAT(fast.report().rows_per_replica, ElementsAre(19, 1));
  EXPECT_EQ(fast.optimizer().steps(), 20);
}

TEST(ServerTraining, CompressionSendsLessAndErrorFeedbackMakesUpForIt) {
  const Tensor x = randn({6, 300});
  const Tensor direction = randn({6, 400});
  std::map<std::string, std::int64_t> bytes;
  std::map<std::string, Tensor> moved;
  for (const char* compression : {"none", "bfloat16", "powersgd"}) {
    const auto work = [&](const Strategy& strategy) {
      manual_seed(1);
      const nn::Linear model(300, 400);
      const Tensor start = model.weight.detach().clone();
      Trainer trainer(model,
                      [](const nn::Linear& net, const Batch& b) { return sum(net(b[0]) * b[1]); },
                      {.optimizer = optim::SGD{.learning_rate = 0.01}, .strategy = strategy});
      for (int step = 0; step < 25; ++step) {
        trainer.step({x, direction});
      }
      if (strategy.is_chief()) {
        bytes[compression] = trainer.report().cluster->bytes_sent;
        moved[compression] = model.weight.detach() - start;
      }
    };
    ASSERT_THAT(LocalCluster(2, 2, {.compression = compression, .compression_rank = 2}).run(work),
                Each(""));
  }
  const auto error_of = [&](const char* name) {
    return sqrt(sum(square(moved[name] - moved["none"])) / sum(square(moved["none"]))).item();
  };
  // With no feedback these would be 2e-3, and 0.5 for a rank of 2 in place of 3.
  EXPECT_LT(error_of("bfloat16"), 3e-4);
  EXPECT_LT(error_of("powersgd"), 0.1);
  EXPECT_LT(bytes["bfloat16"], bytes["none"] * 0.55);
  EXPECT_LT(bytes["powersgd"], bytes["none"] * 0.1);
}

TEST(ServerTraining, PushesBeginBeforeTheBackwardPassEnds) {
  LocalCluster cluster(1, 1);
  std::atomic<bool> has_pushed = false;
  cluster.fate = [&](int, int, LocalCluster::Kind kind) {
    has_pushed = has_pushed || kind == LocalCluster::Kind::kPush;
    has_pushed.notify_all();
    return LocalCluster::Fate::arrives;
  };
  const detail::HostKernel waits{"waits", [&](const std::vector<Tensor>& in, const Tensor& out) {
                                   has_pushed.wait(false);
                                   out.copy_(in[0]);
                                 }};
  const CustomOp late{.name = "late",
                      .forward = [](const std::vector<Tensor>& in) { return in[0].clone(); },
                      .backward =
                          [&](const std::vector<Tensor>&, const Tensor&, const Tensor& g) {
                            return std::vector{recorded_kernel(g, RowRule::unknown, waits)};
                          }};
  const nn::Linear first(2, 400);
  const nn::Linear second(400, 400);
  Trainer trainer(nn::Sequential{first, second},
                  [&](auto&, const Batch& b) { return sum(square(second(late({first(b[0])})))); },
                  {.strategy = cluster.start_worker(0)});
  EXPECT_EQ(trainer.step({ones({1, 2})}).step, 1);
}

TEST(ServerTraining, AnAsynchronousCheckpointResumesWithoutRepeatingARow) {
  StateDict saved;
  {
    LocalCluster cluster(1, 1, {.asynchronous = true});
    Trainer chief = counting(Tally(10), cluster.start_worker(0));
    count_until(chief, 2);
    Trainer ahead = counting(Tally(10), cluster.start_worker(1));
    count_until(ahead, 6);
    saved = chief.state_dict();
  }
  LocalCluster cluster(2, 1, {.asynchronous = true});
  Trainer resumed = counting(Tally(10), cluster.start_worker(0));
  resumed.load_state_dict(saved);
  count_until(resumed, 10);
  EXPECT_THAT(resumed.state_dict().at("model.counts"), IsExactly(ones({10})));
}

TEST(ServerTraining, SaysThatItsStepsCannotRunOpByOp) {
  LocalCluster cluster(1, 1);
  setenv("TENSORLITE_EAGER", "1", 1);
  Trainer trainer = trainer_for(seeded_recommender(), cluster.start_worker(0));
  unsetenv("TENSORLITE_EAGER");
  train_until(trainer, 1);
  EXPECT_THAT(trainer.report().notes, ::testing::Contains(HasSubstr("always recorded")));
}

TEST(ServerTraining, TheWeightsThatAStepReadsFirstComeFirst) {
  constexpr int watched_step = 4;
  std::atomic<int> updates = 0;
  std::atomic<int> reads = 0;
  std::promise<void> has_read;
  const std::future<void> read = has_read.get_future();
  LocalCluster cluster(1, 1);
  cluster.fate = [&](int /*worker*/, int /*server*/, LocalCluster::Kind kind) {
    updates += kind == detail::Envelope::kApply ? 1 : 0;
    if (kind == detail::Envelope::kRead && updates == watched_step && ++reads == 2) {
      // All but the first of them are held back until the step has had its first.
      EXPECT_EQ(read.wait_for(std::chrono::minutes(1)), std::future_status::ready);
    }
    return LocalCluster::Fate::arrives;
  };
  const nn::Linear last(512, 512);
  const auto loss = [&](const nn::Sequential& net, const Batch& batch) {
    const double scale = sum(abs(last.weight.detach())).item();
    if (updates == watched_step) {
      has_read.set_value();
    }
    return mean(net(batch[0])) / scale;
  };
  Trainer trainer(nn::Sequential{nn::Linear(512, 512), last}, loss,
                  {.strategy = cluster.start_worker(0)});
  for (int step = 0; step <= watched_step; ++step) {
    trainer.step({ones({4, 512})});
  }
  EXPECT_GT(reads, 2);
}

TEST(ServerTraining, ALargeTableIsSavedInShardsThatAnyStrategyLoads) {
  constexpr std::int64_t rows = 270'000;
  const TempDir folder;
  const auto train = [&](const Strategy& strategy, bool resumes, std::int64_t steps) {
    const Recommender model = seeded_recommender(rows, 16);
    Trainer trainer = trainer_for(model, strategy);
    if (resumes) {
      load_checkpoint(folder / "run", trainer);
    }
    train_until(trainer, steps, rows);
    const StateDict state = trainer.state_dict();
    Tensor output = trainer.predict(ratings(0, rows)[0]);
    trainer.step(ratings(0, rows));  // The state is a copy, even of what is still on the servers.
    if (!resumes && strategy.name() == "parameter-server") {
      save_checkpoint(folder / "run", Checkpoint{state});
    }
    EXPECT_EQ(detail::source_of(model.table.weight) != nullptr, strategy.name() != "single");
    return output;
  };
  const Tensor expected = train(one_thread(), false, 5);
  train(LocalCluster(2, 1).start_worker(0), false, 3);
  EXPECT_LT(file_size(folder / "run"), 1 << 20);
  EXPECT_THAT(train(one_thread(), true, 5), IsCloseTo(expected, 1e-4, 1e-5));
  EXPECT_THAT(train(LocalCluster(3, 1).start_worker(0), true, 5), IsCloseTo(expected, 1e-4, 1e-5));
}

}  // namespace
}  // namespace tensorlite::test
