#include <gmock/gmock.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/train/row_predictor.h>

#include "support/files.h"
#include "support/matchers.h"
#include "train/estimator_support.h"

namespace tensorlite::test {
namespace {

/// The noise is five times as large where `loud` is "yes", and `x` has no say in it.
Table noisy(int rows, std::uint64_t seed) {
  std::vector<std::string> loud(rows, "no");
  for (int row = 0; row < rows; row += 2) {
    loud[row] = "yes";
  }
  const Numbers x = column_of(rows, [&](int row) { return noise(seed, row); });
  const auto y = [&](int row) {
    return 3 * x[row] + (row % 2 == 0 ? 1 : 0.2) * noise(seed + 1, row);
  };
  return {{"x", x}, {"loud", loud}, {"y", column_of(rows, y)}};
}

DNNRegressor trained(const Table& table, TrainOptions options = {}) {
  DNNRegressor model({.target = "y", .hidden_units = {4}});
  options.batch_size = 512;
  model.train(table, options);
  return model;
}

TEST(Intervals, CoverTheirLevelWithWidthsThatFollowTheNoise) {
  const DNNRegressor model = trained(noisy(2000, 1));
  const Table test = noisy(4000, 10);
  const Tensor y = test.to_tensor({"y"}, float64).squeeze(1);
  for (const double level : {0.5, 0.8, 0.9}) {
    const Interval interval = model.predict_interval(test, level);
    const Tensor covers = (interval.lower <= y).to(float64) * (y <= interval.upper).to(float64);
    const Numbers by_kind = mean(covers.reshape({-1, 2}), 0).to_vector<double>();
    EXPECT_NEAR(by_kind[0], level, 0.05);
    EXPECT_NEAR(by_kind[1], level, 0.05);
    const Tensor widths = mean((interval.upper - interval.lower).reshape({-1, 2}), 0);
    EXPECT_NEAR(widths[0].item() / widths[1].item(), 5, 1);
  }

  const TempDir folder;
  model.save(folder / "model");
  EXPECT_THAT(DNNRegressor::load(folder / "model").predict_interval(test).upper,
              IsExactly(model.predict_interval(test).upper));
  EXPECT_EQ(model.summary().interval_rows, 2000);
  EXPECT_EQ(model.predict_interval(test.take({})).lower.shape(), Shape{0});
}

TEST(Intervals, AreCalibratedOnTheNewestRowsOfASplitByTime) {
  const Numbers t = column_of(500, [](int row) { return row; });
  const Numbers y = column_of(500, [](int row) { return (row < 400 ? 0.1 : 1) * noise(1, row); });
  const Table table{{"t", t}, {"y", y}};
  const DNNRegressor model = trained(table, {.validation_by = {.time = "t"}});
  const Interval interval = model.predict_interval(table.take({499}));
  EXPECT_NEAR((interval.upper - interval.lower).item(), 1.8, 0.3);
  EXPECT_EQ(model.summary().interval_rows, 100);
}

TEST(Intervals, AreRefusedWithoutEnoughHeldOutRows) {
  const Table table = noisy(20, 1);
  const DNNRegressor model = trained(table);
  EXPECT_EQ(model.predict_interval(table, 0.95).lower.shape(), Shape{20});
  EXPECT_ERROR(model.predict_interval(table, 0.96), "20 rows", "0.9523 or less");
  EXPECT_ERROR(model.predict_interval(table, 90), "between 0 and 1");
  EXPECT_ERROR(trained(table, {.steps = 5}).predict_interval(table), "without epochs or steps");
}

/// The expected values are what `predict --interval 0.9 --explain` gave when the model was saved.
TEST(Intervals, OfAModelOfVersion2AreAsTheyWereAndSoAreItsExplanations) {
  const DNNRegressor model = DNNRegressor::load(source_path("tests/train/golden/intervals-v2"));
  const Table rows{{"size", Numbers{-3, -1, 1}}};
  const auto are = [](const Numbers& values) {
    return ::testing::Pointwise(::testing::DoubleNear(1e-5), values);
  };
  const Interval interval = model.predict_interval(rows);
  EXPECT_THAT(interval.lower.to_vector<double>(), are({0, 0.949097, 2.491216}));
  EXPECT_THAT(interval.upper.to_vector<double>(), are({0.052539, 1.053855, 3.50061}));
  EXPECT_THAT(model.explain(rows).because.to_vector<double>(),
              are({-1.97875, -0.977274, 1.017163}));
}

TEST(NeverNegativeTarget, IsNeverPredictedSoNorBoundedSo) {
  const Numbers x = column_of(200, [](int row) { return row; });
  const auto model_of = [&](double start) {
    const auto y = [&](int row) { return start - row + noise(1, row); };
    return trained({{"x", x}, {"y", column_of(200, y)}});
  };
  const Table beyond{{"x", Numbers{300}}};
  const DNNRegressor model = model_of(201);
  EXPECT_EQ(model.predict(beyond).item(), 0);
  EXPECT_EQ(model.predict_interval(beyond).lower.item(), 0);
  EXPECT_EQ(RowPredictor(model).predict({300})[0], 0);
  EXPECT_LT(model_of(190).predict(beyond).item(), -9);
}

}  // namespace
}  // namespace tensorlite::test
