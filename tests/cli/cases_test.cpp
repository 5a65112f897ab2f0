// The files in cases/, each of a kind that is easy to misread.

#include "command_fixture.h"

namespace tensorlite::test {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;
using ::testing::StartsWith;

class Case : public Cli {
 protected:
  Case() { std::filesystem::copy(source_path("tests/cli/cases"), folder.path()); }

  Json fit(const std::string& file, const std::string& flags) {
    return json("train " + file + " --test " + file + " --task regression --model-dir M " + flags);
  }
};

TEST_F(Case, TrailingCommaAndStrayQuotes) {
  const Json trailing = json("inspect trailing-comma.csv");
  EXPECT_EQ(trailing["rows"], 4);
  EXPECT_EQ(trailing["columns"][0]["mean"], 3);
  EXPECT_EQ(trailing["columns"][2]["mean"], 250);
  EXPECT_THAT(refusal("inspect open-quote.csv"), HasSubstr("line 3"));
  const Json inches = json("inspect inch-marks.csv");
  EXPECT_EQ(inches["columns"][0]["categories"], 3);
  EXPECT_EQ(inches["columns"][1]["mean"], 3.5);
}

TEST_F(Case, NaIsAName) {
  fit("na-is-a-name.csv", "--target sales --steps 500");
  Numbers first = predictions("na-is-a-name.csv");
  first.resize(4);
  EXPECT_THAT(first, Pointwise(DoubleNear(2), Numbers{10, 20, 30, 40}));
  EXPECT_EQ(json("inspect na-is-a-name.csv")["columns"][1]["missing"], 16);
}

TEST_F(Case, ConstantColumns) {
  fit("constant.csv", "--target y --steps 500");
  EXPECT_THAT(predictions("constant-new.csv"), Pointwise(DoubleNear(1), Numbers{16.15, 16.15}));
}

TEST_F(Case, BadTargets) {
  const Outcome outcome =
      run("train target-empty.csv --test line.csv --target y --json --model-dir M");
  EXPECT_EQ(Json::parse(outcome.out)["train_rows"], 17);
  EXPECT_THAT(outcome.err, HasSubstr("3 rows"));
  EXPECT_EQ(json("evaluate M target-empty.csv")["rows"], 17);
  EXPECT_EQ(predictions("target-empty.csv").size(), 20);
  EXPECT_THAT(refusal("train target-inf.csv --test line.csv --target y"),
              HasSubstr("target-inf.csv, line 6, column 'y': 'inf'"));
}

TEST_F(Case, EmptyShard) {
  const std::string flags = "--target y --batch-size 50 --seed 1 --steps 6 --strategy ";
  const double single = fit("line.csv", flags + "single")["train_loss"];
  const Json mirrored = fit("line.csv", flags + "mirrored --devices cpu:0,cpu:1,cpu:2");
  EXPECT_EQ(mirrored["replicas"], 3);
  EXPECT_NEAR(mirrored["train_loss"], single, 1e-4 * single);
}

TEST_F(Case, TheDecimalMarkIsRemembered) {
  json("train cars.csv --target price --decimal , --model-dir M");
  EXPECT_THAT(predictions("cars-new.csv"), ElementsAre(DoubleNear(12'000, 500)));
}

TEST_F(Case, OneColumnDoesNotDecideForAnother) {
  EXPECT_THAT(refusal("inspect fuel.csv"),
              AllOf(HasSubstr("'unit_price'"), HasSubstr("'reasons'")));
  EXPECT_NEAR(json("inspect fuel.csv --categorical reasons")["columns"][2]["mean"], 1.7185, 1e-4);
}

TEST_F(Case, ATotalAboveANote) {
  const Outcome outcome = run("inspect total-and-source.csv --json");
  EXPECT_EQ(Json::parse(outcome.out)["rows"], 200);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("line 202"), HasSubstr("line 204")));
}

TEST_F(Case, NotesBelowTheTable) {
  const Outcome outcome = run("inspect footer.csv --json");
  EXPECT_EQ(Json::parse(outcome.out)["rows"], 30);
  EXPECT_THAT(outcome.err, HasSubstr("skipped as notes"));
}

TEST_F(Case, Money) { EXPECT_EQ(json("inspect money.csv")["columns"][1]["mean"], 1275); }

TEST_F(Case, PaddedCodes) { EXPECT_LT(json("train zips.csv --target rent")["metrics"]["rmse"], 7); }

TEST_F(Case, PaddedLabels) {
  json("train padded-labels.csv --target code --steps 100 --model-dir M");
  EXPECT_THAT(run("predict M padded-labels.csv").out,
              StartsWith("prediction,probability_007,probability_01,probability_10\n007,"));
}

TEST_F(Case, TimeOfDay) {
  EXPECT_EQ(json("inspect clock.csv")["columns"][0]["kind"], "time");
  EXPECT_LT(json("train clock.csv --target load")["metrics"]["rmse"], 4);
}

TEST_F(Case, DatesWithoutSeparators) {
  EXPECT_LT(json("train compact-dates.csv --target y")["metrics"]["rmse"], 3);
}

TEST_F(Case, TheNewestRowsAreLearnt) {
  const Json report =
      json("train new-shop.csv --target y --task regression --split-by-time t --model-dir M");
  EXPECT_EQ(report["learnt_rows"], 540);
  EXPECT_GT(report["metrics"]["rmse"], 30);  // Of the model that had not seen the shop.
  EXPECT_THAT(predictions("new-shop-next.csv"), ElementsAre(DoubleNear(100, 10)));
}

TEST_F(Case, ATrendGoesOn) {
  EXPECT_LT(json("train trend.csv --test trend-next.csv --target sales")["metrics"]["rmse"], 8);
}

TEST_F(Case, AFewWholeNumbersAsTheTargetPointToClasses) {
  std::string text = "x,grade\n";
  for (int row = 0; row < 60; ++row) {
    text += std::to_string(row % 13) + "," + std::to_string(row % 6) + "\n";
  }
  folder.write("grades.csv", text);
  const std::string command = "train grades.csv --target grade --steps 1";
  EXPECT_THAT(run(command).err, HasSubstr("--task classification"));
  EXPECT_THAT(run(command + " --task regression").err, Not(HasSubstr("--task")));
}

TEST_F(Case, ClassesWithAUnitKeepTheirSpelling) {
  folder.write("offers.csv", "x,offer\n1,5%\n2,10%\n1,5%\n2,10%\n3,n/a\n");
  const Json report =
      json("train offers.csv --test offers.csv --target OFFER --steps 200 --model-dir M");
  EXPECT_EQ(report["metrics"]["accuracy"], 1);
  EXPECT_EQ(json("evaluate M offers.csv")["metrics"]["accuracy"], 1);
  EXPECT_THAT(run("predict M offers.csv").out,
              StartsWith("prediction,probability_10%,probability_5%\n5%,"));
}

TEST_F(Case, PredictWarnsOfAnyPartOfALargeFile) {
  fit("line.csv", "--target y --steps 1 --hidden 4");
  std::string text = "x\n";
  for (int row = 0; row < 150'000; ++row) {
    text += "1.5\n";
  }
  folder.write("long.csv", text + "5000\n");
  EXPECT_THAT(run("predict M long.csv --table-memory 1").err,
              HasSubstr("line 150002, column 'x': '5000' is far outside"));
}

}  // namespace
}  // namespace tensorlite::test
