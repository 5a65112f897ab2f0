// Times RowPredictor on each row of a file in turn, and prints the microseconds for one.
// Usage: one_row MODEL_DIR CSV

#include <tensorlite/train/row_predictor.h>

#include <chrono>
#include <iostream>

namespace tl = tensorlite;

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "Usage: one_row MODEL_DIR CSV\n";
    return 2;
  }
  const tl::Estimator model = tl::saved_task(argv[1]) == tl::Task::regression
                                  ? tl::Estimator(tl::DNNRegressor::load(argv[1]))
                                  : tl::DNNClassifier::load(argv[1]);
  const tl::Table table = tl::read_csv(argv[2], model.csv_for_predict());
  tl::RowPredictor predictor(model);
  std::vector<std::vector<tl::Cell>> rows(table.rows());
  for (const std::string& name : predictor.columns()) {
    const tl::Column& column = table.column(name);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      rows[row].push_back(column.kind() != tl::ColumnKind::categorical ? column.numbers()[row]
                          : column.codes()[row] < 0                    ? tl::Cell()
                                                    : column.categories()[column.codes()[row]]);
    }
  }
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  double sum = 0;
  double count = 0;
  while (Clock::now() - start < std::chrono::milliseconds(500)) {
    for (const std::vector<tl::Cell>& row : rows) {
      sum += predictor.predict(row)[0];
      ++count;
    }
  }
  const std::chrono::duration<double, std::micro> time = Clock::now() - start;
  std::cout << R"({"microseconds": )" << time.count() / count << R"(, "mean": )" << sum / count
            << "}\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
