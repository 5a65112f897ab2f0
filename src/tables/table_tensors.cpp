#include "tables/table_tensors.h"

#include <tensorlite/core/creation.h>

#include <algorithm>

#include "core/fail.h"
#include "tables/cells/cells.h"

namespace tensorlite::detail {

TableTensors::TableTensors(std::vector<std::vector<std::string>> columns, const Table& vocabulary)
    : columns_(std::move(columns)) {
  if (columns_.empty()) {
    fail("Dataset::from_table: no columns are named. Give a list of names for each tensor.");
  }
  for (const std::vector<std::string>& names : columns_) {
    if (names.size() == 1 && vocabulary.has_column(names[0]) &&
        vocabulary.column(names[0]).kind() == ColumnKind::categorical) {
      Dictionary& known = known_[names[0]];
      for (const std::string& category : vocabulary.column(names[0]).categories()) {
        known.add(category);
      }
    }
  }
}

Batch TableTensors::operator()(const Table& table) const {
  Batch tensors;
  for (const std::vector<std::string>& names : columns_) {
    const bool is_text =
        names.size() == 1 && table.column(names[0]).kind() == ColumnKind::categorical;
    tensors.push_back(is_text ? codes_of(table.column(names[0])) : table.to_tensor(names));
  }
  return tensors;
}

Tensor TableTensors::codes_of(const Column& column) const {
  const auto known = known_.find(column.name());
  if (known == known_.end()) {
    fail(
        "Dataset::from_table: {} is categorical, and each table numbers its texts differently. "
        "Pass the training table as the third argument.",
        shown(column.name()));
  }
  const std::int64_t unknown = known->second.size();
  std::vector<std::int64_t> renumbered{unknown};  // By the column's own code plus 1.
  for (const std::string& category : column.categories()) {
    const std::int32_t position = known->second.find(category);
    renumbered.push_back(position < 0 ? unknown : position);
  }
  std::vector<std::int64_t> codes(column.size());
  std::ranges::transform(column.codes(), codes.begin(),
                         [&](std::int32_t code) { return renumbered[code + 1]; });
  return tensor(codes);
}

}  // namespace tensorlite::detail
