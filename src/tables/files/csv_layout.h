#pragma once

#include <tensorlite/data/csv.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "tables/files/csv_records.h"

namespace tensorlite::detail {

struct CsvRecord {
  std::int64_t line;
  std::vector<std::string> cells;

  [[nodiscard]] std::int64_t filled() const {
    return std::ssize(cells) - std::ranges::count(cells, "");
  }
};

/// Where the table lies in a CSV file, as its first lines show.
struct CsvLayout {
  /// Throws Error for a file that is no CSV, or whose start could mean two things.
  CsvLayout(const Input& input, const CsvOptions& options);

  [[nodiscard]] CsvRecords records(const Input& input, const WarningCallback& warn = {}) const;
  /// Up to a hundred that are not blank.
  [[nodiscard]] std::vector<CsvRecord> first_rows(const Input& input) const;
  [[nodiscard]] std::int64_t first_row_line() const { return first_line + (has_header ? 1 : 0); }

  std::string encoding;  ///< As the options give it.
  char delimiter = ',';
  std::int64_t skipped_lines = 0;
  std::int64_t first_line = 0;  ///< The header's or, without one, the first row's.
  bool has_header = true;
  std::vector<std::string> first_cells;  ///< Those of that line.
  std::vector<std::string> names;        ///< Empty for a column that the header leaves unnamed.
};

}  // namespace tensorlite::detail
