#pragma once

#include <cstdint>

#include "tables/cells/cells.h"
#include "tables/files/csv_sample.h"

namespace tensorlite::detail {

/// Tells the lines that people write below a table from its rows, and from a row that is cut short.
/// It refers to the sample.
class Notes {
 public:
  /// What a line follows: a row, an empty line below the rows, or a note or a last total.
  enum class Place : std::uint8_t { after_row, after_gap, after_end };

  explicit Notes(const CsvSample& sample);

  /// Whether it is a note, if no row follows it. It has a cell that is not empty.
  [[nodiscard]] bool may_be_one(Cells cells, Place place) const {
    const bool is_plain_row = place == Place::after_row && cells.size() >= width_ &&
                              (width_ == 1 || !cells[1].empty()) &&
                              (first_value_ == width_ || starts_as_number(cells[first_value_]));
    return !is_plain_row && judge(cells, place);
  }

 private:
  [[nodiscard]] static bool starts_as_number(std::string_view cell) {
    return !cell.empty() && (is_digit(cell[0]) || (cell.size() > 1 && is_digit(cell[1]) &&
                                                   (cell[0] == '-' || cell[0] == '$')));
  }
  [[nodiscard]] bool judge(Cells cells, Place place) const;

  const CsvSample& sample_;
  std::size_t width_;
  std::size_t first_value_;  // The first column of numbers or dates, or else the width.
  bool rows_read_as_notes_;
  std::ptrdiff_t most_spaces_ = 0;  // In the first cell of a row.
};

}  // namespace tensorlite::detail
