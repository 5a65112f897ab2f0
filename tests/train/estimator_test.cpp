#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/core/random.h>

#include <thread>

#include "estimator_support.h"
#include "support/matchers.h"
#include "tables/estimator/linear_fit.h"
#include "tables/estimator/metrics.h"
#include "train/rows_in_all.h"

namespace tensorlite::test {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Texts = std::vector<std::string>;

TEST(Estimator, RegressorComesNearTheNoise) {
  DNNRegressor model(price_options());
  const TrainResult result = model.train(houses(600));
  const RegressionMetrics metrics = model.evaluate(houses(500, 1));
  EXPECT_LT(metrics.rmse, 0.075);
  EXPECT_EQ(metrics.rows, 500);
  const TimeShares& time = result.time;
  EXPECT_NEAR(time.input + time.compute + time.communication + time.other, 1, 1e-9);
}

TEST(Estimator, ClassifierGivesClassesAndProbabilities) {
  DNNClassifier model(dear_options());
  model.train(houses(600));
  const Table test = houses(300, 1);
  EXPECT_THAT(model.classes(), ElementsAre("no", "yes"));
  EXPECT_GT(model.evaluate(test).accuracy, 0.95);
  EXPECT_GT(model.evaluate(test).auc.value_or(0), 0.99);
  EXPECT_THAT(sum(model.predict_proba(test), 1), IsCloseTo(ones({300})));
  const Numbers labels =
      column_of(300, [&](int i) { return test.column("dear").text(i) == "yes"; });
  EXPECT_NEAR(mean((model.predict(test) == tensor(labels)).to(float64)).item(),
              model.evaluate(test).accuracy, 1e-12);
}

TEST(Estimator, ALinearTableIsLearntExactlyAndExtrapolated) {
  const Numbers a = column_of(200, [](int i) { return std::exp(2 * noise(1, i)); });
  const Numbers b = column_of(200, [](int i) { return 1e6 + noise(2, i); });
  const Numbers y = column_of(200, [&](int i) { return 3 * a[i] - 2 * b[i]; });
  DNNRegressor model({.target = "y", .hidden_units = {8}});
  model.train({{"a", a}, {"b", b}, {"y", y}});
  EXPECT_NEAR(model.predict({{"b", Numbers{1e6}}, {"a", Numbers{10}}}).item(), 30 - 2e6, 0.02);
}

TEST(Estimator, EveryKindOfFeatureTrainsAndUnseenValuesPredict) {
  DNNRegressor model(explicit_options());
  model.train(houses(600), {.steps = 800});
  EXPECT_LT(model.evaluate(houses(300, 1)).rmse, 0.15);
  const Table odd{
      {"size", Numbers{NAN, 1e30}}, {"age", Numbers{0, NAN}}, {"town", Texts{"new", ""}}};
  EXPECT_TRUE(all(abs(model.predict(odd)) < 6).item<bool>());
  EXPECT_EQ(model.predict(odd.take({})).shape(), Shape{0});
}

TEST(Estimator, WarnsOfAColumnWhoseValuesTrainingNeverHad) {
  const Numbers y{1, 5, 1, 5, 1, 5};
  const Table spelt{{"sold", Texts{"True", "False", "True", "False", "True", "False"}}, {"y", y}};
  const Table shouted{{"sold", Texts{"TRUE", "FALSE", "TRUE", "FALSE", "True", "false"}}, {"y", y}};
  const Table other{{"sold", Texts{"yes", "no", "yes", "no", "True", "False"}}, {"y", y}};
  DNNRegressor model({.target = "y", .hidden_units = {4}});
  model.train(spelt, {.steps = 5});
  std::vector<std::string> warnings;
  const auto note = [&](const std::string& warning) { warnings.push_back(warning); };
  EXPECT_THAT(model.predict(shouted, {.on_warning = note}).slice(0, 0, 5),
              IsExactly(model.predict(spelt).slice(0, 0, 5)));
  EXPECT_TRUE(warnings.empty());
  static_cast<void>(model.predict(other, {.on_warning = note}));
  static_cast<void>(model.evaluate(other, {.on_warning = note}));
  ASSERT_EQ(warnings.size(), 2);
  EXPECT_THAT(warnings, ::testing::Each(::testing::HasSubstr("'sold', 4 of 6 values")));
}

TEST(Estimator, ManyCategoriesAreLearntThroughASparseEmbedding) {
  Texts shop;
  const Numbers y = column_of(12000, [&](int i) {
    shop.push_back("s" + std::to_string(i % 3000));
    return noise(1, i % 3000);
  });
  const Table table{{"shop", shop}, {"y", y}};
  DNNRegressor model({.target = "y", .hidden_units = {8}});
  model.train(table, {.epochs = 15});
  EXPECT_GT(model.evaluate(table).r2, 0.9);
}

TEST(Estimator, AGivenLengthIsExactAndUsesAllRows) {
  DNNRegressor model(price_options());
  const TrainResult result = model.train(houses(101), {.epochs = 2, .batch_size = 50});
  EXPECT_EQ(result.steps, 6);
  EXPECT_THAT(result.rows_per_replica, AreInAll(202));
}

TEST(Estimator, EveryOptimizerLearns) {
  for (const char* name : {"adamw", "adam", "sgd", "adagrad", "rmsprop"}) {
    DNNRegressor model(price_options());
    model.train(houses(300), {.steps = 400, .optimizer = name});
    EXPECT_GT(model.evaluate(houses(300, 1)).r2, 0.9) << name;
  }
}

TEST(Estimator, TheSeedAloneDecidesTheModel) {
  const auto predictions = [](std::int64_t seed) {
    DNNOptions options = price_options();
    options.dropout = 0.2;
    DNNRegressor model(options);
    model.train(houses(100), {.steps = 20, .seed = seed});
    return model.predict(houses(10));
  };
  manual_seed(5);
  const Tensor first = predictions(1);
  const Tensor drawn = rand({3});
  EXPECT_THAT(predictions(1), IsExactly(first));
  EXPECT_FALSE(equal(predictions(2), first));
  manual_seed(5);
  EXPECT_THAT(rand({3}), IsExactly(drawn));
}

TEST(Estimator, ReplicasAgreeEvenWithAnEmptyShard) {
  const auto last_loss = [](const Strategy& strategy) {
    DNNRegressor model(explicit_options());
    return model.train(houses(101), {.steps = 6, .batch_size = 50, .strategy = strategy}).loss;
  };
  const double single = last_loss(OneDeviceStrategy());
  EXPECT_NEAR(last_loss(MirroredStrategy({.devices = {"cpu:0", "cpu:1", "cpu:2"}})), single,
              1e-4 * single);
}

TEST(Estimator, WeightsDecideHowMuchARowCounts) {
  // At either x, y is 0 with weight 1, 10 with weight 3, and 1000 with weight 0.
  const Table table{{"x", column_of(60, [](int i) { return i % 2; })},
                    {"y", column_of(60,
                                    [](int i) {
                                      return Numbers{0, 10, 1000}[i % 3];
                                    })},
                    {"w", column_of(60, [](int i) {
                       return Numbers{1, 3, 0}[i % 3];
                     })}};
  DNNRegressor model({.target = "y", .hidden_units = {4}, .weight_column = "w"});
  EXPECT_EQ(model.train(table, {.steps = 200}).rows, 40);
  EXPECT_NEAR(model.predict({{"x", Numbers{1}}}).item(), 7.5, 0.1);
  EXPECT_NEAR(model.evaluate(table).mae, 3.75, 0.1);
  EXPECT_ERROR(model.train({{"x", Numbers{1, 2}}, {"y", Numbers{1, 2}}, {"w", Numbers{1, -1}}}),
               "row 1", "'w'", "'-1'");
}

TEST(Estimator, AColumnThatNeverVariedHasNoEffect) {
  const Numbers x = column_of(50, [](int i) { return i; });
  DNNRegressor model({.target = "y", .hidden_units = {4}});
  model.train({{"x", x}, {"fixed", Numbers(50, 7)}, {"blank", Numbers(50, NAN)}, {"y", x}},
              {.steps = 20});
  const Tensor y =
      model.predict({{"x", Numbers{5, 5}}, {"fixed", Numbers{7, 8}}, {"blank", Numbers{NAN, 4}}});
  EXPECT_EQ(y[0].item(), y[1].item());
}

TEST(Estimator, TinyAndConstantTablesTrain) {
  DNNRegressor model({.target = "y", .hidden_units = {4}});
  model.train({{"x", Numbers{1, 1}}, {"y", Numbers{4, 4}}});
  EXPECT_EQ(model.predict({{"x", Numbers{9}}}).item(), 4);
}

TEST(Estimator, RowsWithoutATargetAreSkippedAndUnknownClassesNamed) {
  Texts warnings;
  const auto warn = [&](const std::string& warning) { warnings.push_back(warning); };
  DNNClassifier model({.target = "y", .hidden_units = {4}});
  const Table table = parse_csv("x,y\n1,10\n2,9\n3,NA\n4,10\n");
  EXPECT_EQ(infer_task(table, "y"), Task::classification);
  EXPECT_EQ(model.train(table, {.steps = 5, .on_warning = warn}).rows, 3);
  EXPECT_THAT(model.classes(), ElementsAre("9", "10"));
  const ClassificationMetrics metrics = model.evaluate(
      parse_csv("x,y\n1,10.0\n2,NA\n3,11\n", model.csv_for_evaluate()), {.on_warning = warn});
  EXPECT_EQ(metrics.rows, 2);
  EXPECT_THAT(metrics.unknown_classes, ElementsAre("11"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("1 row"), HasSubstr("1 row"), HasSubstr("'11'")));
}

TEST(Estimator, TheCallbackCanStopARun) {
  DNNRegressor model(price_options());
  const TrainResult result =
      model.train(houses(200), {.on_progress = [](const auto& now) { return now.step < 150; }});
  EXPECT_TRUE(result.stopped);
  EXPECT_EQ(result.steps, 150);
  EXPECT_GT(model.evaluate(houses(200)).r2, 0.5);
}

TEST(Estimator, NamesWhatIsWrong) {
  DNNRegressor model({.target = "y"});
  EXPECT_ERROR(model.predict(houses(3)), "not trained");
  EXPECT_ERROR(model.train(parse_csv("x,y\n1,2\n2,inf\n")), "line 3", "'y'", "'inf'");
  EXPECT_ERROR(model.train(parse_csv("x,z\n1,2\n")), "no column 'y'", "'z'");
  EXPECT_ERROR(model.train(parse_csv("x,y\n1,\n")), "none of its 1 rows");
  EXPECT_ERROR(model.train(parse_csv("y\n1\n2\n")), "no column to learn");
  EXPECT_ERROR(model.train(houses(9), {.epochs = 1, .steps = 1}), "both epochs and steps");
  EXPECT_ERROR(model.train(houses(9), {.optimizer = "lion"}), "'lion'", "adamw");
  EXPECT_ERROR(model.train(houses(9), {.resume = true}), "model_dir");
  EXPECT_ERROR(DNNRegressor({.target = "y", .features = {feature::numeric("y")}}),
               "also a feature");
  EXPECT_ERROR(DNNClassifier({.target = "y"}).train(parse_csv("x,y\n1,a\n2,a\n")), "only 'a'");
  model.train(parse_csv("x,y\n1,2\n2,3\n"), {.steps = 1});
  EXPECT_ERROR(model.predict(parse_csv("x\nred\n")), "line 2", "'x'", "'red'");
}

TEST(Estimator, ThreadsTrainAndPredictAtOnce) {
  const Table table = houses(700);
  DNNRegressor shared(price_options());
  shared.train(table, {.steps = 30});
  const Tensor expected = shared.predict(table);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      DNNRegressor own(price_options());
      own.train(table, {.steps = 30});
      for (int round = 0; round < 10; ++round) {
        EXPECT_THAT((round % 2 == 0 ? shared : own).predict(table), IsExactly(expected));
      }
    });
  }
}

detail::FittedTarget two_classes() {
  detail::FittedTarget target(Task::classification, {});
  target.classes = {"no", "yes"};
  return target;
}

TEST(EstimatorMetrics, TheAucOfManyRowsStaysRight) {
  // A row is of the second class as often as its probability says, which gives an AUC of 5/6.
  const detail::FittedTarget classes = two_classes();
  detail::Scorer scorer(classes);
  const detail::Examples both{.table = houses(2), .targets = {0, 1}};
  for (int step = 0; step < 200'000; ++step) {
    const double p = (step + 0.5) / 200'000;
    scorer.add({both.table, both.targets, {1 - p, p}}, Numbers{1 - p, p, 1 - p, p});
  }
  EXPECT_NEAR(scorer.classification().auc.value_or(0), 5.0 / 6, 1e-6);
}

TEST(EstimatorMetrics, MatchHandWorkedValues) {
  detail::FittedTarget target;
  target.scales.resize(1);
  detail::Scorer of_numbers(target);
  of_numbers.add({.table = houses(2), .targets = {1, 3}}, Numbers{2, 6});
  const RegressionScores errors = of_numbers.regression();
  EXPECT_DOUBLE_EQ(errors.rmse, std::sqrt(5));
  EXPECT_DOUBLE_EQ(errors.mae, 2);
  EXPECT_DOUBLE_EQ(errors.r2, -4);
  const detail::FittedTarget classes = two_classes();
  detail::Scorer of_classes(classes);
  of_classes.add({.table = houses(4), .targets = {0, 0, 1, 1}},
                 Numbers{0.9, 0.1, 0.4, 0.6, 0.4, 0.6, 0.2, 0.8});
  const ClassificationScores scores = of_classes.classification();
  EXPECT_DOUBLE_EQ(scores.accuracy, 0.75);
  EXPECT_DOUBLE_EQ(scores.log_loss, -std::log(0.9 * 0.4 * 0.6 * 0.8) / 4);
  EXPECT_DOUBLE_EQ(scores.auc.value_or(0), 3.5 / 4);
}

TEST(EstimatorLinearPart, FindsTheClassShares) {
  // A quarter of the rows are 1 where x is 0, and half where it is 1.
  const Table table{{"x", column_of(800, [](int i) { return i / 4 % 2; })},
                    {"y", column_of(800, [](int i) { return i % 4 <= i / 4 % 2; })}};
  const detail::TrainingSet set(table, Task::classification, {.targets = {"y"}}, {},
                                detail::recipe_version);
  const std::vector<std::int64_t> rows = detail::all_rows(800);
  const detail::LinearChoice choice =
      choose_linear(set, {{{rows.begin(), rows.begin() + 400}, {rows.begin() + 400, rows.end()}}});
  EXPECT_THAT(set.model.answers(fit_linear(set, choice.penalty), set.held.encoded,
                                std::vector<std::int64_t>{0, 4}),
              ::testing::Pointwise(DoubleNear(1e-3), Numbers{0.75, 0.25, 0.5, 0.5}));
}

}  // namespace
}  // namespace tensorlite::test
