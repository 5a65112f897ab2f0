#include <gmock/gmock.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/train/row_predictor.h>

#include "support/files.h"
#include "support/matchers.h"
#include "train/estimator_support.h"

namespace tensorlite::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// `y` is "yes" with a chance that rises with `x` from 0 to 0.4.
Table chances(int rows, std::uint64_t seed) {
  const Numbers x = column_of(rows, [&](int row) { return noise(seed, row); });
  std::vector<std::string> y(rows);
  for (int row = 0; row < rows; ++row) {
    y[row] = (noise(seed + 1, row) + 1) / 2 < 0.2 * (x[row] + 1) ? "yes" : "no";
  }
  return {{"x", x}, {"y", y}, {"w", column_of(rows, [](int row) { return 1 + row % 3; })}};
}

DNNClassifier classifier(DNNOptions options = {}) {
  options.target = "y";
  options.hidden_units = {4};
  options.weight_column = "w";
  DNNClassifier model(options);
  model.train(chances(2000, 1), {.steps = 300});
  return model;
}

/// Over `metrics` of many tests: a score's deviation should be the error that each of them gives.
template <class Metrics, class Pick>
void expect_errors_to_hold(const std::vector<Metrics>& metrics, const char* name, Pick pick) {
  const int tests = static_cast<int>(metrics.size());
  const Tensor scores = tensor(column_of(tests, [&](int test) { return pick(metrics[test]); }));
  const Tensor errors =
      tensor(column_of(tests, [&](int test) { return pick(metrics[test].errors); }));
  const double deviation = sqrt(mean(square(scores - mean(scores)))).item();
  EXPECT_NEAR(mean(errors).item() / deviation, 1, 0.2) << name;
}

TEST(StandardErrors, AreHowMuchARegressorsScoresVary) {
  DNNOptions options = price_options();
  options.loss = RegressionLoss::quantile;
  DNNRegressor model(options);
  model.train(houses(300), {.steps = 60});
  std::vector<RegressionMetrics> metrics(120);
  for (std::size_t test = 0; test < metrics.size(); ++test) {
    metrics[test] = model.evaluate(houses(150, 1000 + test));
  }
  expect_errors_to_hold(metrics, "rmse", [](const auto& each) { return each.rmse; });
  expect_errors_to_hold(metrics, "mae", [](const auto& each) { return each.mae; });
  expect_errors_to_hold(metrics, "r2", [](const auto& each) { return each.r2; });
  expect_errors_to_hold(metrics, "pinball", [](const auto& each) { return each.pinball.value(); });
  expect_errors_to_hold(metrics, "coverage", [](const auto& each) { return each.coverage[1]; });
  EXPECT_TRUE(std::isnan(model.evaluate(houses(1)).errors.rmse));
}

TEST(StandardErrors, AreHowMuchAClassifiersScoresVaryOnWeightedRows) {
  const DNNClassifier model = classifier({.threshold = 0.2});
  std::vector<ClassificationMetrics> metrics(120);
  for (std::size_t test = 0; test < metrics.size(); ++test) {
    metrics[test] = model.evaluate(chances(200, 1000 + 2 * test));
  }
  expect_errors_to_hold(metrics, "accuracy", [](const auto& each) { return each.accuracy; });
  expect_errors_to_hold(metrics, "log loss", [](const auto& each) { return each.log_loss; });
  expect_errors_to_hold(metrics, "auc", [](const auto& each) { return each.auc.value(); });
  expect_errors_to_hold(metrics, "precision",
                        [](const auto& each) { return each.precision.value(); });
  expect_errors_to_hold(metrics, "recall", [](const auto& each) { return each.recall.value(); });
}

TEST(Threshold, DecidesPrecisionAndRecallAndIsSaved) {
  DNNClassifier model = classifier();
  const Table rows{{"x", Numbers{-0.9, -0.6, 0.7, 0.8, 0.9}},
                   {"y", std::vector<std::string>{"yes", "no", "no", "no", "yes"}},
                   {"w", Numbers{1, 1, 1, 1, 3}}};
  EXPECT_EQ(model.evaluate(rows).recall, 0);
  EXPECT_TRUE(std::isnan(model.evaluate(rows).precision.value_or(0)));

  const DNNClassifier before = model;
  model.set_threshold(0.2);
  const TempDir folder;
  model.save(folder / "model");
  const DNNClassifier loaded = DNNClassifier::load(folder / "model");
  EXPECT_THAT(loaded.predict(rows).to_vector<std::int64_t>(), ElementsAre(0, 0, 1, 1, 1));
  EXPECT_EQ(loaded.evaluate(rows).precision, 0.6);
  EXPECT_EQ(loaded.evaluate(rows).recall, 0.75);
  EXPECT_EQ(before.summary().threshold, 0.5);

  EXPECT_ERROR(model.set_threshold(1), "between 0 and 1");
  EXPECT_ERROR(DNNRegressor({.target = "y", .threshold = 0.3}), "regressor", "threshold");
  EXPECT_ERROR(DNNClassifier({.target = "town", .threshold = 0.3}).train(houses(30)), "two classes",
               "there are 3");
}

TEST(ClassWeights, ChangeTheChoiceButNotTheProbabilities) {
  const TempDir folder;
  classifier({.class_weights = {{"yes", 4}}}).save(folder / "model");
  const DNNClassifier model = DNNClassifier::load(folder / "model");
  const Table rows{{"x", Numbers{-0.5, 0.5}}};
  const Tensor probabilities = model.predict_proba(rows);
  EXPECT_NEAR(probabilities[0][1].item(), 0.1, 0.04);
  EXPECT_NEAR(probabilities[1][1].item(), 0.3, 0.05);
  EXPECT_NEAR(RowPredictor(model).predict({0.5})[1], probabilities[1][1].item(), 1e-5);
  EXPECT_THAT(model.predict(rows).to_vector<std::int64_t>(), ElementsAre(0, 1));
  EXPECT_EQ(model.summary().threshold, 0.2);
  const ClassificationMetrics metrics = model.evaluate(chances(2000, 5));
  EXPECT_NEAR(metrics.constant.log_loss, 0.5, 0.03);
  EXPECT_LT(metrics.linear.log_loss, metrics.constant.log_loss);
}

TEST(ClassWeights, AndTheThresholdOfAModelOfVersion2AreAsTheyWere) {
  const DNNClassifier model = DNNClassifier::load(source_path("tests/train/golden/weighted-v2"));
  const Table row{{"size", Numbers{-1}}};
  EXPECT_NEAR(model.predict_proba(row)[0][1].item(), 0.118517, 1e-5);
  EXPECT_EQ(model.predict(row).item(), 1);
}

TEST(Baselines, AreNamedWhenTheyBeatTheModel) {
  DNNRegressor model(price_options());
  std::vector<std::string> warnings;
  const EvaluateOptions options{[&](const std::string& warning) { warnings.push_back(warning); }};
  model.train(houses(300), {.steps = 300});
  static_cast<void>(model.evaluate(houses(100), options));
  EXPECT_THAT(warnings, ElementsAre());
  model.train(houses(300), {.steps = 1});
  static_cast<void>(model.evaluate(houses(100), options));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("loses to a linear model")));
}

}  // namespace
}  // namespace tensorlite::test
