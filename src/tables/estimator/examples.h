#pragma once

#include <tensorlite/train/estimator.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "tables/features/vocabulary.h"
#include "tables/table_data.h"

namespace tensorlite::detail {

using RowSpan = std::span<const std::int64_t>;

/// The numbers below `count`, in order.
[[nodiscard]] std::vector<std::int64_t> all_rows(std::int64_t count);

/// The rows of a table that have their targets and count for something.
struct Examples {
  Table table{};
  /// [rows, targets] in the targets' units, or positions among the classes, -1 for an unknown one.
  std::vector<double> targets{};
  std::vector<double> weights{};  ///< Empty if all rows count alike.

  [[nodiscard]] double weight(std::int64_t row) const { return weights.empty() ? 1 : weights[row]; }
};

/// The power of a loss that predicts a product of effects: 1 for poisson. 0 for any other loss.
[[nodiscard]] double power_of(const DNNOptions& options);

/// With each target for one unit of exposure, and the weight that such a rate deserves.
[[nodiscard]] Examples as_rates(Examples examples, const DNNOptions& options);

/// Weighted, and updated a value at a time.
struct Moments {
  double weight = 0;
  double mean = 0;
  double squares = 0;
  double minimum = std::numeric_limits<double>::infinity();
  double maximum = -std::numeric_limits<double>::infinity();

  void add(double value, double its_weight) {
    weight += its_weight;
    const double offset = value - mean;
    mean += offset * (its_weight / weight);
    squares += its_weight * offset * (value - mean);
    minimum = std::min(minimum, value);
    maximum = std::max(maximum, value);
  }
  [[nodiscard]] double variance() const { return std::max(squares, 0.0) / weight; }
};

/// Of all the examples that a selector has given.
struct ExampleFacts {
  std::vector<bool> is_example{};  ///< For each row that it has seen.
  std::int64_t examples = 0;
  double weight = 0;
  std::vector<Moments> targets{};
  std::vector<double> class_weights{};
  std::vector<std::string> unknown_classes{};
};

/// Those that an ExampleSelector reads.
[[nodiscard]] std::vector<std::string> target_columns(const DNNOptions& options);

/// Picks the examples from a table, whole or part by part.
class ExampleSelector {
 public:
  /// `classes` is empty for a regression. It refers to both arguments.
  ExampleSelector(const DNNOptions& options, const std::vector<std::string>& classes);

  /// Throws Error for a bad target or weight.
  Examples select(const Table& part);
  /// After the last part: throws Error if there was no example, and warns of what was skipped.
  void conclude(const WarningCallback& warn) const;
  [[nodiscard]] const ExampleFacts& facts() const { return facts_; }

 private:
  [[nodiscard]] std::vector<double> class_positions(const Table& part);
  [[nodiscard]] std::vector<double> numeric_targets(const Table& part) const;
  void drop_unexposed(const Table& part, std::vector<double>& weights,
                      const std::vector<double>& targets) const;
  void count(std::span<const double> targets, double weight);

  const DNNOptions& options_;
  const std::vector<std::string>& classes_;
  Vocabulary vocabulary_;
  ExampleFacts facts_;
  std::string source_;
  std::int64_t without_target_ = 0;
  std::string respelled_;  // The first class that was found under another spelling.
};

/// Throws Error unless the target column has two classes or more, and is no identifier.
[[nodiscard]] std::vector<std::string> find_classes(const EachPart& parts, std::int64_t rows,
                                                    const std::string& target,
                                                    const WarningCallback& warn);

}  // namespace tensorlite::detail
