#include "core/row_tree.h"
#include "support/files.h"
#include "workers/every/job.h"

namespace tensorlite::test {
namespace {

using Indices = std::vector<std::int64_t>;
constexpr std::int64_t batch_rows = 12;  // Four blocks of three rows, for so small a model.

/// Ten batches, and a last one of a single row.
class Loading : public ::testing::Test {
 protected:
  Batch row(std::int64_t index) {
    ++loaded;
    return {all[0][index], all[1][index]};
  }
  Batch rows(const Indices& indices) {
    loaded += std::ssize(indices);
    return {index_select(all[0], 0, tensor(indices)), index_select(all[1], 0, tensor(indices))};
  }

  /// Returns the rows that this worker loaded.
  template <class Loss>
  std::int64_t expect_as_alone(const Dataset& source, Loss loss) {
    std::vector<StateDict> states;
    for (const Strategy& strategy : {one_thread(), workers()}) {
      Trainer trainer(perceptron(8), loss,
                      {.optimizer = optim::SGD{.learning_rate = 0.1}, .strategy = strategy});
      loaded = 0;
      fit(trainer, source.shuffle(1).batch(batch_rows));
      states.push_back(trainer.state_dict());
    }
    EXPECT_LT(distance(states[0], states[1]), 1e-5);
    return loaded;
  }

  const Batch all = examples(10 * batch_rows + 1);
  const detail::Piece piece{static_cast<int>(workers().worker_index()),
                            static_cast<int>(workers().worker_count()), 3};
  const std::int64_t own_rows = batch_rows + 9 * detail::rows_of(piece, batch_rows).count + 1;
  std::int64_t loaded = 0;
};

TEST_F(Loading, AWorkerLoadsOnlyItsRowsAfterTheFirstBatch) {
  const std::int64_t count = all.rows();
  EXPECT_EQ(expect_as_alone(
                Dataset::from_function(count, [&](const Indices& some) { return rows(some); }),
                squared_error),
            own_rows);
  const auto noisy = [&](std::int64_t index) -> Batch {
    const Batch one = row(index);
    return {one[0] + randn({6}), one[1]};
  };
  EXPECT_EQ(expect_as_alone(Dataset::from_examples(count, noisy), squared_error), own_rows);
  expect_as_alone(Dataset::from_tensors(all).prefetch({.always = true}), squared_error);

  Indices lengths(count, 2);
  lengths[40] = lengths[77] = 5;
  const auto repeated = [&](std::int64_t index) -> Batch {
    const Batch one = row(index);
    return {one[0].unsqueeze(0).expand({lengths[index], 6}), one[1]};
  };
  const auto over_positions = [](const nn::Sequential& model, const Batch& batch) {
    return squared_error(model, {mean(batch[0], 1), batch[1]});
  };
  EXPECT_EQ(expect_as_alone(Dataset::from_sequences({lengths}, repeated), over_positions),
            own_rows);
}

TEST_F(Loading, WhatNeedsTheWholeBatchGetsIt) {
  const Dataset data =
      Dataset::from_function(all.rows(), [&](const Indices& some) { return rows(some); });
  const auto against_all_rows = [](const nn::Sequential& model, const Batch& batch) {
    return mean(square(model(batch[0]) - batch[1].t()));
  };
  EXPECT_EQ(expect_as_alone(data, against_all_rows), all.rows());
  expect_as_alone(data, [](const nn::Sequential& model, const Batch& batch) {
    const std::vector<float> targets = batch[1].to_vector<float>();
    return squared_error(model, batch) * std::cos(targets.front() + targets.back());
  });
  expect_as_alone(data, [](const nn::Sequential& model, const Batch& batch) {
    if (workers().is_chief()) {
      EXPECT_TRUE(std::isfinite(*batch[0].data<const float>()));
    }
    batch[1] *= 2;
    return squared_error(model, batch);
  });
  expect_as_alone(data.map([](const Batch& batch) -> Batch {
    return {batch[0] - mean(batch[0], 0), batch[1]};
  }),
                  squared_error);
  const auto noisy = [&](const Indices& some) -> Batch {
    const Batch batch = rows(some);
    return {batch[0] + randn_like(batch[0]), batch[1]};
  };
  expect_as_alone(Dataset::from_function(all.rows(), noisy), squared_error);
}

TEST_F(Loading, FitRefusesDatasetsThatDifferAndSharesALoadersError) {
  Trainer trainer = trainer_of(8, workers());
  const Tensor targets = all[1].clone();
  targets[all.rows() - 1].fill_(is_last_worker() ? 1 : 2);
  EXPECT_ERROR(fit(trainer, Dataset::from_tensors({all[0], targets}).batch(4)),
               "the fingerprint of the data");
  EXPECT_ERROR(fit(trainer, Dataset::from_tensors(all).shuffle(is_last_worker() ? 1 : 2).batch(4)),
               "shuffle(2)", "shuffle(1)");
  const auto failing = [&](std::int64_t index) {
    return index == 35 ? throw Error("row 35 is unreadable") : row(index);
  };
  EXPECT_ERROR(fit(trainer, Dataset::from_examples(all.rows(), failing).batch(batch_rows)),
               "row 35 is unreadable");
  EXPECT_EQ(trainer.steps(), 2);
}

TEST_F(Loading, FitStopsWhenAnyWorkerSaysSoAndResumesFromAFileThatOnlyTheChiefHas) {
  const TempDir own_disk;
  const Dataset data = Dataset::from_tensors(all).shuffle(1).batch(batch_rows);
  Trainer unbroken = trainer_of(40, workers("powersgd"));
  fit(unbroken, data);
  const StateDict expected = unbroken.state_dict();

  FitOptions options{.checkpoint = own_disk / "run.ckpt", .resume = true};
  if (is_last_worker()) {
    options.progress = [](const FitProgress& now) { return now.steps != 4; };
    options.progress_every = 2;
  }
  Trainer stopped = trainer_of(40, workers("powersgd"));
  EXPECT_EQ(fit(stopped, data, options).steps, 4);
  EXPECT_EQ(std::filesystem::exists(options.checkpoint), workers().is_chief());
  Trainer resumed = trainer_of(40, workers("powersgd"));
  EXPECT_EQ(fit(resumed, data, options).resumed_steps, 4);
  EXPECT_THAT(resumed.state_dict(), IsExactly(expected));

  write_file(options.checkpoint, "damaged");
  EXPECT_ERROR(fit(resumed, data, options), "run.ckpt");
}

Table line(const TempDir& folder, int rows, int slope = 3) {
  std::string cells = "x,kind,y\n";
  for (int x = 0; x < rows; ++x) {
    cells += std::to_string(x) + ",k" + std::to_string(x % 3) + ',' +
             std::to_string(slope * x + x % 3) + '\n';
  }
  return read_csv(folder.write("line.csv", cells));
}

TEST(Estimators, TrainAsOneProcessDoesAndCountEachTestRowOnce) {
  const TempDir own_disk;
  const Table table = line(own_disk, 101);
  TrainOptions options{.steps = 9, .batch_size = 50, .optimizer = "sgd", .strategy = one_thread()};
  DNNRegressor alone({.target = "y", .hidden_units = {8}});
  DNNRegressor model = alone;
  const double loss = alone.train(table, options).loss;
  options.strategy = workers();
  options.model_dir = own_disk / "model";
  const TrainResult result = model.train(table, options);
  EXPECT_NEAR(result.loss, loss, 1e-4 * loss);
  EXPECT_EQ(result.strategy, "multi-worker");
  EXPECT_GT(result.cluster.value().bytes_sent, 0);
  EXPECT_EQ(std::filesystem::exists(options.model_dir), workers().is_chief());

  for (const int rows : {1, 7}) {
    const RegressionMetrics shared = model.evaluate(line(own_disk, rows), {.strategy = workers()});
    EXPECT_EQ(shared.rows, rows);
    EXPECT_NEAR(shared.rmse, alone.evaluate(line(own_disk, rows)).rmse, 1e-4 * shared.rmse);
  }
  EXPECT_ERROR(model.evaluate(line(own_disk, is_last_worker() ? 7 : 8), {.strategy = workers()}),
               "test rows is 8");
  EXPECT_ERROR(model.train(line(own_disk, 101, is_last_worker() ? 2 : 3), options),
               "the fingerprint of the data");
}

TEST(Estimators, StopTogetherAndResumeFromTheChiefsFolderWithTheirValidationScores) {
  const TempDir own_disk;
  const Table table = line(own_disk, 60);
  const auto train = [&](std::int64_t until, const char* folder) {
    TrainOptions options{.strategy = workers(), .model_dir = own_disk / folder, .resume = true};
    std::optional<double> best;
    options.on_progress = [&](const TrainProgress& now) {
      best = now.validation_loss;
      return !is_last_worker() || now.step < until;
    };
    DNNRegressor model({.target = "y", .hidden_units = {8}});
    const TrainResult result = model.train(table, options);
    EXPECT_TRUE(result.stopped && best.has_value());
    EXPECT_EQ(result.steps, until);
    return model.predict(table);
  };
  static_cast<void>(train(80, "broken"));
  const Tensor resumed = train(130, "broken");
  EXPECT_THAT(resumed, IsExactly(train(130, "whole")));
  EXPECT_TRUE(is_same_everywhere({{"predictions", resumed}}));
}

}  // namespace
}  // namespace tensorlite::test
