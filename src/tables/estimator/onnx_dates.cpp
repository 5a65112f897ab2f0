#include "tables/estimator/onnx_dates.h"

#include <array>
#include <cmath>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/estimator/onnx_text.h"

namespace tensorlite::detail::onnx {
namespace {

constexpr std::string_view year_first = R"([1-9]\d{3}(-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?)";
constexpr std::string_view year_last =
    R"(\d\d?/\d\d?/([1-9]\d)?\d\d|\d\d?(-\d\d?-|\.\d\d?\.)[1-9]\d{3}|\d\d(-\d\d-|\.\d\d\.)\d\d)";
constexpr std::string_view named_month =
    R"(\d\d?[- ][A-Za-z]+[- ]([1-9]\d)?\d\d|[A-Za-z]+ \d\d?,? [1-9]\d{3})";
constexpr std::string_view whole_month = R"((19|20)\d\d[-/]\d\d)";
constexpr std::string_view compact_day = R"((19|20)\d{6})";
constexpr std::string_view after_hours = R"(:[0-5]\d(:([0-5]\d|60)(\.\d{1,9})?)?)";
constexpr std::string_view offset_digits = R"(([01]\d|2[0-3])(:?[0-5]\d)?)";

/// A clock of 12 hours, or one whose hours fit `hours`.
std::string clock_pattern(std::string_view hours) {
  return text(R"((({0}){1}|(0?\d|1[0-2]){1} (AM|PM|am|pm)))", hours, after_hours);
}

std::map<std::string, std::int64_t> month_names() {
  constexpr std::array<std::string_view, 12> names = {
      "January", "February", "March",     "April",   "May",      "June",
      "July",    "August",   "September", "October", "November", "December"};
  std::map<std::string, std::int64_t> table;
  for (std::int64_t month = 0; month < std::ssize(names); ++month) {
    for (const std::string_view name : {names[month], names[month].substr(0, 3)}) {
      table[std::string(name)] = table[lowercase(name)] = month + 1;
    }
  }
  return table;
}

/// The numbers in each cell, in order. A month's name is its number, and any other word is 0.
class Fields {
 public:
  Fields(Value texts, std::string_view separators) {
    for (const char& separator : separators) {
      texts = replaced(texts, {&separator, 1}, " ");
    }
    const Pieces words = split(texts);
    const Value digits = where(matches(words.texts, R"(\d{1,9})"), words.texts, "0");
    counts_ = words.counts;
    numbers_ = padded(cast(digits, Type::float64) + looked_up(words.texts, month_names(), 0));
    fractions_ = padded(cast(concatenated(operand(texts, "0."), digits), Type::float64));
  }

  /// 0 where a cell has fewer.
  Value operator[](std::int64_t index) const { return column(numbers_, index); }
  /// The field as the digits after a point.
  [[nodiscard]] Value fraction(std::int64_t index) const { return column(fractions_, index); }
  /// 1 is the last.
  [[nodiscard]] Value from_end(std::int64_t place) const {
    const Value index = as_column(cast(counts_ - place, Type::int64));
    return column(op("GatherElements", {numbers_, index}, {{"axis", 1}}), 0);
  }

 private:
  static Value padded(const Value& x) {
    return op("Pad", {x, list<std::int64_t>(x, {0, 0, 0, 7})});
  }

  Value counts_;
  Value numbers_;
  Value fractions_;
};

Value remainder_of(const Value& x, double divisor) {
  return x - rounded_down(x / divisor) * divisor;
}

/// The day, counted from 1970, on which a month starts. Months count from January of the year 0.
Value first_day(const Value& months) {
  // In years that start with March, a leap day is the last.
  const Value year = rounded_down((months - 2) / 12);
  const Value leap_days =
      rounded_down(year / 4) - rounded_down(year / 100) + rounded_down(year / 400);
  return year * 365 + leap_days + rounded_down((remainder_of(months - 2, 12) * 153 + 2) / 5) -
         719'468;
}

/// The seconds that a clock shows, whose hours are the field `first`.
Value clock_seconds(const Value& texts, const Fields& fields, std::int64_t first) {
  const Value hours =
      where(matches(texts, ".* (AM|PM|am|pm).*"), remainder_of(fields[first], 12), fields[first]) +
      where(matches(texts, ".* (PM|pm).*"), 12, 0);
  return hours * 3600 + fields[first + 1] * 60 +
         where(matches(texts, R"(.*:\d\d:.*)"), fields[first + 2], 0) +
         where(matches(texts, R"(.*:\d\d\..*)"), fields.fraction(first + 3), 0);
}

/// The seconds by which a date's clock is ahead of UTC, or NaN if it does not say.
Value offsets(const Value& texts, const Fields& fields) {
  const auto ends_in = [&](std::string_view end) { return matches(texts, text(".*:.*{}", end)); };
  const Value last = fields.from_end(1);
  const Value minutes =
      where(ends_in(R"([-+]\d\d:\d\d)"), fields.from_end(2) * 60 + last,
            where(ends_in(R"([-+]\d{4})"), last - rounded_down(last / 100) * 40,
                  where(ends_in(R"([-+]\d\d)"), last * 60, where(ends_in("(Z|UTC)"), 0, NAN))));
  return minutes * where(ends_in("-.*"), -60, 60);
}

struct Day {
  Value number;  ///< Counted from 1970.
  Value is_wrong;
};

Day day_of(const Value& texts, const Fields& fields, const std::string& order) {
  const Value first = fields[0];
  const Value second = fields[1];
  const Value third = fields[2];
  const Value is_compact = matches(texts, std::string(compact_day));
  const Value has_year_first = matches(texts, R"(\d{4}.*)");
  const Value has_no_order = matches(texts, R"(\d\d?[-/]\d.*)");
  const Value has_month_first =
      matches(texts, "[A-Za-z].*") | (has_no_order & (order == "mdy" ? first <= 12 : second > 12));
  const Value late_year = third + where(third < 69, 2000, where(third < 100, 1900, 0));
  const Value year =
      where(is_compact, rounded_down(first / 10'000), where(has_year_first, first, late_year));
  const Value month = where(is_compact, remainder_of(rounded_down(first / 100), 100),
                            where(has_month_first, first, second));
  const Value late_day = where(matches(texts, std::string(whole_month)), 1, third);
  const Value day = where(is_compact, remainder_of(first, 100),
                          where(has_year_first, late_day, where(has_month_first, second, first)));
  const Value months = year * 12 + month - 1;
  const Value number = first_day(months) + day - 1;
  Value is_wrong = (month < 1) | (month > 12) | (day < 1) | (number >= first_day(months + 1));
  if (order.empty()) {
    is_wrong = is_wrong | (has_no_order & (day <= 12) & !equals(day, month));
  }
  return {number, is_wrong};
}

// The years 1900 to 2099, for which the graph holds a zone's rules.
constexpr std::int64_t rules_start = -2'208'988'800;
constexpr std::int64_t rules_end = 4'102'444'800;

/// The seconds by which a zone is ahead of UTC at each moment.
Value usual_offsets(const Value& seconds, const ZoneRules& zone) {
  const auto offset_at = [&](std::int64_t moment) { return zone(static_cast<double>(moment)); };
  std::vector<double> changes{rules_start};
  std::vector<double> offsets(2, offset_at(rules_start));
  constexpr std::int64_t day = 86'400;
  for (std::int64_t after = rules_start + day; after <= rules_end; after += day) {
    if (offset_at(after) == offsets.back()) {
      continue;
    }
    std::int64_t change = after;
    for (std::int64_t before = after - day; change - before > 1;) {
      const std::int64_t middle = before + (change - before) / 2;
      (offset_at(middle) == offsets.back() ? before : change) = middle;
    }
    changes.push_back(static_cast<double>(change));
    offsets.push_back(offset_at(after));
  }
  return op("Gather", {list(seconds, offsets), cast(passed(seconds, changes), Type::int64)});
}

Value clocks(const Value& seconds, const Value& offset, const ColumnFormat& format) {
  if (format.time_zone.empty()) {
    return seconds;
  }
  if (format.time_zone == local_zone) {
    return seconds + where(is_nan(offset), 0, offset);
  }
  const Value usual = usual_offsets(seconds, rules_of_zone(format.time_zone));
  const Value is_own = (!equals(offset, 0)) & (op("Abs", {offset - usual}) <= 3600);
  return unless((!is_nan(offset)) & ((seconds < rules_start) | (seconds >= rules_end)),
                text("Column {}: a date with a zone is outside the years 1900 to 2099. Correct or "
                     "empty it.",
                     shown(format.name)),
                seconds + where(is_nan(offset), 0, where(is_own, offset, usual)));
}

struct Cells {
  Value is_missing;
  Value texts;  ///< With a stand-in for the missing ones.
};

Cells cells_of(const Value& padded, const CellReader& reader, std::string_view stand_in) {
  const Value texts = without_padding(padded);
  const Value is_missing = is_named_missing(texts, reader.missing()) | is_usual_missing(texts);
  return {is_missing, where(is_missing, stand_in, texts)};
}

}  // namespace

Dates read_dates(const Value& texts, const CellReader& reader) {
  const Cells cells = cells_of(texts, reader, "1970-01-01");
  const std::string pattern =
      text("({}|{}|{})([T ]{}( ?(Z|[-+]{})| UTC)?)?|{}|{}", year_first, year_last, named_month,
           clock_pattern(R"([01]?\d|2[0-4])"), offset_digits, whole_month, compact_day);
  const Fields fields(cells.texts, "-/.,:+TZ");
  const Day day = day_of(cells.texts, fields, reader.format().date_order);
  const Value offset = offsets(cells.texts, fields);
  const Value moment = day.number * seconds_per_day + clock_seconds(cells.texts, fields, 3) -
                       where(is_nan(offset), 0, offset);
  const Value seconds =
      unless((!matches(cells.texts, pattern)) | day.is_wrong,
             text("Column {}: a cell is not a date that the exported model can read. Write it as "
                  "2024-01-31 or 2024-01-31T12:30:00+01:00, or empty it.",
                  shown(reader.format().name)),
             where(cells.is_missing, NAN, moment));
  return {seconds, clocks(seconds, offset, reader.format())};
}

Value read_times(const Value& texts, const CellReader& reader) {
  const Cells cells = cells_of(texts, reader, "0:00");
  return unless(
      !matches(cells.texts, clock_pattern(R"(\d{1,3})")),
      text("Column {}: a cell is not a time that the exported model can read. Write it as 16:45 "
           "or 16:45:30, or empty it.",
           shown(reader.format().name)),
      where(cells.is_missing, NAN, clock_seconds(cells.texts, Fields(cells.texts, ":."), 0)));
}

Value calendar_values(const Value& clocks, Feature::Period period) {
  if (period == Feature::Period::hour) {
    return rounded_down(remainder_of(clocks, seconds_per_day) / 3600);
  }
  const Value days = rounded_down(clocks / seconds_per_day);
  if (period == Feature::Period::weekday) {
    return remainder_of(days + 3, 7) + 1;  // 1970 began on a Thursday.
  }
  // By the mean length of a month, this is the month or the one after it.
  const Value guess = rounded_down((days + 719'528) / 30.436875 + 0.5);
  const Value months = guess - cast(days < first_day(guess), Type::float64);
  return (period == Feature::Period::month ? remainder_of(months, 12) : days - first_day(months)) +
         1;
}

}  // namespace tensorlite::detail::onnx
