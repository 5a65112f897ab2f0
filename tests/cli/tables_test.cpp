// The command on tables as people have them.

#include "command_fixture.h"

namespace tensorlite::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST_F(Cli, ReadsStandardInputAndSeveralFiles) {
  const Json once = json(train_price + "--steps 20");
  const Json piped =
      json("train - <houses.csv --target price --ignore dear --hidden 16,16 --steps 20");
  EXPECT_EQ(piped["metrics"], once["metrics"]);
  EXPECT_EQ(json("inspect houses.csv - <houses.csv")["rows"], 800);
  EXPECT_THAT(refusal("train - --test - --target price", 2), HasSubstr("only once"));
}

TEST_F(Cli, AFileWithoutAHeaderTrainsAndPredicts) {
  const std::string text = read_file(folder / "houses.csv");
  folder.write("bare.csv", text.substr(text.find('\n') + 1));
  EXPECT_EQ(
      json("train bare.csv --test bare.csv --target column_4 --steps 9 --model-dir M")["test_rows"],
      400);
  EXPECT_EQ(predictions("bare.csv").size(), 400);
  json(train_price + "--steps 9 --model-dir M");
  EXPECT_EQ(predictions("bare.csv --columns size,age,town,price,dear"), predictions("houses.csv"));
}

TEST_F(Cli, SeveralTargetsAndQuantilesHaveAColumnEach) {
  const Json report = json("train houses.csv --target price,size --steps 9 --model-dir M");
  EXPECT_EQ(report["targets"][1]["name"], "size");
  EXPECT_GT(report["targets"][1]["baselines"]["constant"]["rmse"], 1);
  EXPECT_THAT(run("predict M houses.csv").out, StartsWith("prediction_price,prediction_size\n"));
  EXPECT_TRUE(
      json(train_price + "--quantiles 0.25,0.75 --steps 9 --model-dir M")["metrics"].contains(
          "coverage_q0.75"));
  EXPECT_THAT(run("predict M houses.csv").out, StartsWith("prediction_q0.25,prediction_q0.75\n"));
  EXPECT_THAT(refusal(train_price + "--loss mae --quantiles 0.5", 2), HasSubstr("Choose one"));
  EXPECT_THAT(refusal(train_price + "--class-weight balanced", 2), HasSubstr("no classes"));
}

TEST_F(Cli, ScoresStandBesideBaselinesAndImportance) {
  const Json report =
      json(train_price + "--steps 300 --importance --validation houses.csv --model-dir M");
  EXPECT_LT(report["metrics"]["rmse"].get<double>() * 3, report["baselines"]["linear"]["rmse"]);
  EXPECT_EQ(report["importance"][0]["column"], "size");
  EXPECT_THAT(
      run("evaluate M houses.csv --importance").out,
      AllOf(HasSubstr("A linear model: rmse"), HasSubstr("A constant:"), HasSubstr("  town\n")));
}

TEST_F(Cli, SplitsByTimeOrGroup) {
  EXPECT_NEAR(json(train_price + "--steps 1 --split-by-group town")["test_rows"], 133, 1);
  // Only the largest houses are held out, and a constant is far below their prices.
  EXPECT_GT(json(train_price + "--steps 1 --split-by-time size")["baselines"]["constant"]["mae"],
            1.4);
  EXPECT_EQ(json(train_price + "--steps 1 --stratify dear")["test_rows"], 80);
}

TEST_F(Cli, PredictCarriesIdsAndDisarmsTheFilesText) {
  folder.write(
      "odd.csv",
      "id,x,kind\n007,1,=1+1\n@SUM(A1),2,\x1B[2J\xE2\x80\xAEz\n-5,1,=1+1\n\"a,b\",2,\x1B[2Jb\n");
  json("train odd.csv --target kind --ignore id --test-fraction 0 --steps 99 --model-dir M");
  const std::string out = run("predict M odd.csv --id id").out;
  const Table table = parse_csv(out);
  EXPECT_THAT(table.column("id").categories(),
              ::testing::ElementsAre("007", "'@SUM(A1)", "-5", "a,b"));
  EXPECT_EQ(table.column("prediction").text(0), "'=1+1");
  const Outcome inspected = run("inspect odd.csv");
  EXPECT_THAT(out + inspected.out + inspected.err,
              AllOf(Not(HasSubstr("\x1B")), Not(HasSubstr("\xE2\x80\xAE"))));
}

TEST_F(Cli, AModelReadsNewFilesAsTrainingReadItsOwn) {
  folder.write("old.csv", "day,zip,y\n13/01/2024,1,1\n14/06/2024,-999,2\n15/09/2024,3,3\n");
  json("train old.csv --target y --missing -999 --test-fraction 0 --steps 50 --model-dir M");
  folder.write("new.csv", "zip,day\n-999,03/04/2024\n");
  folder.write("clean.csv", "zip,day\n,2024-04-03\n");
  folder.write("american.csv", "zip,day\n,04/03/2024\n02134,12/31/2024\n");
  EXPECT_EQ(predictions("new.csv"), predictions("clean.csv"));
  EXPECT_THAT(refusal("predict M american.csv"), HasSubstr("--date-order"));
  EXPECT_NEAR(predictions("american.csv --date-order mdy")[0], predictions("clean.csv")[0], 1e-6);
  EXPECT_THAT(run("predict M american.csv --date-order mdy --id zip,day").out,
              HasSubstr(",02134,12/31/2024\n"));
}

TEST_F(Cli, LongCodesStayApartAndAreWarnedOfAsNumbers) {
  folder.write("t.csv",
               "A "
               "title\nshop,x,y\n1152921504606846977,1,1\n1152921504606846978,2,"
               "2\n1152921504606846978,3,4\n");
  EXPECT_GT(json("train t.csv --target y --split-by-group shop --steps 1")["test_rows"], 0);
  EXPECT_EQ(json("inspect t.csv")["columns"][0]["categories"], 2);
  EXPECT_THAT(run("train t.csv --target y --numeric shop --steps 1").err,
              HasSubstr("too long to keep exactly"));
  folder.write("u.csv", "shop,x,y\n1,1,1\n");
  EXPECT_EQ(json("train t.csv --skip-lines 1 --test u.csv --target y --steps 1")["test_rows"], 1);
}

TEST_F(Cli, DatesAreInspected) {
  folder.write("days.csv", "day,y\n13.01.2024,1\n14.01.2024,2\n,3\n");
  EXPECT_EQ(json("inspect days.csv")["columns"][0],
            Json::parse(R"({"name": "day", "kind": "date", "missing": 1, "first": "2024-01-13",
                            "last": "2024-01-14"})"));
}

TEST_F(Cli, ATableOnDiskGivesWorkersTheSameModel) {
  folder.write("many.csv", csv_text(houses(40'000)));
  const std::string flags =
      "train many.csv --target price --hidden 8 --table-memory 1 --steps 40 --optimizer sgd ";
  const double alone = json(flags + "--model-dir M")["metrics"]["rmse"];
  EXPECT_THAT(predictions("many.csv --table-memory 1"),
              ::testing::Pointwise(::testing::DoubleNear(1e-5), predictions("many.csv")));
#ifdef TENSORLITE_WITH_CLUSTER
  const Json shared = json("launch --workers 2 -- " + program_path("tensorlite") + " " + flags);
  EXPECT_NEAR(shared["metrics"]["rmse"], alone, 1e-4);
  EXPECT_EQ(shared["rows_per_replica"].size(), 2);
#endif
  EXPECT_LT(alone, 1.2);
}

}  // namespace
}  // namespace tensorlite::test
