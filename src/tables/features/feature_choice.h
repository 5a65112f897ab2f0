#pragma once

#include <tensorlite/data/features.h>

#include <string>
#include <vector>

#include "tables/features/survey.h"

namespace tensorlite::detail {

/// What `infer_features` needs to know of `table`'s columns but for the `excluded`.
[[nodiscard]] Survey::Wanted columns_to_infer_from(const Table& table,
                                                   const std::vector<std::string>& excluded);

/// Features for those of the `wanted` columns that can be learnt from, in the table's order.
/// Those in `kept` are never taken for identifiers.
[[nodiscard]] std::vector<Feature> infer_features(const Survey& survey,
                                                  const Survey::Wanted& wanted,
                                                  const std::vector<std::string>& kept,
                                                  const WarningCallback& warn);
/// By their columns' names, so that the order of a table's columns makes no difference to a model.
void sort_by_column(std::vector<Feature>& features);

}  // namespace tensorlite::detail
