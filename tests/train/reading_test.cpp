// A model reads new rows as training read its own.

#include <tensorlite/train/row_predictor.h>

#include <nlohmann/json.hpp>

#include "estimator_support.h"
#include "support/files.h"
#include "support/matchers.h"
#include "support/tables.h"

namespace tensorlite::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// Trained on `y`, then saved and loaded.
DNNRegressor trained_on(const Table& table, std::int64_t steps = 5) {
  const TempDir folder;
  DNNRegressor({.target = "y", .hidden_units = {8}})
      .train(table, {.steps = steps, .strategy = OneDeviceStrategy(), .model_dir = folder.path()});
  return DNNRegressor::load(folder.path());
}

DNNRegressor trained_on(const char* text, const CsvOptions& options = {}) {
  return trained_on(parse_csv(text, options));
}

Numbers predicted(const DNNRegressor& model, const Table& table) {
  return model.predict(table).to_vector<double>();
}

Numbers predicted(const DNNRegressor& model, const char* text) {
  return predicted(model, parse_csv(text, model.csv_for_predict()));
}

/// The text in column `x` means the number, in a file, in a table and in a row.
void expect_meaning(const DNNRegressor& model, const std::string& text, double number) {
  SCOPED_TRACE(text);
  const Numbers expected = predicted(model, Table{{"x", Numbers{number}}});
  EXPECT_EQ(predicted(model, ("x,other\n\"" + text + "\",a\n").c_str()), expected);
  EXPECT_EQ(predicted(model, Table{{"x", std::vector{text}}}), expected);
  EXPECT_NEAR(RowPredictor(model).predict({text})[0], expected[0], 1e-4);
}

TEST(Reading, TheDecimalMarkIsTrainings) {
  const DNNRegressor german = trained_on("x;y\n900;0,5\n80.000;2\n200.000;3\n");
  expect_meaning(german, "150.000", 150'000);
  expect_meaning(german, "950,500", 950.5);
  const Table test = parse_csv("x;y\n150.000;2,250\n", german.csv_for_evaluate());
  EXPECT_NEAR(german.evaluate(test).mae, std::abs(predicted(german, test)[0] - 2.25), 1e-9);
  EXPECT_ERROR(german.predict(parse_csv("x\n150.000\n")), "'x'", "csv_for_predict");
  expect_meaning(trained_on("x,y\n0.5,1\n800,2\n200000,3\n"), "150.000", 150);
}

TEST(Reading, AFileThatWasSavedAnotherWayIsReadByItsOwnEvidenceOrRefused) {
  const DNNRegressor model = trained_on("x,z,y\n2.0,0.5,1\n880.0,1.5,2\n9000.0,2.5,3\n");
  EXPECT_EQ(predicted(model, "x;z\n7.099;1,5\n"), predicted(model, "x,z\n7099,1.5\n"));
  EXPECT_EQ(predicted(model, "x;z\n7.099;1.5\n"), predicted(model, "x,z\n7.099,1.5\n"));
  EXPECT_ERROR(predicted(model, "x;z\n7.099;1\n"), "'7.099'", "--decimal");
  EXPECT_ERROR(predicted(model, "x\tz\n7.099\t1,5\n"), "'7.099'", "column 'z'", "--decimal");
  const DNNRegressor dated = trained_on("a,b,y\n13/01/2024,14/01/2024,1\n1/3/2024,2/3/2024,2\n");
  EXPECT_ERROR(predicted(dated, "a,b\n02/01/2024,02/13/2024\n"), "column 'b'", "--date-order");
}

TEST(Reading, UnitsAreTrainings) {
  const DNNRegressor shares = trained_on("x,y\n5%,1\n20%,2\n45%,3\n");
  expect_meaning(shares, "30%", 0.3);
  expect_meaning(shares, "0.3", 0.3);
  EXPECT_ERROR(predicted(shares, "x\n30\n"), "line 2", "lacks the %");
  EXPECT_ERROR(RowPredictor(shares).predict({30}), "lacks the %");
  const DNNRegressor dollars = trained_on("x,y\n$5,1\n$20,2\n$45,3\n");
  expect_meaning(dollars, "USD 30.00", 30);
  EXPECT_ERROR(predicted(dollars, "x\n€30\n"), "line 2", "another unit");
  EXPECT_ERROR(RowPredictor(dollars).predict({"€30"}), "another unit");
  EXPECT_ERROR(predicted(trained_on("x,y\n5,1\n20,2\n"), "x\n12%\n"), "has a %");
}

TEST(Reading, MissingDatesAndTimesAreTrainings) {
  expect_meaning(trained_on("x,y\n1,1\n-999,2\n3,3\n", {.missing = {"-999"}}), "-999.0", NAN);
  const DNNRegressor dated = trained_on("x,y\n01/13/2024,1\n06/01/2024,2\n");
  for (const char* day : {"02/01/2024", "2024-02-01", "20240201", "45323"}) {
    expect_meaning(dated, day, 1'706'745'600);
  }
  const DNNRegressor timed = trained_on("x,y\n08:00,1\n20:00,2\n");
  expect_meaning(timed, "6:00 PM", 64'800);
  expect_meaning(timed, "0.75", 64'800);
}

TEST(Reading, HoursAreLocalOnes) {
  std::string text = "x,y\n";
  for (int day = 10; day < 29; ++day) {
    for (const char* row : {"01-DDT08:00+01:00,1", "01-DDT09:00+01:00,5", "07-DDT08:00+02:00,1",
                            "07-DDT09:00+02:00,5"}) {
      text += "2024-" + std::string(row).replace(3, 2, std::to_string(day)) + '\n';
    }
  }
  DNNRegressor model({.target = "y",
                      .features = {feature::calendar("x", Feature::Period::hour)},
                      .hidden_units = {8}});
  model.train(parse_csv(text), {.steps = 300, .strategy = OneDeviceStrategy()});
  EXPECT_THAT(predicted(model,
                        "x\n2025-01-05T08:00+01:00\n2025-07-05T09:00+02:00\n2025-01-05T07:00Z\n"
                        "2025-07-05T07:00Z\n"),
              ::testing::Pointwise(::testing::DoubleNear(0.2), Numbers{1, 5, 1, 5}));
}

TEST(Reading, EqualValuesMatch) {
  const DNNRegressor towns = trained_on("x,y\nZürich,1\nKöln,2\n");
  EXPECT_EQ(predicted(towns, "X\nZu\u0308rich\n"), predicted(towns, "x\nZürich\n"));
  const DNNRegressor zips = trained_on("x,y\n01738,1\n90210,2\n");
  EXPECT_EQ(predicted(zips, "x\n1738\n"), predicted(zips, "x\n01738\n"));
  const DNNRegressor doses = trained_on("x,y\n0.1,1\n0.2,2\n", {.categorical = {"x"}});
  EXPECT_EQ(predicted(doses, Table{{"x", std::vector{0.1F}}}), predicted(doses, "x\n0.1\n"));
  EXPECT_NE(predicted(doses, "x\n0.3\n"), predicted(doses, "x\n0.1\n"));
}

TEST(Reading, ClassesKeepTheirSpelling) {
  const auto classifier = [](const char* text) {
    DNNClassifier model({.target = "y", .hidden_units = {4}});
    model.train(parse_csv(text, {.targets = {"y"}}), {.steps = 1});
    return model;
  };
  EXPECT_THAT(classifier("x,y\n1,+1\n2,-1\n").classes(), ElementsAre("-1", "+1"));
  EXPECT_THAT(classifier("x,y\n1,$5\n2,$7\n3,NA\n").classes(), ElementsAre("$5", "$7"));
  EXPECT_THAT(classifier("x,y\n1,2024-01\n2,2024-02\n").classes(),
              ElementsAre("2024-01", "2024-02"));
  const DNNClassifier halves = classifier("x;y\n1;0,5\n2;1,5\n");
  EXPECT_THAT(halves.classes(), ElementsAre("0,5", "1,5"));
  EXPECT_THAT(halves.evaluate(parse_csv("x,y\n1,0.5\n", halves.csv_for_evaluate())).unknown_classes,
              IsEmpty());
}

TEST(Reading, TheOrderOfTheColumnsMakesNoDifference) {
  const Table table{{"a", column_of(60, [](int row) { return noise(1, row); })},
                    {"b", column_of(60, [](int row) { return noise(2, row); })},
                    {"y", column_of(60, [](int row) { return noise(3, row); })}};
  const Table turned{table.column("y"), table.column("b"), table.column("a")};
  EXPECT_EQ(predicted(trained_on(turned), table), predicted(trained_on(table), table));
  EXPECT_THAT(RowPredictor(trained_on(turned)).columns(), ElementsAre("b", "a"));
}

TEST(Reading, AnInfiniteInputIsMissing) {
  std::string warnings;
  DNNRegressor model({.target = "y", .hidden_units = {8}});
  model.train(parse_csv("x,y\n1,1\ninf,2\n3,3\n"), {.steps = 5, .on_warning = into(warnings)});
  EXPECT_THAT(warnings, AllOf(HasSubstr("line 3"), HasSubstr("read as missing")));
  expect_meaning(model, "-inf", NAN);
}

TEST(Reading, PredictWarnsByColumn) {
  const DNNRegressor model = trained_on("a,b,y\n10,1,1\n20,2,2\n30,3,3\n");
  const auto warnings_for = [&](const char* text) {
    std::string warnings;
    static_cast<void>(
        model.predict(parse_csv(text, model.csv_for_predict()), {.on_warning = into(warnings)}));
    return warnings;
  };
  EXPECT_EQ(warnings_for("a,b\n12,1\n35,3\n"), "");
  EXPECT_THAT(warnings_for("a,b\n12,\n15,\n"), HasSubstr("column 'b' is empty in every row"));
  EXPECT_THAT(warnings_for("a,b\n12,1\n,2\n"), HasSubstr("line 3, column 'a' is empty"));
  EXPECT_THAT(warnings_for("a,b\n-,-\n12,1\n"), HasSubstr("line 2: the row is empty"));
  EXPECT_THAT(warnings_for("a,b\n12,1\n12000,2\n"),
              HasSubstr("line 3, column 'a': '12000' is far outside training's range of 10 to 30"));
}

/// `train spelt.csv --target price --missing -999 --hidden 4 --steps 60 --test-fraction 0` wrote
/// the model, and `predict` the answers.
TEST(Reading, AModelOfVersion2ReadsItsFileAsItDid) {
  const std::filesystem::path golden = source_path("tests/train/golden");
  const DNNRegressor model = DNNRegressor::load(golden / "spelt-v2");
  const Tensor expected = read_csv(golden / "spelt-v2.csv").to_tensor({"prediction"}, float64);
  EXPECT_THAT(model.predict(read_csv(golden / "spelt.csv", model.csv_for_predict())),
              IsCloseTo(expected.flatten(), 1e-5));
}

TEST(Reading, AModelOfVersion1KeepsItsMissingAndItsOrderOfDatesWhenSavedAgain) {
  const TempDir folder;
  std::filesystem::copy(source_path("tests/train/golden/quantiles-v1"), folder / "old");
  nlohmann::json description = nlohmann::json::parse(read_file(folder / "old/model.json"));
  description["missing"] = {"-999"};
  description["date_order"] = "mdy";
  folder.write("old/model.json", description.dump());
  DNNRegressor::load(folder / "old").save(folder / "new");
  for (const char* name : {"old", "new"}) {
    const DNNRegressor model = DNNRegressor::load(folder / name);
    EXPECT_EQ(predicted(model, "size,day\n-999,02/06/2024\n50%,\n"),
              predicted(model, "size,day\n,2024-02-06\n0.5,\n"));
  }
}

}  // namespace
}  // namespace tensorlite::test
