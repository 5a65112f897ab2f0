#pragma once

#include <map>
#include <string>
#include <vector>

#include "tables/estimator/blend.h"

namespace tensorlite::detail {

/// The errors that a first fit made on rows that it had not learnt from. They calibrate its own
/// intervals and those of the last fit. A classifier has none.
class HeldOutErrors {
 public:
  /// Those on the validation rows or, where rows are split by time, on the newest of them.
  HeldOutErrors(const Stage& stage, const Blend& blend, const FittedModel& model);

  void add(const FittedModel& model, const Table& table);
  /// For a model of the same columns. Empty if there are no errors.
  [[nodiscard]] std::vector<Calibration> calibrations(const FittedModel& model) const;

 private:
  struct Rows {
    Examples examples;
    std::vector<double> predictions;  // [rows, outputs]
  };

  std::vector<Rows> parts_;
  /// That rows are split by. The errors are all of its end, so they say nothing of other times.
  std::string time_column_;
  /// For a column of times, by target: how the errors grow after the last. It has no slot yet.
  std::map<std::string, std::vector<Spread::Term>> drifts_;
};

}  // namespace tensorlite::detail
