#pragma once

// A table's column as a model reads it, however the table came to be.

#include <vector>

#include "tables/cells/cell_reader.h"

namespace tensorlite::detail {

/// The column that `reader` is for, with text read by its format and its spellings of missing
/// applied. Throws Error at a cell that does not fit, and for a column that its own file's reader
/// has taken otherwise than training did.
[[nodiscard]] Column conformed(const Table& table, const CellReader& reader);

/// `CellReader::clock` for each row of a column of dates.
[[nodiscard]] std::vector<double> clocks_of(const Column& dates, const CellReader& reader);

/// How to read a column whose cells are then taken as categories. Plain numbers stay text, so that
/// a word among them is merely unknown.
[[nodiscard]] ColumnFormat for_categories(ColumnFormat format);

}  // namespace tensorlite::detail
