#include <gmock/gmock.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/io/safetensors.h>

#include "support/files.h"
#include "support/matchers.h"
#include "train/estimator_support.h"

namespace tensorlite::test {
namespace {

void expect_to_sum_to(const Explanation& explanation, const Tensor& expected) {
  EXPECT_LT(amax(abs(explanation.base + sum(explanation.because, 1) - expected)).item(), 1e-5);
}

/// Of a column's contributions, less their mean.
Tensor centred(const Explanation& explanation, const std::string& column) {
  const auto at = std::ranges::find(explanation.columns, column) - explanation.columns.begin();
  const Tensor own = explanation.because.slice(1, at, at + 1).squeeze(1);
  return own - mean(own);
}

TEST(Explanations, SumToThePredictionAndRecoverTheTermsOfAnAdditiveTable) {
  DNNRegressor model(price_options());
  model.train(houses(1000), {.steps = 800});
  const Table rows = houses(60, 7);
  const Explanation explanation = model.explain(rows);
  expect_to_sum_to(explanation, model.predict(rows));

  const Tensor by_size = square(rows.to_tensor({"size"}, float64).squeeze(1));
  const Tensor by_town = tensor(column_of(60, [](int row) { return 0.5 * (row % 3 - 1); }));
  EXPECT_LT(mean(abs(centred(explanation, "size") - (by_size - mean(by_size)))).item(), 0.05);
  EXPECT_LT(mean(abs(centred(explanation, "town") - by_town)).item(), 0.03);
  EXPECT_LT(mean(abs(centred(explanation, "age"))).item(), 0.02);
  EXPECT_NEAR(explanation.base[0].item(), 4.0 / 3 + 0.5, 0.1);

  const TempDir folder;
  model.save(folder / "model");
  EXPECT_THAT(DNNRegressor::load(folder / "model").explain(rows.take({5})).because[0],
              IsExactly(explanation.because[5]));
}

TEST(Explanations, ServeEveryKindOfFeatureAndEachTarget) {
  const Table rows = houses(12, 7);
  DNNRegressor crossed(explicit_options());
  crossed.train(houses(100), {.steps = 20});
  expect_to_sum_to(crossed.explain(rows), crossed.predict(rows));

  DNNRegressor two({.hidden_units = {4},
                    .ignore = {"dear", "age"},
                    .targets = {"price", "size"},
                    .loss = RegressionLoss::quantile});
  two.train(houses(100), {.steps = 20});
  expect_to_sum_to(two.explain(rows, {.target = "size"}), two.predict(rows).t()[4]);
  EXPECT_ERROR(two.explain(rows, {.target = "town"}), "'town'", "'price', 'size'");
}

TEST(Explanations, OfAClassifierSumToItsLogOdds) {
  const Table rows = houses(12, 7);
  const auto log_odds = [](const Tensor& probability) {
    return log(probability / (1 - probability));
  };
  DNNClassifier two(dear_options());
  two.train(houses(100), {.steps = 30});
  expect_to_sum_to(two.explain(rows), log_odds(two.predict_proba(rows).t()[1]));

  DNNClassifier three({.target = "town", .hidden_units = {8}});
  three.train(houses(100), {.steps = 30});
  expect_to_sum_to(three.explain(rows), log_odds(amax(three.predict_proba(rows), 1)));
}

TEST(Explanations, KeepNoRowOfTheTrainingData) {
  const Numbers x = column_of(32, [](int row) { return row; });
  DNNRegressor model({.target = "y", .features = {feature::numeric("a"), feature::numeric("b")}});
  model.train({{"a", x}, {"b", x}, {"y", x}}, {.steps = 1});
  const TempDir folder;
  model.save(folder / "model");
  const Tensor typical =
      load_safetensors(folder / "model" / "model.safetensors").tensors["typical"];
  EXPECT_LT(sum((typical.t()[0] == typical.t()[1]).to(float32)).item(), 6);
}

TEST(Explanations, OfAnOldModelAskForANewOne) {
  EXPECT_ERROR(
      DNNRegressor::load(source_path("tests/train/golden/regressor-v1")).explain(houses(3)),
      "older version", "Train it again");
}

}  // namespace
}  // namespace tensorlite::test
