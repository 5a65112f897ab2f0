#include <tensorlite/core/creation.h>
#include <tensorlite/train/row_predictor.h>

#include "estimator_support.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

/// Each row as numbers and text, and again as text alone.
void expect_predictions(const Estimator& model, const Table& table, const Tensor& expected) {
  std::vector<std::string> names;
  for (const Column& column : table.columns()) {
    names.insert(names.begin(), column.name());
  }
  RowPredictor predictor(model, names);
  for (std::int64_t row = 0; row < table.rows() * 2; ++row) {
    std::vector<std::string> texts(names.size());
    std::vector<Cell> cells;
    for (std::size_t c = 0; c < names.size(); ++c) {
      const Column& column = table.column(names[c]);
      texts[c] = column.text(row / 2);
      const bool is_text = row % 2 == 0 || column.kind() == ColumnKind::categorical;
      cells.push_back(is_text ? Cell(texts[c]) : Cell(column.numbers()[row / 2]));
    }
    const std::span<const double> actual = predictor.predict(cells);
    EXPECT_THAT(tensor(std::vector(actual.begin(), actual.end())),
                IsCloseTo(expected[row / 2].reshape({-1}), 1e-5, 1e-5));
  }
}

TEST(RowPredictor, AgreesWithPredictForEveryKindOfModel) {
  const auto dated = [](int rows, int seed) {
    std::vector<Column> columns = houses(rows, seed).columns();
    columns.push_back(Column::of_dates(
        "day", column_of(rows, [&](int i) { return 3600 * std::round(1e4 * noise(seed, -i)); })));
    return Table(columns);
  };
  const Feature towns = feature::embedding(feature::vocabulary("town", {"north"}), 3);
  for (const DNNOptions& options : std::vector<DNNOptions>{
           price_options(),
           explicit_options(),
           {.target = "price", .features = {feature::piecewise_linear("size")}, .hidden_units = {}},
           {.target = "price", .features = {towns}, .hidden_units = {150, 7}},
           {.hidden_units = {9}, .targets = {"price", "size"}, .loss = RegressionLoss::quantile}}) {
    DNNRegressor model(options);
    model.train(dated(100, 0));
    expect_predictions(model, dated(40, 1), model.predict(dated(40, 1)));
  }
  DNNClassifier model(dear_options());
  model.train(dated(100, 0));
  expect_predictions(model, dated(40, 1), model.predict_proba(dated(40, 1)));
}

TEST(RowPredictor, NamesWhatIsWrong) {
  DNNRegressor model(price_options());
  EXPECT_ERROR(RowPredictor(model), "not trained");
  model.train(houses(50), {.steps = 1});
  EXPECT_ERROR((RowPredictor(model, {"size", "age", "towns"})), "'town'", "'towns'");
  RowPredictor predictor(model);
  EXPECT_ERROR(predictor.predict({1, 2}), "2 cells", "'size', 'age', 'town'");
  EXPECT_ERROR(predictor.predict({"wide", 2, "north"}), "'size'", "'wide'");
}

}  // namespace
}  // namespace tensorlite::test
