#pragma once

#include <optional>

#include "tables/estimator/training_set.h"

namespace tensorlite::detail {

struct TestSplit {
  TrainingRows training;
  /// Enough of the test rows to calibrate intervals on. Nothing if none has a target.
  std::optional<Table> test_sample{};
};

/// Throws Error, before any training, for a test row that could not be learnt from afterwards.
[[nodiscard]] TestSplit hold_out_test_rows(const TrainingRows& rows, const SplitOptions& options,
                                           Task task, const DNNOptions& what,
                                           const WarningCallback& warn);

}  // namespace tensorlite::detail
