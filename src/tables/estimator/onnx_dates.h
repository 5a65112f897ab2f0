#pragma once

// The commoner forms that tables/cells/dates.h reads, as nodes of an ONNX graph. A cell in any
// other form fails the run, with its column's name. Every value is [rows], with NaN for missing.

#include "io/onnx/graph.h"
#include "tables/cells/cell_reader.h"

namespace tensorlite::detail::onnx {

struct Dates {
  Value seconds;  ///< Since 1970 in UTC.
  Value clocks;   ///< As `CellReader::clock` gives them.
};

Dates read_dates(const Value& texts, const CellReader& reader);
/// The seconds since midnight.
Value read_times(const Value& texts, const CellReader& reader);
Value calendar_values(const Value& clocks, Feature::Period period);

}  // namespace tensorlite::detail::onnx
