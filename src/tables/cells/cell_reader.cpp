#include "tables/cells/cell_reader.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/cells/local_numbers.h"
#include "tables/cells/plain_number.h"
#include "tables/cells/unicode.h"

namespace tensorlite::detail {
namespace {

double largest_of(const ColumnFormat& format) {
  return std::max(std::abs(format.minimum), std::abs(format.maximum));
}

/// The one number that a cell means whatever its column is, or NaN.
double sure_number(std::string_view cell) {
  double value = NAN;
  if (is_padded(cell) || could_be_thousands(cell)) {
    return NAN;
  }
  if (parse_plain_number(cell, value)) {
    return value;
  }
  const NumberMeanings number(cell);
  return number.any() != nullptr && number.any()->unit.empty() && number.doubtful_mark() == 0
             ? number.any()->value
             : NAN;
}

}  // namespace

NamedMissing::NamedMissing(std::vector<std::string> spellings) : spellings_(std::move(spellings)) {
  for (const std::string& spelling : spellings_) {
    const double number = parse_number(spelling).value_or(sure_number(spelling));
    if (!std::isnan(number) && !is_padded(spelling)) {
      numbers_.push_back(number);
    }
  }
}

bool NamedMissing::has(double number) const {
  return std::ranges::find(numbers_, number) != numbers_.end();
}

bool NamedMissing::find(std::string_view cell) const {
  TextRoom own;
  TextRoom other;
  const std::string_view word = composed(cell, own);
  return std::ranges::any_of(
             spellings_, [&](const std::string& each) { return composed(each, other) == word; }) ||
         (!numbers_.empty() && has(sure_number(cell)));
}

char usual_decimal(char mark, char delimiter) {
  // Nobody who separates cells with commas also writes decimal commas.
  return delimiter == ',' || delimiter == 0 || (mark == '.' && delimiter != ';') ? '.' : '\0';
}

char decimal_by_range(const ColumnFormat& format, char mark) {
  // Such a cell is below 1000 with one decimal mark, and not with the other.
  const double scale = format.unit == "%" ? 100 : 1;
  if (format.minimum * scale >= 1000) {
    return other_mark(mark);
  }
  return largest_of(format) > 0 && largest_of(format) * scale < 100 ? mark : '\0';
}

char presumed_decimal(const ColumnFormat& format, char mark, char delimiter) {
  const char by_range = decimal_by_range(format, mark);
  if (format.decimal.starts_with(mark)) {
    // A spreadsheet that changes commas to semicolons also changes decimal points to commas.
    return mark == '.' && delimiter == ';' && format.delimiter != ";" ? by_range : mark;
  }
  if (format.thousands.starts_with(mark)) {
    return other_mark(mark);
  }
  if (by_range != 0) {
    return by_range;
  }
  if (format.decimal.empty()) {
    return usual_decimal(mark, delimiter);
  }
  const bool is_same_dialect = delimiter == 0 || delimiter == (format.decimal == "." ? ',' : ';');
  return is_same_dialect ? format.decimal[0] : '\0';
}

std::string unit_problem(const ColumnFormat& format, std::string_view unit, double value) {
  if (unit.empty()) {
    const bool is_share = format.unit != "%" || !std::isfinite(value) || largest_of(format) == 0 ||
                          std::abs(value) <= 2 * largest_of(format);
    return is_share ? ""
                    : "lacks the % that the column had in training, and as a share it is far too "
                      "large. Write it with a %, or as a share: 4% is 0.04.";
  }
  if (!format.unit.empty() && format.unit != unknown_unit) {
    return can_be_same_unit(unit, format.unit)
               ? ""
               : text("has another unit than the {} that the column had in training. Convert it.",
                      shown(format.unit));
  }
  if (unit == "%") {
    return largest_of(format) <= 1 || format.unit == unknown_unit
               ? ""
               : "has a % that the column lacked in training, and could be a hundred times too "
                 "small. Write it as training did.";
  }
  return unit_form(unit) == UnitForm::symbol || (unit.size() > 1 && is_currency(unit))
             ? ""
             : "is not a number. Correct or empty it, or name it as missing (--missing).";
}

CellReader::CellReader(ColumnFormat format)
    : format_(std::move(format)), missing_(format_.missing) {
  const auto is_mark = [](const std::string& mark) {
    return mark.empty() || mark == "." || mark == ",";
  };
  const std::string& order = format_.date_order;
  const bool has_zone = !format_.time_zone.empty() && format_.time_zone != local_zone;
  zone_ = has_zone ? rules_of_zone(format_.time_zone) : ZoneRules();
  if (!is_mark(format_.decimal) || !is_mark(format_.thousands) || (has_zone && !zone_) ||
      (!order.empty() && order != "dmy" && order != "mdy")) {
    fail(
        "The format of column {} is not valid. Its marks are '.' or ',', its order of dates is "
        "'dmy' or 'mdy', and its time zone is one such as 'Europe/Paris'.",
        shown(format_.name));
  }
}

CellReader::Value CellReader::read(std::string_view cell) const {
  cell = trimmed(cell);
  if (missing_.has(cell)) {
    return {NAN};
  }
  Value value;
  if (format_.kind == ColumnKind::numeric) {
    value = read_number(cell);
  } else if (format_.kind == ColumnKind::date) {
    value = read_date(cell);
  } else if (const std::optional<double> time = parse_known_time(cell)) {
    value.number = *time;
  } else if (is_missing(cell)) {
    value.number = NAN;
  } else {
    value.problem = "is not a time, such as 16:45. Correct or empty it.";
  }
  return value;
}

CellReader::Value CellReader::read_number(std::string_view cell) const {
  if (double plain = 0; parse_plain_number(cell, plain) && !could_be_thousands(cell)) {
    return {.number = plain, .problem = unit_problem(format_, "", plain)};
  }
  const NumberMeanings number(cell);
  if (number.any() == nullptr || is_missing(cell)) {
    const std::optional<double> other = parse_number_or_date(cell);
    return {.number = other.value_or(0),
            .problem = other ? "" : "is not a number. Correct or empty it."};
  }
  const char mark = number.doubtful_mark();
  const double value = number.value(mark == 0 ? '.' : presumed_decimal(format_, mark, 0));
  if (missing_.has(value)) {
    return {NAN};
  }
  return {.number = value, .problem = unit_problem(format_, number.any()->unit, value)};
}

CellReader::Value CellReader::read_date(std::string_view cell) const {
  const DateMeanings date = parse_known_date(cell);
  if (date.has_two() && format_.date_order.empty()) {
    return {.problem = "could have the day or the month first. Write it as 2024-01-31."};
  }
  if (date.any() || is_missing(cell)) {
    return {date.in_order(format_.date_order != "mdy").value_or(NAN), date.offset};
  }
  return {.problem = "is not a date, such as 2024-01-31. Correct or empty it."};
}

double CellReader::clock(double seconds, float offset) const {
  if (std::isnan(offset) || format_.time_zone.empty() || !is_in_calendar(seconds)) {
    return seconds;
  }
  if (!zone_) {
    return seconds + offset;
  }
  // An hour's difference is a summer time that training did not see. Any other offset, and UTC, is
  // another way to write the same moment.
  const auto usual = static_cast<float>(zone_(seconds));
  return seconds + (offset != 0 && std::abs(offset - usual) <= 3600 ? offset : usual);
}

}  // namespace tensorlite::detail
