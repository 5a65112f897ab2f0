// Workers and servers that come and go.

#include <tensorlite/data/dataset.h>
#include <tensorlite/train/fit.h>

#include <barrier>

#include "server/local_cluster.h"
#include "server/models.h"
#include "support/files.h"

namespace tensorlite::test {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Fate = LocalCluster::Fate;
using Kind = LocalCluster::Kind;

constexpr std::int64_t epoch_rows = 103;

/// Two epochs, after which every row has to have been counted twice.
TrainerReport count_epochs(
    const Strategy& strategy, const std::function<void()>& in_loss = [] {}) {
  Trainer trainer = counting(Tally(epoch_rows), strategy, in_loss);
  fit(trainer, Dataset::from_tensors({arange(epoch_rows)}).shuffle(1).batch(7), {.epochs = 2});
  EXPECT_THAT(trainer.state_dict().at("model.counts"), IsExactly(full({epoch_rows}, 2.0)));
  EXPECT_EQ(trainer.optimizer().steps(), 30);
  return trainer.report();
}

/// The parameter says whether the job is asynchronous.
using EitherMode = ::testing::TestWithParam<bool>;
INSTANTIATE_TEST_SUITE_P(ServerFailure, EitherMode, ::testing::Bool());

TEST_P(EitherMode, ARequestWhoseReplyIsLostTakesEffectOnce) {
  LocalCluster cluster(2, 2, {.asynchronous = GetParam()});
  std::array<std::atomic<int>, 64> requests{};
  cluster.fate = [&](int, int, Kind kind) {
    const bool is_lost = kind >= Kind::kFind && ++requests[static_cast<int>(kind)] % 20 == 2;
    return is_lost ? Fate::reply_is_lost : Fate::arrives;
  };
  EXPECT_THAT(cluster.run([](const Strategy& strategy) { count_epochs(strategy); }), Each(""));
}

TEST_P(EitherMode, EveryRowCountsOnceWhereverAWorkerDies) {
  for (const Kind at : {Kind::kBegin, Kind::kPush, Kind::kCommit, Kind::kApply}) {
    for (const int server : {0, 1}) {
      if (server == 1 && at != Kind::kPush && at != Kind::kApply) {
        continue;
      }
      SCOPED_TRACE(static_cast<int>(at));
      LocalCluster cluster(2, 2, {.asynchronous = GetParam()});
      std::atomic<bool> has_computed = false;
      std::atomic<bool> has_died = false;
      cluster.fate = [&](int worker, int to, Kind kind) {
        if (worker != 1 || !has_computed || kind != at || to != server) {
          return Fate::arrives;
        }
        has_died = true;
        return server == 0 ? Fate::worker_dies_after : Fate::worker_dies_before;
      };
      const auto work = [&](const Strategy& strategy) {
        count_epochs(strategy, [&] {
          has_computed = has_computed || !strategy.is_chief();
          if (!has_died && strategy.is_chief()) {  // Leaves steps for the other to take.
            std::this_thread::sleep_for(std::chrono::milliseconds(GetParam() ? 100 : 0));
          }
        });
      };
      EXPECT_THAT(cluster.run(work), ElementsAre("", "killed"));
    }
  }
}

TEST(ServerFailure, WorkersJoinAndLeaveWithoutChangingTheResult) {
  constexpr std::int64_t steps = 40;
  LocalCluster cluster(2, 2);
  std::jthread late;
  std::atomic<int> begun = 0;
  cluster.fate = [&](int worker, int, Kind kind) {
    begun += worker == 2 && kind == Kind::kBegin ? 1 : 0;
    return Fate::arrives;
  };
  const StateDict expected = state_after(steps, one_thread());
  const auto work = [&](const Strategy& strategy) {
    Trainer trainer = trainer_for(seeded_recommender(), strategy);
    train_until(trainer, 20);
    if (strategy.is_chief()) {
      late = std::jthread(
          [&] { EXPECT_THAT(state_after(steps, cluster.start_worker(2)), IsExactly(expected)); });
      while (begun < 3) {
        std::this_thread::yield();
      }
      train_until(trainer, steps);
      EXPECT_THAT(trainer.state_dict(), IsExactly(expected));
      EXPECT_THAT(trainer.report().rows_per_replica, ElementsAre(39 * 55 + 110, 20 * 55, 19 * 55));
    }
  };
  EXPECT_THAT(cluster.run(work), Each(""));
}

TEST(ServerFailure, ARestartedChiefJoinsTheJobWhereItIs) {
  LocalCluster cluster(2, 2);
  const StateDict expected = state_after(12, one_thread());
  const auto work = [&](const Strategy& strategy) {
    Trainer trainer = trainer_for(seeded_recommender(), strategy);
    train_until(trainer, 3);
    const StateDict checkpoint = trainer.state_dict();
    train_until(trainer, strategy.is_chief() ? 6 : 12);
    if (strategy.is_chief()) {
      cluster.kill_worker(0);
      Trainer again = trainer_for(seeded_recommender(), cluster.start_worker(0));
      again.load_state_dict(checkpoint);
      train_until(again, 12);
      EXPECT_THAT(again.state_dict(), IsExactly(expected));
    }
  };
  EXPECT_THAT(cluster.run(work), Each(""));
}

TEST(ServerFailure, AResumedWorkerIsRefusedWithOtherDataOrOnTheServersOfAStoppedJob) {
  LocalCluster cluster(1, 1);
  StateDict checkpoint;
  const auto resume = [&](int worker, std::int64_t batch) {
    Trainer trainer = trainer_for(seeded_recommender(), cluster.start_worker(worker));
    trainer.load_state_dict(checkpoint);
    trainer.step(ratings(batch));
    train_until(trainer, 9);
  };
  {
    Trainer chief = trainer_for(seeded_recommender(), cluster.start_worker(0));
    train_until(chief, 3);
    checkpoint = chief.state_dict();
    train_until(chief, 5);
    EXPECT_ERROR(resume(1, 77), "step 4 differs");
  }
  EXPECT_ERROR(resume(0, 3), "stopped after step 5");
}

TEST_P(EitherMode, AStepThatIsUnderWayWhenTheLedgerIsLostIsTakenAgain) {
  constexpr std::int64_t rows = 8192;  // Server 1 has the second half.
  LocalCluster cluster(2, 1, {.asynchronous = GetParam()});
  int calls = 0;
  Trainer trainer = counting(Tally(rows), cluster.start_worker(0), [&] {
    if (++calls == 3) {
      cluster.restart_server(0);
    }
  });
  while (trainer.steps() < 5) {
    trainer.step({arange(rows)});
    static_cast<void>(trainer.state_dict());
  }
  EXPECT_THAT(trainer.state_dict().at("model.counts"), IsExactly(full({rows}, 5.0)));
  EXPECT_EQ(trainer.optimizer().steps(), 5);
}

TEST(ServerFailure, FitEndsOnTheOtherWorkersWhenTheChiefStopsEarly) {
  const auto work = [](const Strategy& strategy) {
    Trainer trainer = counting(Tally(8), strategy);
    FitOptions options{.steps = 1000, .progress_every = 1};
    options.progress = [&](const FitProgress& now) {
      return !strategy.is_chief() || now.steps < 3;
    };
    const FitProgress done = fit(trainer, Dataset::from_tensors({arange(8)}).batch(8), options);
    EXPECT_EQ(done.steps, strategy.is_chief() ? 3 : 4);
    EXPECT_THAT(trainer.state_dict().at("model.counts"), IsExactly(full({8}, 3.0)));
  };
  EXPECT_THAT(LocalCluster(1, 2).run(work), Each(""));
}

TEST(ServerFailure, TheJobStopsIfTheChiefStaysAway) {
  LocalCluster cluster(1, 2, {.peer_timeout_seconds = 0.5});
  const auto work = [&](const Strategy& strategy) {
    Trainer trainer = trainer_for(seeded_recommender(), strategy);
    train_until(trainer, 2);
    if (strategy.is_chief()) {
      cluster.kill_worker(0);
    }
    train_until(trainer, 1'000'000);
  };
  EXPECT_THAT(cluster.run(work), ElementsAre("killed", HasSubstr("worker 0 was lost")));
}

TEST_P(EitherMode, ARestartedServerTakesUpItsLastCheckpoint) {
  constexpr std::int64_t rows = 8192;  // Server 0 has the first half.
  for (const int restarted : {0, 1}) {
    LocalCluster cluster(2, 2, {.asynchronous = GetParam()});
    std::barrier together(2);
    const auto work = [&](const Strategy& strategy) {
      Trainer trainer = counting(Tally(rows), strategy);
      const auto count_all_until = [&](std::int64_t steps) {
        while (trainer.steps() < steps) {
          trainer.step({arange(rows)});
        }
        static_cast<void>(trainer.evaluate({arange(1)}));
        together.arrive_and_wait();
      };
      count_all_until(3);
      static_cast<void>(trainer.state_dict());
      together.arrive_and_wait();
      count_all_until(5);
      if (strategy.is_chief()) {
        cluster.restart_server(restarted);
      }
      together.arrive_and_wait();
      count_all_until(10);
      const Tensor counts = trainer.state_dict().at("model.counts").reshape({2, -1});
      EXPECT_THAT(counts.select(0, restarted), IsExactly(full({rows / 2}, 8.0)));
      EXPECT_THAT(counts.select(0, 1 - restarted), IsExactly(full({rows / 2}, 10.0)));
      EXPECT_THAT(trainer.report().notes, Contains(HasSubstr("was restarted")));
    };
    EXPECT_THAT(cluster.run(work), Each(""));
  }
}

TEST(ServerFailure, ARestartedServerTakesUpALargeTableFromItsShards) {
  constexpr std::int64_t rows = 270'000;
  const TempDir folder;
  LocalCluster cluster(2, 1);
  Trainer trainer = trainer_for(seeded_recommender(rows, 16), cluster.start_worker(0));
  train_until(trainer, 2, rows);
  save_checkpoint(folder / "run", trainer);
  const std::vector<Tensor> expected = trainer.gradients(ratings(4, rows));
  train_until(trainer, 4, rows);
  static_cast<void>(trainer.state_dict());  // Never saved, so its table is lost with the servers.
  cluster.restart_server(0);
  cluster.restart_server(1);
  // Running statistics, which these calls move, have no part in the gradients.
  EXPECT_THAT(trainer.gradients(ratings(4, rows)).back(), IsExactly(expected.back()));
}

TEST(ServerFailure, AWorkerMayEndWhileItRestoresAServer) {
  struct Holder final : detail::ps::Restorable {
    std::shared_ptr<detail::ps::Client> client;
    std::barrier<>* meeting = nullptr;

    void restore(int /*server*/) override {
      meeting->arrive_and_wait();
      meeting->arrive_and_wait();
    }
  };
  std::barrier<> meeting(2);
  std::weak_ptr<detail::ps::Client> client;
  {
    LocalCluster cluster(1, 1);
    auto holder = std::make_shared<Holder>();
    holder->meeting = &meeting;
    client = holder->client = cluster.connect(0);
    holder->client->watch(holder);
    cluster.restart_server(0);
    meeting.arrive_and_wait();
    holder.reset();
    EXPECT_FALSE(client.expired());
    meeting.arrive_and_wait();
  }
  EXPECT_TRUE(client.expired());
}

TEST(ServerFailure, TheJobStopsIfARestartedServerHasNoCheckpoint) {
  LocalCluster cluster(2, 1);
  Trainer trainer = trainer_for(seeded_recommender(), cluster.start_worker(0));
  train_until(trainer, 2);
  cluster.restart_server(1);
  EXPECT_ERROR(train_until(trainer, 3), "server 1", "restarted", "no checkpoint");
}

}  // namespace
}  // namespace tensorlite::test
