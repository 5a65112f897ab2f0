// What the command says beside a prediction and a score.

#include "command_fixture.h"

namespace tensorlite::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST_F(Cli, PredictsIntervalsAndExplanations) {
  json(train_price + "--model-dir M");
  const std::string out = run("predict M houses.csv --interval 0.9 --explain --id town").out;
  EXPECT_THAT(out, StartsWith("prediction,lower,upper,base,because_age,because_size,because_town,"
                              "town\n"));
  const Table table = parse_csv(out);
  const auto cell = [&](const char* name, int row) { return table.column(name).numbers()[row]; };
  const Table actual = houses(400);
  int covered = 0;
  for (int row = 0; row < 400; ++row) {
    const double price = actual.column("price").numbers()[row];
    covered += cell("lower", row) <= price && price <= cell("upper", row) ? 1 : 0;
    EXPECT_NEAR(cell("base", row) + cell("because_age", row) + cell("because_size", row) +
                    cell("because_town", row),
                cell("prediction", row), 1e-5);
  }
  EXPECT_NEAR(covered, 370, 25);
  EXPECT_THAT(refusal("predict M houses.csv --interval 0.9999"), HasSubstr("too few"));
  folder.write("based.csv", "size,age,town,base\n1,1,west,a\n");
  EXPECT_THAT(refusal("predict M based.csv --explain --id base", 2), HasSubstr("two columns"));
  EXPECT_THAT(refusal("predict M houses.csv --interval 90", 2), HasSubstr("between 0 and 1"));
  EXPECT_THAT(refusal("predict M houses.csv --threshold 0.3", 2), HasSubstr("regressor"));
}

TEST_F(Cli, NamesTheTargetInTheAdditionsOfSeveral) {
  json("train houses.csv --target price,size --ignore dear,age --hidden 4 --model-dir M");
  EXPECT_THAT(run("predict M houses.csv --interval 0.5 --explain").out,
              StartsWith("prediction_price,prediction_size,lower_price,upper_price,lower_size,"
                         "upper_size,base_price,because_price_town,base_size,because_size_town\n"));
}

TEST_F(Cli, PrintsTheScoreFirstWithItsErrorAndTakesAThreshold) {
  const Outcome trained =
      run("train houses.csv --target dear --ignore price --steps 40 --model-dir M");
  EXPECT_THAT(trained.out, ContainsRegex("^Test, 80 rows: accuracy [0-9.]+ ± [0-9.]+, log_loss"));
  const Json low = json("evaluate M houses.csv --threshold 0.2");
  const Json high = json("evaluate M houses.csv --threshold 0.8");
  EXPECT_GT(low["metrics"]["recall"], high["metrics"]["recall"]);
  EXPECT_LT(low["metrics"]["precision"], high["metrics"]["precision"]);
  EXPECT_GT(low["errors"]["precision"], 0);
  EXPECT_EQ(low["positive_class"], "yes");
  EXPECT_NE(run("predict M houses.csv --threshold 0.2").out, run("predict M houses.csv").out);
  EXPECT_THAT(refusal("predict M houses.csv --interval 0.9", 2), HasSubstr("classifier"));
}

TEST_F(Cli, FoldsScoreEveryRowAndTheSavedModelLearnsAll) {
  const Json report = json(train_price + "--steps 100 --folds 4 --model-dir M");
  EXPECT_EQ(report["test_rows"], 400);
  EXPECT_EQ(report["learnt_rows"], 400);
  ASSERT_EQ(report["folds"].size(), 4);
  double mean = 0;
  for (const Json& fold : report["folds"]) {
    mean += fold["metrics"]["mae"].get<double>() / 4;
  }
  EXPECT_NEAR(report["metrics"]["mae"], mean, 1e-12);
  EXPECT_LT(report["errors"]["mae"],
            0.7 * json(train_price + "--steps 100")["errors"]["mae"].get<double>());
  EXPECT_EQ(report["fingerprint"],
            json(train_price + "--steps 100 --test-fraction 0")["fingerprint"]);
  EXPECT_THAT(run(train_price + "--steps 1 --folds 2").out, StartsWith("2 folds, 400 rows: rmse"));
  EXPECT_THAT(refusal(train_price + "--folds 4 --split-by-group town"), HasSubstr("for 4 folds"));
  EXPECT_THAT(refusal(train_price + "--folds 4 --test houses.csv", 2), HasSubstr("--folds"));
}

TEST_F(Cli, TakesFreeTextAnExposureAndAClassWithAComma) {
  std::filesystem::copy(source_path("tests/train/golden/claims.csv"), folder.path());
  EXPECT_EQ(json("inspect claims.csv")["columns"][0]["kind"], "text");
  const std::string command = "train claims.csv --target claims --steps 5 --model-dir M ";
  EXPECT_GT(json(command +
                 "--loss poisson --exposure years --text shop_id --categorical note")["metrics"]
                                                                                     ["deviance"],
            0);
  const Json model = json("inspect M");
  EXPECT_EQ(model["exposure"], "years");
  EXPECT_THAT(model["columns"], ::testing::Contains(Json({{"name", "shop_id"}, {"kind", "text"}})));
  EXPECT_THAT(model["columns"],
              ::testing::Not(::testing::Contains(Json({{"name", "note"}, {"kind", "text"}}))));
  EXPECT_THAT(refusal(command + "--exposure years", 2), HasSubstr("poisson"));

  folder.write("sizes.csv", "x,y\n1,\"a,b\"\n2,c\n3,\"a,b\"\n4,c\n");
  json("train sizes.csv --target y --steps 1 --class-weight a,b=3,c=2 --model-dir C");
  EXPECT_EQ(json("inspect C")["class_weights"], Json::array({3, 2}));
}

TEST_F(Cli, DescribesASavedModel) {
  const Json trained = json(train_price + "--steps 5 --model-dir M");
  const Json model = json("inspect M");
  EXPECT_EQ(model["fingerprint"], trained["fingerprint"]);
  EXPECT_EQ(model["hidden_units"], Json::array({16, 16}));
  EXPECT_EQ(model["columns"][2], Json({{"name", "town"}, {"kind", "categorical"}}));
  EXPECT_THAT(run("inspect M").out, StartsWith("A regression model of price, trained for mse\n"));
  json(train_price + "--steps 5 --quantiles 0.2,0.5 --model-dir Q");
  EXPECT_THAT(run("inspect Q").out, HasSubstr("Quantiles: 0.2, 0.5\n"));
  json("train houses.csv --target town --steps 5 --class-weight west=4 --model-dir C");
  EXPECT_EQ(json("inspect C")["class_weights"], Json::array({1, 1, 4}));
  EXPECT_THAT(refusal("inspect ."), HasSubstr("no model.json"));
}

TEST_F(Cli, WarnsOfTestRowsThatRepeatTrainingRowsUnlessTheyMust) {
  const std::string repeat = "repeat a training row";
  EXPECT_THAT(run(train_price + "--steps 5").err, Not(HasSubstr(repeat)));
  EXPECT_THAT(run(train_price + "houses.csv --steps 5").err, HasSubstr(repeat));
  EXPECT_THAT(run(train_price + "--test houses.csv --steps 5").err, HasSubstr("100% of the test"));
  EXPECT_THAT(run("train houses.csv --target dear --ignore price,size,age --steps 5").err,
              Not(HasSubstr(repeat)));

  std::string joined = "city,region,people,churn\n";  // The city decides the next two.
  for (int row = 0; row < 600; ++row) {
    const int city = row % 40;
    joined += "c" + std::to_string(city) + ",r" + std::to_string(city / 2) + ',' +
              std::to_string(city * 7) + (noise(1, row) > 0.5 ? ",yes\n" : ",no\n");
  }
  folder.write("joined.csv", joined);
  EXPECT_THAT(run("train joined.csv --target churn --steps 5").err, Not(HasSubstr(repeat)));
}

TEST_F(Cli, WarnsOfDatedRowsThatAreSplitAtRandom) {
  const Numbers days = column_of(100, [](int row) { return 1.7e9 + 86'400.0 * row; });
  const Numbers y = column_of(100, [](int row) { return noise(1, row); });
  folder.write("days.csv", csv_text({Column::of_dates("day", days), {"y", y}}));
  const std::string command = "train days.csv --target y --steps 5";
  EXPECT_THAT(run(command).err, HasSubstr("dated by 'day', but were split at random"));
  EXPECT_THAT(run(command + " --split-by-time day").err, Not(HasSubstr("at random")));
}

TEST_F(Cli, WarnsOfAFixedLengthThatHasOverfitted) {
  std::vector<Column> columns;
  for (const char* name : {"a", "b", "c", "d", "y"}) {
    columns.emplace_back(name, column_of(150, [&](int row) { return noise(*name, row); }));
  }
  folder.write("noise.csv", csv_text(Table(columns)));
  EXPECT_THAT(run("train noise.csv --target y --epochs 200").err, HasSubstr("has overfitted"));
  EXPECT_THAT(run(train_price + "--epochs 200").err, Not(HasSubstr("overfitted")));
}

}  // namespace
}  // namespace tensorlite::test
