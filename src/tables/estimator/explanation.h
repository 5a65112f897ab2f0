#pragma once

// Shapley values. A row's cells take the place of typical ones, a column at a time, and each column
// is credited with what that changes. Each typical row has another order of the columns.

#include "tables/estimator/fitted_model.h"

namespace tensorlite::detail {

inline constexpr std::int64_t typical_rows = 32;

/// That many rows in which each column is spread as it is in `rows`. The columns are drawn apart
/// from each other, so that a model holds no row of its training data.
[[nodiscard]] EncodedRows typical_cells(const Encoder& encoder, const EncodedRows& rows);

/// `target` is ignored for a classifier. Throws Error if the model has no typical cells.
[[nodiscard]] Explanation explain(const FittedModel& model, const EncodedRows& rows,
                                  std::size_t target);

}  // namespace tensorlite::detail
