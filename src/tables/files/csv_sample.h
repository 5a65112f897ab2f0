#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "tables/files/csv_layout.h"

namespace tensorlite::detail {

using Cells = std::span<const std::string_view>;

/// Whether it is a number, a date or a time.
[[nodiscard]] bool is_value(std::string_view cell);

/// What a file's first rows are like, against which totals and notes stand out.
struct CsvSample {
  CsvSample(std::vector<CsvRecord> first_rows, const CsvLayout& layout, const CsvOptions& options);

  struct Column {
    bool has_values = false;
    bool is_mostly_filled = false;
    std::string decimals{};  ///< For numbers: the marks that they may have.
  };

  std::vector<CsvRecord> rows;
  std::vector<Column> columns;  ///< Up to the last that has a name or a cell.
};

}  // namespace tensorlite::detail
