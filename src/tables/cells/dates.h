#pragma once

// Dates, as seconds since 1970 in UTC, and times of day, as seconds since midnight.

#include <tensorlite/data/features.h>

#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace tensorlite::detail {

inline constexpr double seconds_per_day = 86'400;
/// The offset from UTC of a date that is written without one.
inline constexpr float no_offset = std::numeric_limits<float>::quiet_NaN();

/// What a cell means if "01/02/2024" is in February, and if it is in January. Most dates mean the
/// same both ways, and a cell that is no date means nothing either way.
struct DateMeanings {
  std::optional<double> day_first{};
  std::optional<double> month_first{};
  float offset = no_offset;  ///< The seconds by which its clock is ahead of UTC.
  bool is_month = false;     ///< It has no day, and stands for the first.
  bool is_dotted = false;    ///< As "01.02.2024", which has its day first either way.

  [[nodiscard]] std::optional<double> any() const { return day_first ? day_first : month_first; }
  [[nodiscard]] bool has_two() const {
    return day_first && month_first && day_first != month_first;
  }
  /// In that order, unless it is a date only in the other.
  [[nodiscard]] std::optional<double> in_order(bool is_day_first) const {
    return !is_day_first && month_first ? month_first : any();
  }
};

/// Takes "2024-01-31", "31/01/24", "31 Jan 2024", "Jan 2024", "2024-Q1" and the like, with or
/// without a time such as "T12:30:45.5+02:00" or " 1:05 PM EST".
[[nodiscard]] DateMeanings parse_date(std::string_view cell);
/// Takes the dates that are numbers too: "20240131", "31012024", "202401", "01.2024" and
/// "20240131123000".
[[nodiscard]] DateMeanings parse_compact_date(std::string_view cell);
/// For a column that is known to hold dates: either of those, a spreadsheet's serial number, or
/// the seconds or milliseconds since 1970.
[[nodiscard]] DateMeanings parse_known_date(std::string_view cell);
/// What `parse_number` gives, or else a date that has just one meaning.
[[nodiscard]] std::optional<double> parse_number_or_date(std::string_view cell);

/// Takes "8:05", "16:51:27.5", "9 PM" and, as a length of time, "36:00:00".
[[nodiscard]] std::optional<double> parse_time(std::string_view cell);
/// For a column that is known to hold times: those, or a spreadsheet's fraction of a day.
[[nodiscard]] std::optional<double> parse_known_time(std::string_view cell);
/// "08:05:00"; "" for NaN.
[[nodiscard]] std::string time_text(double seconds);

/// Whether the moment is in the years 0 to 9999, as the functions below need.
[[nodiscard]] bool is_in_calendar(double seconds);
/// "2024-01-31" at midnight, else "2024-01-31T12:30:45"; "" for NaN.
[[nodiscard]] std::string date_text(double seconds);
/// Months and days count from 1, hours from 0, and weekdays from Monday as 1. NaN for no date.
[[nodiscard]] double calendar_value(double seconds, Feature::Period period);

}  // namespace tensorlite::detail
