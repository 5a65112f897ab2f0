#pragma once

#include <tensorlite/data/csv.h>

#include <string>
#include <vector>

namespace tensorlite::test {

using Rows = std::vector<std::vector<std::string>>;

/// The names, then each row.
inline Rows cells(const Table& table) {
  Rows rows(table.rows() + 1);
  for (const Column& column : table.columns()) {
    rows[0].push_back(column.name());
    for (std::int64_t row = 0; row < table.rows(); ++row) {
      rows[row + 1].push_back(column.text(row));
    }
  }
  return rows;
}

inline std::vector<double> numbers(const Table& table, const std::string& name) {
  const std::span<const double> values = table.column(name).numbers();
  return {values.begin(), values.end()};
}

/// Gathers warnings, a line each.
inline WarningCallback into(std::string& warnings) {
  return [&warnings](const std::string& warning) { warnings += warning + '\n'; };
}

/// For a table whose cells need no quotes.
inline std::string csv_text(const Table& table) {
  std::string text;
  for (const std::vector<std::string>& row : cells(table)) {
    for (const std::string& cell : row) {
      text += cell + (&cell == &row.back() ? '\n' : ',');
    }
  }
  return text;
}

}  // namespace tensorlite::test
