// The estimators on tables that stay on disk.

#include <numeric>

#include "estimator_support.h"
#include "support/files.h"
#include "support/matchers.h"
#include "support/replicas.h"
#include "support/tables.h"
#include "train/rows_in_all.h"

namespace tensorlite::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Streaming : public ::testing::Test {
 protected:
  /// In the order of their price, as is hardest for a shuffle buffer, and with one that lacks it.
  static Table sorted_houses() {
    const Table table = houses(8000);
    std::vector<std::int64_t> order(8000);
    std::iota(order.begin(), order.end(), 0);
    const std::span<const double> price = table.column("price").numbers();
    std::ranges::sort(order, {}, [&](std::int64_t row) { return price[row]; });
    return table.take(order);
  }

  TempDir folder;
  std::string path =
      folder.write("t.csv", csv_text(sorted_houses()) + "1,1,north,,\n9,1,isle,9,yes");
  TableStream stream = stream_table({path}, {}, {.memory_bytes = 60'000});
};

TEST_F(Streaming, TrainsAsWellAsInMemory) {
  ASSERT_FALSE(stream.fits_in_memory());
  std::vector<std::string> warnings;
  DNNRegressor model(price_options());
  const TrainResult result =
      model.train(stream, {.epochs = 10, .on_warning = [&](auto& w) { warnings.push_back(w); }});
  EXPECT_EQ(result.rows, 8001);
  EXPECT_THAT(result.rows_per_replica, AreInAll(80'010));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("skipped 1 row")));
  DNNRegressor whole(price_options());
  whole.train(stream.load(), {.epochs = 10});
  EXPECT_LT(model.evaluate(houses(1000, 1)).rmse, 1.15 * whole.evaluate(houses(1000, 1)).rmse);
}

TEST_F(Streaming, FitsOnEveryRowAndNotOnlyOnItsSample) {
  DNNRegressor model(price_options());
  model.train(stream, {.steps = 1, .model_dir = folder / "M"});
  EXPECT_THAT(read_file(folder / "M/model.json"), HasSubstr("isle"));
  EXPECT_THAT(read_file(folder / "M/model.json"), HasSubstr("\"maximum\": 9.0"));
}

TEST_F(Streaming, ChoosesItsLengthAndScoresAsInMemory) {
  DNNClassifier model(dear_options());
  EXPECT_EQ(model.train(stream).rows, 8001);
  const ClassificationMetrics streamed = model.evaluate(stream);
  const ClassificationMetrics loaded = model.evaluate(stream.load());
  EXPECT_GT(streamed.accuracy, 0.97);
  EXPECT_EQ(streamed.rows, 8001);
  EXPECT_NEAR(streamed.log_loss, loaded.log_loss, 1e-6);
  EXPECT_NEAR(streamed.linear.auc.value_or(0), loaded.linear.auc.value_or(1), 1e-9);
}

TEST_F(Streaming, ResumesAndMirrorsToTheSameModel) {
  const auto predictions = [&](const TrainOptions& options) {
    DNNRegressor model(price_options());
    model.train(stream, options);
    return model.predict(houses(20));
  };
  TrainOptions options{.steps = 100, .optimizer = "sgd", .model_dir = folder / "M"};
  const Tensor unbroken = predictions(options);
  options.on_progress = [](const TrainProgress& progress) { return progress.step != 70; };
  static_cast<void>(predictions(options));
  options.resume = true;
  EXPECT_THAT(predictions(options), IsExactly(unbroken));
  EXPECT_THAT(predictions({.steps = 100, .optimizer = "sgd", .strategy = mirrored(3)}),
              IsCloseTo(unbroken, 1e-4, 1e-4));
}

}  // namespace
}  // namespace tensorlite::test
