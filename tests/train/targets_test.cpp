// Targets that move on with time, and counts and amounts.

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/train/row_predictor.h>

#include <numbers>

#include "estimator_support.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

using Texts = std::vector<std::string>;

template <class Formula>
Table days(int first, int count, Formula formula, bool as_dates = true) {
  const Numbers times = column_of(
      count, [&](int i) { return as_dates ? 1.6e9 + 86'400.0 * (first + i) : first + i; });
  return {as_dates ? Column::of_dates("day", times) : Column("day", times),
          {"y", column_of(count, [&](int i) { return formula(first + i) + noise(1, first + i); })}};
}

TEST(Trend, GoesOnWithTheSeasons) {
  const auto sales = [](int day) {
    return 100 + 0.1 * day + 20 * std::sin(2 * std::numbers::pi * day / 365.25);
  };
  DNNRegressor model({.target = "y", .hidden_units = {8}});
  model.train(days(0, 600, sales));
  const Table next_years = days(600, 500, sales);
  EXPECT_LT(model.evaluate(next_years).rmse, 3);
  const Explanation why = model.explain(next_years.take({450}));
  EXPECT_NEAR(why.base.item() + why.because.item(), model.predict(next_years)[450].item(), 1e-4);
  EXPECT_NEAR(RowPredictor(model).predict({next_years.column("day").numbers()[450]})[0],
              model.predict(next_years)[450].item(), 1e-3);
}

TEST(Trend, GoesOnAlongANumberButAStepDoesNot) {
  const auto rising = [](int day) { return 0.5 * day; };
  const auto stepped = [](int day) { return day < 90 ? 10.0 : 60.0; };
  DNNRegressor model({.target = "y", .hidden_units = {8}});
  model.train(days(0, 200, rising, false), {.steps = 500});
  EXPECT_LT(model.evaluate(days(200, 100, rising, false)).rmse, 5);
  model.train(days(0, 200, stepped, false));
  EXPECT_LT(model.evaluate(days(200, 100, stepped, false)).rmse, 2);
}

TEST(Trend, StopsAtZeroForATargetThatIsNeverNegative) {
  const auto falling = [](int day) { return 102 - 0.5 * day; };
  DNNRegressor model({.target = "y", .hidden_units = {8}});
  model.train(days(0, 200, falling), {.steps = 300});
  EXPECT_EQ(model.predict(days(300, 1, falling)).item(), 0);
}

TEST(Trend, IntervalsWidenAfterTheLastTimeIfTheRowsDrift) {
  const auto wandering = [](int day) { return 10 * noise(2, day / 12); };
  DNNRegressor model({.target = "y", .hidden_units = {4}});
  model.train(days(0, 600, wandering, false));
  const auto width_at = [&](int day) {
    const Interval bounds = model.predict_interval(days(day, 1, wandering, false));
    return (bounds.upper - bounds.lower).item();
  };
  EXPECT_GT(width_at(610), 1.5 * width_at(599));
  EXPECT_GT(width_at(900), 1.5 * width_at(610));
}

TEST(Trend, IntervalsStayNarrowAfterAStraightLineOfDates) {
  const auto straight = [](int day) { return day / 2.0 + noise(3, day); };
  DNNRegressor model({.target = "y", .hidden_units = {4}});
  model.train(days(0, 600, straight, true));
  const Interval bounds = model.predict_interval(days(599, 2, straight, true));
  const Tensor widths = bounds.upper - bounds.lower;
  EXPECT_LT(widths[1].item(), 3 * widths[0].item());
}

/// A rate that is a product of effects, times the years, with counts drawn by Poisson's law.
Table policies(int rows, std::uint64_t seed) {
  Texts zones;
  const Numbers age = column_of(rows, [&](int i) { return noise(seed, i); });
  const Numbers years = column_of(rows, [&](int i) { return 2.1 + 2 * noise(seed + 1, i); });
  const Numbers mean = column_of(rows, [&](int i) {
    zones.emplace_back(i % 2 == 0 ? "city" : "country");
    return years[i] * std::exp(age[i]) * (i % 2 == 0 ? 1.5 : 0.3);
  });
  const Numbers claims = column_of(rows, [&](int i) {
    int count = 0;
    double product = (1 + noise(seed + 2, i)) / 2;
    while (product > std::exp(-mean[i])) {
      product *= (1 + noise(seed + 3 + count++, i)) / 2;
    }
    return count;
  });
  return {{"age", age}, {"zone", zones}, {"years", years}, {"mean", mean}, {"claims", claims}};
}

DNNOptions claims_options(RegressionLoss loss) {
  return {.target = "claims",
          .hidden_units = {4},
          .ignore = {"mean"},
          .loss = loss,
          .exposure_column = "years"};
}

TEST(Counts, ThePredictionIsTheMeanAndInProportionToTheExposure) {
  const Table test = policies(500, 100);
  const Tensor means = test.to_tensor({"mean"}, float64).flatten();
  for (const RegressionLoss loss : {RegressionLoss::poisson, RegressionLoss::tweedie}) {
    DNNRegressor model(claims_options(loss));
    model.train(policies(700, 1),
                {.steps = loss == RegressionLoss::poisson ? std::nullopt : std::optional(300)});
    EXPECT_LT(mean(abs(model.predict(test) / means - 1)).item(), 0.15);
    const Tensor y = model.predict(
        {{"age", Numbers(3, 0)}, {"zone", Texts(3, "city")}, {"years", Numbers{1, 1000, 0}}});
    EXPECT_THAT(y, IsCloseTo(y[0] * tensor(Numbers{1, 1000, 0}), 1e-9));
    if (loss == RegressionLoss::poisson) {
      const Interval bounds = model.predict_interval(
          {{"age", Numbers(3, 0)}, {"zone", Texts(3, "city")}, {"years", Numbers{100, 1000, 0}}});
      EXPECT_THAT(bounds.upper, IsCloseTo(bounds.upper[0] * tensor(Numbers{1, 10, 0}), 1e-6));
    }
    const RegressionMetrics metrics = model.evaluate(test);
    EXPECT_LT(metrics.deviance.value_or(9), 0.8 * metrics.constant.deviance.value_or(0));
    EXPECT_GT(metrics.errors.deviance.value_or(0), 0);
    EXPECT_NEAR(RowPredictor(model).predict({0, "city", 1000})[0], y[1].item(), 0.01);
  }
}

TEST(Counts, TheDevianceMatchesAHandWorkedValue) {
  // The rate is 6 / 3, so the rows are given 2 and 4. The third says nothing.
  const Table table{{"years", Numbers{1, 2, 0}}, {"claims", Numbers{0, 6, 0}}};
  DNNRegressor model(
      {.target = "claims", .loss = RegressionLoss::poisson, .exposure_column = "years"});
  EXPECT_EQ(model.train(table, {.steps = 1}).rows, 2);
  EXPECT_NEAR(model.evaluate(table).constant.deviance.value_or(0), 2 + (6 * std::log(1.5) - 2),
              1e-9);
}

TEST(Counts, NameWhatIsWrong) {
  DNNRegressor model({.target = "y", .loss = RegressionLoss::poisson, .exposure_column = "e"});
  EXPECT_ERROR(model.train(parse_csv("x,e,y\n1,1,2\n2,1,-1\n")), "line 3", "'y'", "negative");
  EXPECT_ERROR(model.train(parse_csv("x,e,y\n1,1,2\n2,0,1\n")), "line 3", "'e'", "not an exposure");
  model.train(parse_csv("x,e,y\n1,1,2\n2,1,1\n"), {.steps = 1});
  EXPECT_ERROR(model.predict(parse_csv("x,e\n1,1\n1,\n")), "line 3", "not an exposure");
  EXPECT_ERROR(RowPredictor(model).predict({1, -1}), "'e'", "not an exposure");
  EXPECT_ERROR(DNNRegressor({.target = "y", .exposure_column = "e"}), "poisson");
  EXPECT_ERROR(DNNRegressor({.target = "y", .loss = RegressionLoss::tweedie, .tweedie_power = 2}),
               "between 1 and 2");
}

}  // namespace
}  // namespace tensorlite::test
