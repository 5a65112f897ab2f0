// Targets, losses, weights, validation and what is shown beside a score.

#include <tensorlite/core/creation.h>

#include "estimator_support.h"
#include "support/matchers.h"
#include "tables/estimator/options.h"
#include "tables/estimator/recipe.h"

namespace tensorlite::test {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pointwise;

std::vector<std::string> warnings_of(const Table& table, const DNNOptions& options) {
  std::vector<std::string> warnings;
  DNNRegressor(options).train(
      table, {.steps = 1, .on_warning = [&](const std::string& w) { warnings.push_back(w); }});
  return warnings;
}

/// Where x is 0, y is spread evenly from 0 to 1, but for a twentieth that is 1000.
Table with_outliers() {
  return {{"x", column_of(2000, [](int i) { return i % 2; })},
          {"y", column_of(2000, [](int i) {
             return i / 2 % 20 == 0 ? 1000 : i % 2 * 3 + (noise(1, i) + 1) / 2;
           })}};
}

TEST(Targets, SeveralAreLearntInTheirOwnUnits) {
  const Numbers x = column_of(600, [](int i) { return noise(1, i); });
  const Table table{{"x", x},
                    {"small", column_of(600, [&](int i) { return x[i] * x[i] / 1000; })},
                    {"large", column_of(600, [&](int i) { return i == 0 ? NAN : 1e6 * x[i]; })}};
  DNNRegressor model({.hidden_units = {16}, .targets = {"small", "large"}});
  EXPECT_EQ(model.train(table, {.steps = 800}).rows, 599);
  EXPECT_THAT(model.predict({{"x", Numbers{0.5}}}), IsCloseTo(tensor({{0.00025, 5e5}}), 0.1, 0));
  const RegressionMetrics metrics = model.evaluate(table);
  ASSERT_EQ(metrics.per_target.size(), 2);
  EXPECT_LT(metrics.per_target[0].linear.r2, 0.05);
  EXPECT_GT(metrics.per_target[1].linear.r2, 0.999);
  EXPECT_DOUBLE_EQ(metrics.rmse, (metrics.per_target[0].rmse + metrics.per_target[1].rmse) / 2);
  EXPECT_ERROR(DNNClassifier({.targets = {"a", "b"}}), "one target");
  EXPECT_ERROR(DNNRegressor({.targets = {"a", "a"}}), "twice");
}

TEST(Losses, EachPredictsItsOwnStatistic) {
  const auto at_zero = [](DNNOptions options, const TrainOptions& training) {
    options.target = "y";
    options.hidden_units = {8};
    DNNRegressor model(options);
    model.train(with_outliers(), training);
    return model.predict({{"x", Numbers{0}}}).to_vector<double>();
  };
  for (const TrainOptions& training : {TrainOptions{}, {.steps = 1500}}) {
    EXPECT_THAT(at_zero({}, training), ElementsAre(DoubleNear(50.5, 8)));
    EXPECT_THAT(at_zero({.loss = RegressionLoss::mae}, training),
                ElementsAre(DoubleNear(0.53, 0.06)));
    // The outliers each pull with the force of delta: 0.5 + 19 * 0.05 / 0.95.
    EXPECT_THAT(at_zero({.loss = RegressionLoss::huber, .huber_delta = 19}, training),
                ElementsAre(DoubleNear(1.5, 0.2)));
    EXPECT_THAT(at_zero({.loss = RegressionLoss::quantile, .quantiles = {0.19, 0.76}}, training),
                Pointwise(DoubleNear(0.07), Numbers{0.2, 0.8}));
  }
}

TEST(Losses, QuantilesAreNamedScoredAndNeverCross) {
  DNNOptions options = price_options();
  options.loss = RegressionLoss::quantile;
  DNNRegressor model(options);
  model.train(houses(300), {.steps = 2});
  const Tensor early = model.predict(houses(300));
  EXPECT_GE(min(early.slice(1, 1) - early.slice(1, 0, 2)).item(), 0);
  model.train(houses(2000), {.steps = 1500});
  EXPECT_THAT(model.outputs(), ElementsAre("price_q0.1", "price_q0.5", "price_q0.9"));
  const RegressionMetrics metrics = model.evaluate(houses(2000, 1));
  EXPECT_THAT(metrics.coverage, Pointwise(DoubleNear(0.06), Numbers{0.1, 0.5, 0.9}));
  EXPECT_THAT(metrics.constant.coverage, Pointwise(DoubleNear(0.04), Numbers{0.1, 0.5, 0.9}));
  EXPECT_LT(metrics.pinball.value_or(1) * 5, metrics.linear.pinball.value_or(0));
  EXPECT_ERROR(DNNRegressor({.target = "y", .quantiles = {0.5}}), "no effect");
}

TEST(ClassWeights, LeaveTheProbabilitiesAsTheRowsHaveThem) {
  const Table table{{"x", column_of(800, [](int i) { return i / 4 % 2; })},
                    {"y", column_of(800, [](int i) { return i % 4 == 0; })}};
  const auto chance = [&](DNNOptions options) {
    options.target = "y";
    DNNClassifier model(options);
    model.train(table, {.steps = 200, .batch_size = 800});
    EXPECT_NEAR(model.evaluate(table).constant.log_loss, 0.5623, 1e-4);
    return model.predict_proba(table)[0][1].item();
  };
  EXPECT_NEAR(chance({}), 0.25, 0.01);
  EXPECT_NEAR(chance({.balance_classes = true}), 0.25, 0.01);
  EXPECT_NEAR(chance({.class_weights = {{"1", 2}}}), 0.25, 0.01);
  EXPECT_ERROR(chance({.class_weights = {{"yes", 2}}}), "'yes'", "'0', '1'");
}

TEST(Baselines, AreFittedToTheTrainingRows) {
  const Table table{{"x", column_of(400, [](int i) { return i % 2; })},
                    {"y", column_of(400, [](int i) { return i % 2 * 10 + i / 2 % 2; })}};
  for (const TrainOptions& options : {TrainOptions{}, {.steps = 1}}) {
    DNNRegressor model({.target = "y", .hidden_units = {4}});
    model.train(table, options);
    const RegressionMetrics metrics = model.evaluate({{"x", Numbers{1}}, {"y", Numbers{20}}});
    EXPECT_NEAR(metrics.constant.rmse, 14.5, 1e-9);
    EXPECT_NEAR(metrics.linear.rmse, 9.5, 0.05);
  }
}

TEST(Validation, ATableOfItsOwnChoosesTheModel) {
  DNNRegressor model(price_options());
  const TrainResult fixed = model.train(houses(200), {.steps = 100, .validation = houses(50, 1)});
  EXPECT_EQ(fixed.validation_losses.size(), 20);
  const Tensor with = model.predict(houses(9));
  model.train(houses(200), {.steps = 100});
  EXPECT_THAT(model.predict(houses(9)), IsExactly(with));
  EXPECT_EQ(model.train(houses(200), {.validation = houses(50, 1)}).rows, 200);
  EXPECT_GT(model.evaluate(houses(200, 2)).r2, 0.95);
  EXPECT_ERROR(model.train(houses(200), {.validation = Table{{"size", Numbers{1}}}}), "'price'");
}

TEST(Validation, FoldsRespectTimeAndGroups) {
  const Table table{{"t", column_of(300, [](int i) { return i * 7 % 100; })},
                    {"site", column_of(300, [](int i) { return i % 11; })},
                    {"y", column_of(300, [](int i) { return noise(1, i); })}};
  const DNNOptions what = detail::checked(Task::regression, {.target = "y"});
  for (const SplitBy& by : {SplitBy{.time = "t"}, {.group = "site"}}) {
    const TrainOptions options{.validation_by = by};
    const detail::TrainingSet set(table, Task::regression, what, options, detail::recipe_version);
    EXPECT_EQ(set.model.encoder.columns().size(), by.group.empty() ? 2 : 1);
    for (int index = 0; index < 4; ++index) {
      const detail::Fold fold = detail::Recipe(set, options).folds().at(index);
      EXPECT_NEAR(fold.validation.size(), 60, 30);
      EXPECT_EQ(fold.validation.size() + fold.training.size(), 300);
      for (const std::int64_t held : fold.validation) {
        EXPECT_TRUE(std::ranges::all_of(fold.training, [&](std::int64_t row) {
          return !by.group.empty() ? row % 11 != held % 11
                 : index == 0      ? row * 7 % 100 < held * 7 % 100
                                   : row * 7 % 100 / 20 != held * 7 % 100 / 20;
        }));
      }
    }
  }
}

TEST(Importance, RanksTheColumnsThatMatter) {
  DNNRegressor model(price_options());
  model.train(houses(600), {.steps = 500});
  const std::vector<ColumnImportance> ranked = model.importance(houses(600, 1));
  ASSERT_EQ(ranked.size(), 3);
  EXPECT_EQ(ranked[0].column + ranked[1].column + ranked[2].column, "sizetownage");
  // Shuffled, a column's effect differs by its deviation times the root of 2: 1.19 and 0.41.
  const double usual = model.evaluate(houses(600, 1)).rmse;
  EXPECT_NEAR(usual + ranked[0].increase, 1.69, 0.15);
  EXPECT_NEAR(usual + ranked[1].increase, 0.58, 0.06);
  EXPECT_NEAR(ranked[2].increase, 0, 0.01);
}

TEST(Warnings, NameAColumnThatGivesTheTargetAway) {
  std::vector<Column> columns = houses(500).columns();
  EXPECT_THAT(warnings_of(Table(columns), {.target = "price"}), IsEmpty());
  const std::span<const double> price = columns[3].numbers();
  columns.emplace_back("tax", column_of(500, [&](int i) { return std::exp(-price[i]); }));
  EXPECT_THAT(warnings_of(Table(columns), {.target = "price"}),
              ElementsAre(HasSubstr("'tax' alone all but gives the target 'price' away")));
}

TEST(Warnings, NameIdentifiersWhichAreNotLearntFrom) {
  const auto warnings_for = [](const char* name, int step, const std::vector<std::string>& keep) {
    std::vector<Column> columns = houses(200).columns();
    columns.emplace_back(name, column_of(200, [&](int i) { return 1000 + i * step; }));
    return warnings_of(Table(columns), {.target = "price", .keep = keep});
  };
  EXPECT_THAT(warnings_for("CustomerID", 97, {}),
              ElementsAre(HasSubstr("'CustomerID' is not used")));
  EXPECT_THAT(warnings_for("ticket", 1, {}), ElementsAre(HasSubstr("--keep")));
  EXPECT_THAT(warnings_for("ticket", 1, {"ticket"}), IsEmpty());
  for (const char* name : {"customerid", "account_number", "column_1"}) {
    EXPECT_THAT(warnings_for(name, 97, {}), ElementsAre(HasSubstr("is not used"))) << name;
  }
  EXPECT_THAT(warnings_for("prepaid", 97, {}), IsEmpty());
  EXPECT_THAT(warnings_for("year", 1, {}), IsEmpty());
}

TEST(Dates, GiveTheirWeekdayToLaterRows) {
  const auto days = [](int first, int count) {
    // Day 0 is a Thursday, so days 2 and 3 are a weekend.
    return Table{
        Column::of_dates("day", column_of(count, [&](int i) { return (first + i) * 86'400.0; })),
        {"y", column_of(count, [&](int i) { return (first + i) % 7 / 2 == 1 ? 10 : 0; })}};
  };
  DNNRegressor model({.target = "y", .hidden_units = {16}});
  model.train(days(0, 700));
  EXPECT_LT(model.evaluate(days(700, 70)).rmse, 0.5);
  EXPECT_EQ(model.csv_for_predict().formats.at(0).kind, ColumnKind::date);
  EXPECT_NEAR(model.predict({{"day", std::vector<std::string>{"1972-01-01"}}}).item(), 10, 1);
}

TEST(Classes, AreFoundUnderAnotherSpellingWithAWarning) {
  DNNClassifier model(dear_options());
  model.train(houses(200), {.steps = 100});
  std::vector<Column> columns = houses(50).columns();
  std::vector<std::string> labels(50);
  for (int row = 0; row < 50; ++row) {
    labels[row] = columns[4].text(row) + '.';
  }
  columns[4] = Column("dear", labels);
  std::string warnings;
  EXPECT_EQ(model.evaluate(Table(columns), {[&](const std::string& w) { warnings += w; }}).log_loss,
            model.evaluate(houses(50)).log_loss);
  EXPECT_THAT(warnings, HasSubstr(".' is taken as the class"));
}

}  // namespace
}  // namespace tensorlite::test
