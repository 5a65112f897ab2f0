#pragma once

#include <tensorlite/train/estimator.h>

#include <string>
#include <vector>

#include "tables/features/signal.h"
#include "tables/features/survey.h"

namespace tensorlite::detail {

/// What `infer_features` needs to know of `table`'s columns but for the `excluded`. Free text is
/// looked for only if `finds_text`.
[[nodiscard]] Survey::Wanted columns_to_infer_from(const Table& table,
                                                   const std::vector<std::string>& excluded,
                                                   const DNNOptions& options, bool finds_text);

/// Features for those of the `wanted` columns that can be learnt from, in the table's order.
/// Without a `signal`, no numbers are tried as ids.
[[nodiscard]] std::vector<Feature> infer_features(const Survey& survey,
                                                  const Survey::Wanted& wanted,
                                                  const DNNOptions& options, const Signal* signal,
                                                  const WarningCallback& warn);
/// By their columns' names, so that the order of a table's columns makes no difference to a model.
void sort_by_column(std::vector<Feature>& features);

}  // namespace tensorlite::detail
