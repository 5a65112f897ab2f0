#pragma once

#include <tensorlite/train/estimator.h>

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace tensorlite {

namespace detail {
struct RowModel;
}

/// Predicts one row at a time, on the calling thread and without allocating. It keeps the model as
/// it was. Give each thread a copy: copies share the weights.
///
///     RowPredictor predictor(DNNRegressor::load("model"), {"area", "town"});
///     const double price = predictor.predict({84.5, "Leeds"})[0];
class RowPredictor {
 public:
  /// A row has the columns that the model reads, in the order that `columns()` gives.
  explicit RowPredictor(const Estimator& model);
  /// A row has `columns`, in this order. Throws Error if one that the model reads is not there.
  RowPredictor(const Estimator& model, std::vector<std::string> columns);

  [[nodiscard]] const std::vector<std::string>& columns() const;

  /// A regressor's outputs or a classifier's probabilities, valid until the next call.
  /// Text is read as training read its column. Throws Error for a cell that is not the number, date
  /// or time that it should be.
  [[nodiscard]] std::span<const double> predict(std::span<const Cell> row);
  [[nodiscard]] std::span<const double> predict(std::initializer_list<Cell> row) {
    return predict(std::span(row));
  }

 private:
  /// Leaves the network's outputs in `answer_`.
  void run_network(std::size_t index);

  std::shared_ptr<const detail::RowModel> model_;
  std::vector<Cell> cells_;
  std::vector<double> clocks_;
  std::vector<float> slots_;
  std::vector<std::int32_t> rows_;
  std::vector<float> scales_;
  std::vector<float> units_;
  std::vector<double> answer_;
  std::vector<double> result_;
};

}  // namespace tensorlite
