#include "tables/files/csv_sample.h"

#include <algorithm>

#include "tables/cells/cells.h"
#include "tables/cells/dates.h"
#include "tables/cells/local_numbers.h"

namespace tensorlite::detail {
namespace {

/// "Branch 7" is a name, while "7 kg" and "USD 7.50" are numbers.
bool is_number(const NumberMeanings& meanings) {
  const LocalNumber* const number = meanings.any();
  return number != nullptr && (!number->has_word || number->is_amount || number->unit_follows ||
                               (number->unit_stands_apart && number->unit.size() <= 3));
}

CsvSample::Column look_at(const std::vector<CsvRecord>& rows, std::size_t c, bool may_have_commas) {
  std::size_t filled = 0;
  std::size_t present = 0;
  std::size_t numbers = 0;
  std::size_t moments = 0;
  int lead_of_points = 0;
  bool has_doubt = false;
  for (const CsvRecord& row : rows) {
    const std::string_view cell = c < row.cells.size() ? row.cells[c] : std::string_view();
    filled += cell.empty() ? 0 : 1;
    if (is_missing(cell)) {
      continue;
    }
    ++present;
    if (const NumberMeanings number(cell); is_number(number)) {
      ++numbers;
      lead_of_points += (number.with_point ? 1 : 0) - (number.with_comma ? 1 : 0);
      has_doubt = has_doubt || number.doubtful_mark() == ',' ||
                  (may_have_commas && number.doubtful_mark() != 0);
    } else {
      moments += is_value(cell) ? 1 : 0;
    }
  }
  return {.has_values = (numbers + moments) * 2 > present,
          .is_mostly_filled = filled * 2 > rows.size(),
          .decimals = numbers * 2 <= present             ? ""
                      : lead_of_points < 0               ? ","
                      : lead_of_points == 0 && has_doubt ? ".,"
                                                         : "."};
}

}  // namespace

bool is_value(std::string_view cell) {
  return is_number(NumberMeanings(cell)) || parse_date(cell).any() || parse_time(cell);
}

CsvSample::CsvSample(std::vector<CsvRecord> first_rows, const CsvLayout& layout,
                     const CsvOptions& options)
    : rows(std::move(first_rows)) {
  const bool may_have_commas = layout.delimiter != ',' || options.decimal == "," ||
                               std::ranges::count(options.formats, ",", &ColumnFormat::decimal) > 0;
  // Notes say nothing of the columns.
  std::vector<CsvRecord> wide;
  std::ranges::copy_if(rows, std::back_inserter(wide), [](auto& row) { return row.filled() > 1; });
  for (std::size_t c = 0; c < layout.names.size(); ++c) {
    columns.push_back(look_at(wide.empty() ? rows : wide, c, may_have_commas));
  }
  while (columns.size() > 1 && layout.names[columns.size() - 1].empty() &&
         !columns.back().is_mostly_filled) {
    columns.pop_back();
  }
}

}  // namespace tensorlite::detail
