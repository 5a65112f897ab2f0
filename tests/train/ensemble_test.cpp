// What a run that chooses its own length is made of, and which rows it has learnt from.

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/train/row_predictor.h>

#include <set>

#include "estimator_support.h"
#include "support/files.h"
#include "support/matchers.h"
#include "support/tables.h"

namespace tensorlite::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Texts = std::vector<std::string>;

Table with(const Table& table, const Column& more) {
  std::vector<Column> columns = table.columns();
  columns.push_back(more);
  return Table(columns);
}

/// Sharp thresholds that act together, among columns of noise.
Table thresholds(int rows, std::uint64_t seed) {
  std::vector<Column> columns;
  columns.reserve(7);
  for (int c = 0; c < 6; ++c) {
    columns.emplace_back("x" + std::to_string(c),
                         column_of(rows, [&](int i) { return noise(seed + c, i); }));
  }
  const auto is_in = [&](int i) { return noise(seed, i) > 0.3 && noise(seed + 1, i) < 0.1; };
  Texts kinds;
  columns.emplace_back(
      "y", column_of(rows, [&](int i) {
        kinds.emplace_back(is_in(i) ? "in" : noise(seed + 2, i) > 0 ? "above" : "below");
        return (is_in(i) ? 4 : 0) + (noise(seed + 2, i) > 0 ? 1 : 0);
      }));
  return with(Table(columns), {"kind", kinds});
}

void expect_same_by_row(const Estimator& model, const Table& table, const Tensor& expected) {
  RowPredictor predictor(model);
  for (std::int64_t row = 0; row < 20; ++row) {
    Texts texts;
    for (const std::string& name : predictor.columns()) {
      texts.push_back(table.column(name).text(row));
    }
    const std::span<const double> got =
        predictor.predict(std::vector<Cell>(texts.begin(), texts.end()));
    EXPECT_THAT(tensor(Numbers(got.begin(), got.end())),
                IsCloseTo(expected[row].flatten(), 1e-4, 1e-4));
  }
}

TEST(Ensemble, TreesLearnThresholdsThatActTogether) {
  const Table test = thresholds(500, 20);
  DNNRegressor regressor({.target = "y", .hidden_units = {4}, .ignore = {"kind"}});
  regressor.train(thresholds(400, 10));
  EXPECT_GT(regressor.summary().tree_share, 0.5);
  EXPECT_GT(regressor.evaluate(test).r2, 0.93);
  expect_same_by_row(regressor, test, regressor.predict(test));

  DNNClassifier classifier({.target = "kind", .hidden_units = {4}, .ignore = {"y"}});
  classifier.train(thresholds(400, 10));
  EXPECT_GT(classifier.summary().trees, 0);
  EXPECT_GT(classifier.evaluate(test).accuracy, 0.97);
  expect_same_by_row(classifier, test, classifier.predict_proba(test));
}

TEST(Ensemble, IsTheSameOnAnyNumberOfThreads) {
  const auto fingerprint_on = [](const Strategy& strategy) {
    return DNNRegressor(price_options()).train(houses(150), {.strategy = strategy}).fingerprint;
  };
  EXPECT_EQ(
      fingerprint_on(OneDeviceStrategy({.threads = 1})),
      fingerprint_on(MirroredStrategy({.devices = {"cpu:0", "cpu:1", "cpu:2"}, .threads = 3})));
}

/// The town "new" is only in the newest rows.
Table with_a_new_town(int rows) {
  Texts towns;
  const Numbers y = column_of(rows, [&](int i) {
    towns.emplace_back(i >= rows * 9 / 10 && i % 2 == 0 ? "new" : i % 3 == 0 ? "north" : "south");
    return (towns.back() == "new" ? 50 : towns.back() == "north" ? 10 : 20) + noise(1, i);
  });
  return {{"order", column_of(rows, [](int i) { return i / 2; })}, {"town", towns}, {"y", y}};
}

double in_the_new_town(const DNNRegressor& model, int rows) {
  return model.predict({{"order", std::vector{rows / 2}}, {"town", Texts{"new"}}}).item();
}

TEST(LastFit, LearnsTheNewestRowsAndLeavesTheModelToScore) {
  const Table table = with_a_new_town(200);
  DNNRegressor model({.target = "y", .hidden_units = {8}});
  const TrainResult result =
      model.train(table, {.validation_by = {.time = "order"}, .test_fraction = 0.2});
  EXPECT_EQ(result.rows, 160);
  EXPECT_EQ(result.learnt_rows, 200);
  EXPECT_NEAR(in_the_new_town(model, 200), 50, 3);
  EXPECT_LT(in_the_new_town(model.before_test_rows(), 200), 25);
  EXPECT_EQ(table.split(result.split).test.column("order").numbers()[0], 80);
  // The intervals are of the newest rows: a fifth of the training rows, and the test rows.
  EXPECT_EQ(model.before_test_rows().summary().interval_rows, 32);
  EXPECT_EQ(model.summary().interval_rows, 72);
}

TEST(LastFit, IsLeftOutIfAskedAndByAFixedLength) {
  const Table table = houses(100);
  DNNRegressor model(price_options());
  const TrainResult whole = model.train(table, {.test_fraction = 0.2});
  const std::string tested = model.before_test_rows().summary().fingerprint;
  EXPECT_NE(whole.fingerprint, tested);
  EXPECT_EQ(model.train(table, {.test_fraction = 0.2, .learns_test_rows = false}).fingerprint,
            tested);
  EXPECT_EQ(model.train(table.split().train).fingerprint, tested);
  EXPECT_EQ(model.train(table, {.steps = 9, .test_fraction = 0.2}).fingerprint,
            model.train(table.split().train, {.steps = 9}).fingerprint);
}

TEST(LastFit, NeverLearnsFromAValidationTable) {
  const Table table = with_a_new_town(200);
  const TableSplit parts = table.split({.by = {.time = "order"}});
  DNNRegressor model({.target = "y", .hidden_units = {8}});
  EXPECT_EQ(model.train(parts.train, {.validation = parts.test, .test_fraction = 0.2}).learnt_rows,
            160);
  EXPECT_LT(in_the_new_town(model, 200), 25);
}

TEST(LastFit, LearnsAllOfAStream) {
  const TempDir folder;
  folder.write("rows.csv", csv_text(with_a_new_town(300)));
  const TableStream stream = stream_table({folder / "rows.csv"}, {}, {.memory_bytes = 2048});
  ASSERT_FALSE(stream.fits_in_memory());
  DNNRegressor model({.target = "y", .hidden_units = {8}});
  const TrainResult result = model.train(stream, {.validation_by = {.time = "order"}});
  EXPECT_EQ(result.learnt_rows, 300);
  EXPECT_NEAR(in_the_new_town(model, 300), 50, 5);
}

TEST(LastFit, ABadTestRowIsFoundBeforeTraining) {
  const Table table =
      with(houses(50), {"w", column_of(50, [](int i) { return i == 49 ? -1 : 1; })});
  const auto never = [](const TrainProgress& /*now*/) {
    ADD_FAILURE();
    return false;
  };
  DNNRegressor model({.target = "price", .weight_column = "w"});
  EXPECT_ERROR(
      model.train(with(table, {"t", column_of(50, [](int i) { return i; })}),
                  {.on_progress = never, .validation_by = {.time = "t"}, .test_fraction = 0.2}),
      "is not a weight");
}

TEST(Splits, ClassesAreStratifiedByDefault) {
  const Table table{{"x", column_of(200, [](int i) { return noise(1, i); })},
                    {"y", column_of(200, [](int i) { return i % 20 == 0; })}};
  for (const std::int64_t seed : {1, 2, 3}) {
    const TrainResult result = DNNClassifier({.target = "y"})
                                   .train(table, {.steps = 1, .seed = seed, .test_fraction = 0.2});
    EXPECT_EQ(sum(table.split(result.split).test.to_tensor({"y"})).item(), 2);
  }
}

TEST(Splits, FoldsTestEachRowOnceAndByTimeOnlyLookForward) {
  const Table table{{"t", column_of(60, [](int i) { return i; })}};
  std::multiset<double> tested;
  for (std::int64_t fold = 0; fold < 5; ++fold) {
    const TableSplit parts = table.split({.folds = 5, .fold = fold});
    EXPECT_EQ(parts.train.rows(), 48);
    tested.insert(parts.test.column("t").numbers().begin(), parts.test.column("t").numbers().end());
    const TableSplit ahead = table.split({.by = {.time = "t"}, .folds = 5, .fold = fold});
    EXPECT_EQ(ahead.train.rows(), 10 * (fold + 1));
    EXPECT_EQ(ahead.test.rows(), 10);
    EXPECT_EQ(ahead.test.column("t").numbers()[0], ahead.train.rows());
  }
  EXPECT_EQ(Numbers(tested.begin(), tested.end()), column_of(60, [](int i) { return i; }));
  EXPECT_ERROR(table.split({.folds = 5, .fold = 5}), "no fold 5 of 5");
}

/// One word among many says how a review is meant, unless `is_noise`.
Table reviews(int rows, std::uint64_t seed, const Texts& praise = {"tasty", "Köstlich", "很好吃"},
              bool is_noise = false) {
  const Texts blame{"stale", "mouldy", "很难吃"};
  Texts texts;
  const Numbers y = column_of(rows, [&](int i) {
    const bool is_good = noise(seed, i) > 0;
    std::string text = "the";
    for (int word = 1; word < 7; ++word) {
      text += " w" + std::to_string(std::lround(100 * (1 + noise(seed + word, i))));
    }
    texts.push_back(is_noise ? text : text + ' ' + (is_good ? praise : blame)[i % 3] + '!');
    return is_good;
  });
  return {{"review", texts}, {"y", y}};
}

TEST(FreeText, IsFoundAndLearntInAnyScriptAndCase) {
  const TempDir folder;
  DNNClassifier model({.target = "y", .hidden_units = {4}});
  model.train(reviews(200, 1), {.model_dir = folder.path()});
  EXPECT_THAT(model.summary().free_text, ElementsAre("review"));
  const Table test = reviews(200, 11);
  EXPECT_GT(model.evaluate(test).accuracy, 0.97);
  EXPECT_THAT(DNNClassifier::load(folder.path())
                  .predict_proba(reviews(200, 11, {"TASTY", "KO\u0308STLICH", "很好吃"})),
              IsExactly(model.predict_proba(test)));
  EXPECT_GT(model.evaluate(reviews(200, 11, {"tastyish", "köstliche", "真好吃啊"})).accuracy, 0.8);
  expect_same_by_row(model, test, model.predict_proba(test));
  EXPECT_ERROR(model.export_onnx(folder / "model.onnx"), "'review'", "free text");
}

TEST(FreeText, OfNoUseIsNotLearntByHeart) {
  DNNClassifier model({.target = "y", .hidden_units = {4}});
  model.train(reviews(300, 1, {}, true), {.steps = 300});
  EXPECT_LT(model.evaluate(reviews(500, 11, {}, true)).log_loss, 0.75);
}

TEST(FreeText, IsToldFromNamesAndCanBeNamedOrRefused) {
  Texts codes;
  Texts places;
  for (int row = 0; row < 200; ++row) {
    codes.push_back("3f2a-91-b7-" + std::to_string(row));
    places.push_back("Upper East Side " + std::to_string(row % 30));
  }
  EXPECT_FALSE(is_free_text({"code", codes}));
  EXPECT_FALSE(is_free_text({"place", places}));
  const Table table = with(with(reviews(200, 1), {"code", codes}), {"place", places});
  DNNClassifier model({.target = "y", .text = {"code"}, .categorical = {"review"}});
  model.train(table, {.steps = 1});
  EXPECT_THAT(model.summary().free_text, ElementsAre("code"));
  EXPECT_ERROR(DNNClassifier({.target = "y", .text = {"cod"}}).train(table), "no column 'cod'");
}

TEST(Ids, WholeNumbersThatJumpAboutAreCategoriesToo) {
  const auto rows_of = [](int rows, std::uint64_t seed) {
    const Numbers shop =
        column_of(rows, [&](int i) { return std::floor(60 * (1 + noise(seed, i))); });
    const Numbers age =
        column_of(rows, [&](int i) { return std::floor(40 * (1 + noise(seed + 1, i))); });
    const Numbers y = column_of(rows, [&](int i) {
      return noise(9, std::lround(shop[i])) + std::sin(age[i] / 15) + 0.1 * noise(seed + 2, i);
    });
    return Table{{"shop", shop}, {"age", age}, {"y", y}};
  };
  DNNRegressor model({.target = "y", .hidden_units = {8}});
  model.train(rows_of(1200, 1), {.steps = 600});
  EXPECT_THAT(model.summary().ids, ElementsAre("shop"));
  const Table test = rows_of(300, 5);
  EXPECT_GT(model.evaluate(test).r2, 0.97);
  expect_same_by_row(model, test, model.predict(test));
  model = DNNRegressor({.target = "y", .hidden_units = {8}, .ignore = {"shop"}});
  model.train(test, {.steps = 1});
  EXPECT_THAT(model.summary().ids, IsEmpty());
}

}  // namespace
}  // namespace tensorlite::test
