// Workers that do not belong to the job. Each is refused, and the job goes on.

#include <tensorlite/data/dataset.h>
#include <tensorlite/optim/schedules.h>
#include <tensorlite/train/fit.h>

#include "server/local_cluster.h"
#include "server/models.h"
#include "train/estimator_support.h"

namespace tensorlite::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Kind = LocalCluster::Kind;

/// Has the chief begin its first step only once worker 1 has asked twice for its own.
void let_worker_1_come_first(LocalCluster& cluster) {
  cluster.fate = [asked = std::make_shared<std::atomic<int>>()](int worker, int, Kind kind) {
    *asked += kind == Kind::kBegin && worker == 1 ? 1 : 0;
    for (int waited = 0; kind == Kind::kBegin && worker == 0 && *asked < 2 && waited < 300;
         ++waited) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return LocalCluster::Fate::arrives;
  };
}

/// The parameter says whether the job is asynchronous.
using StrayInEitherMode = ::testing::TestWithParam<bool>;
INSTANTIATE_TEST_SUITE_P(Server, StrayInEitherMode, ::testing::Bool());

TEST_P(StrayInEitherMode, WithOtherDataIsRefusedThoughItComesFirst) {
  LocalCluster cluster(2, 2, {.asynchronous = GetParam()});
  let_worker_1_come_first(cluster);
  const auto work = [](const Strategy& strategy) {
    Trainer trainer = counting(Tally(9), strategy);
    if (!strategy.is_chief()) {
      trainer.step({tensor({std::int64_t{99}})});
    }
    count_until(trainer, 9);
    EXPECT_THAT(trainer.state_dict().at("model.counts"), IsExactly(ones({9})));
  };
  EXPECT_THAT(cluster.run(work), ElementsAre("", HasSubstr("step 1 differs")));
}

TEST_P(StrayInEitherMode, WithOneOtherRowInItsTableTakesNoStep) {
  const auto work = [](const Strategy& strategy) {
    const Table table{{"x", column_of(200, [](int row) { return row; })},
                      {"y", column_of(200, [&](int row) {
                         return row == 77 && !strategy.is_chief() ? 8 : row % 10;
                       })}};
    const TrainResult result =
        DNNRegressor({.target = "y", .hidden_units = {4}})
            .train(table, {.steps = 5, .batch_size = 2, .strategy = strategy});
    EXPECT_THAT(result.rows_per_replica, ElementsAre(10, 0));
  };
  EXPECT_THAT(LocalCluster(1, 2, {.asynchronous = GetParam()}).run(work),
              ElementsAre("", HasSubstr("the fingerprint of the data")));
}

TEST_P(StrayInEitherMode, WithOneOtherRowInItsDatasetTakesNoStep) {
  const auto work = [](const Strategy& strategy) {
    Trainer trainer = counting(Tally(8), strategy);
    const Tensor rows = clamp(arange(8), 0, strategy.is_chief() ? 7 : 6);
    fit(trainer, Dataset::from_tensors({rows}).batch(2));
    EXPECT_THAT(trainer.report().rows_per_replica, ElementsAre(8, 0));
  };
  EXPECT_THAT(LocalCluster(1, 2, {.asynchronous = GetParam()}).run(work),
              ElementsAre("", HasSubstr("the fingerprint of the data")));
}

TEST_P(StrayInEitherMode, WhoseBatchesDifferedLaterIsRefusedWhenItCatchesUp) {
  LocalCluster cluster(1, 1, {.asynchronous = GetParam()});
  Trainer chief = counting(Tally(9), cluster.start_worker(0));
  count_until(chief, 5);
  Trainer stray = counting(Tally(9), cluster.start_worker(1));
  count_until(stray, 3);
  stray.step({tensor({std::int64_t{8}})});
  EXPECT_ERROR(count_until(stray, 9), "step 4 differs");
  count_until(chief, 9);
  EXPECT_THAT(chief.state_dict().at("model.counts"), IsExactly(ones({9})));
}

TEST(ServerStray, WhoseDataDiffersAfterTheFirstBatchChangesNothing) {
  const StateDict expected = state_after(6, one_thread());
  const auto work = [&](const Strategy& strategy) {
    Trainer trainer = trainer_for(seeded_recommender(), strategy);
    train_until(trainer, 3);
    trainer.step(ratings(strategy.worker_index() == 1 ? 77 : 3));
    train_until(trainer, 6);
    EXPECT_THAT(trainer.state_dict(), IsExactly(expected));
  };
  EXPECT_THAT(LocalCluster(2, 3).run(work), ElementsAre("", HasSubstr("step 4 differs"), ""));
}

TEST(ServerStray, ThatLoadsOnlyItsOwnRowsIsFoundByASample) {
  const auto work = [](const Strategy& strategy) {
    const auto load = [&](const std::vector<std::int64_t>& rows) {
      return Batch{clamp(tensor(rows), 0, strategy.is_chief() || rows[0] < 8 ? 7 : 6)};
    };
    Trainer trainer = counting(Tally(8), strategy);
    fit(trainer, Dataset::from_function(200, load).batch(4));
  };
  EXPECT_THAT(LocalCluster(1, 2).run(work), ElementsAre("", HasSubstr("step 33 differs")));
}

TEST(ServerStray, WithAnotherScheduleOrLossLeavesARunningJobAsItWas) {
  const auto train = [](const Strategy& strategy, std::int64_t schedule_steps, bool squares) {
    const Recommender model = seeded_recommender();
    Trainer trainer(model,
                    [squares](const Recommender& net, const Batch& batch) {
                      const Tensor error = net(batch[0]) - batch[1];
                      return mean(squares ? square(error) : abs(error));
                    },
                    {.optimizer = optim::SGD{.learning_rate = 0.03},
                     .strategy = strategy,
                     .schedule = optim::CosineSchedule{.total_steps = schedule_steps},
                     .seed = 1});
    train_until(trainer, 8);
    return trainer.state_dict();
  };
  const StateDict expected = train(one_thread(), 8, true);
  const auto work = [&](const Strategy& strategy) {
    const std::int64_t worker = strategy.worker_index();
    EXPECT_THAT(train(strategy, worker == 1 ? 20 : 8, worker != 2), IsExactly(expected));
  };
  EXPECT_THAT(LocalCluster(2, 4).run(work), ElementsAre("", HasSubstr("at step 2 this worker's"),
                                                        HasSubstr("at step 1 this"), ""));
}

}  // namespace
}  // namespace tensorlite::test
