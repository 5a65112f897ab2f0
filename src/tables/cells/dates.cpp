#include "tables/cells/dates.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/cells/local_numbers.h"
#include "tables/cells/unicode.h"
#include "tables/cells/world_names.h"

namespace tensorlite::detail {
namespace {

namespace chrono = std::chrono;

constexpr std::size_t longest_date = 100;

struct Number {
  int value = 0;
  int digits = 0;

  [[nodiscard]] bool is_short() const { return digits == 1 || digits == 2; }
  /// Two digits are a year from 1969 to 2068, as POSIX has it.
  [[nodiscard]] int year() const {
    return digits == 4 ? value : digits == 2 ? value + (value < 69 ? 2000 : 1900) : -1;
  }
  /// For forms that other things have too, as a shutter speed has "1/1000".
  [[nodiscard]] int recent_year() const {
    return digits == 4 && value >= 1900 && value < 2100 ? value : -1;
  }
};

bool is_letter(char c) { return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c & 0x80) != 0; }

class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool has_ended() const { return rest_.empty(); }
  [[nodiscard]] std::string_view rest() const { return rest_; }

  /// The next character if it is one of `characters`, and else 0.
  char take(std::string_view characters) {
    if (rest_.empty() || std::ranges::find(characters, rest_[0]) == characters.end()) {
      return 0;
    }
    const char taken = rest_[0];
    rest_.remove_prefix(1);
    return taken;
  }

  void skip(std::string_view characters) {
    while (take(characters) != 0) {
    }
  }

  Number number(int most_digits = 5) {
    Number result;
    for (; !rest_.empty() && is_digit(rest_[0]) && result.digits < most_digits; ++result.digits) {
      result.value = result.value * 10 + (rest_[0] - '0');
      rest_.remove_prefix(1);
    }
    return result;
  }

  std::string_view word() {
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_letter));
    rest_.remove_prefix(word.size());
    return word;
  }

  /// Takes one of `words` in any letter case, unless more letters follow it.
  bool take_word(std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](std::string_view word) {
      const auto is_alike = [](char a, char b) { return a == b || (a | 0x20) == b; };
      const bool is_there = std::ranges::equal(rest_.substr(0, word.size()), word, is_alike) &&
                            (rest_.size() == word.size() || !is_letter(rest_[word.size()]));
      rest_.remove_prefix(is_there ? word.size() : 0);
      return is_there;
    });
  }

  /// The last word, which is then left out.
  Number take_last_number() {
    const std::size_t space = rest_.rfind(' ');
    Cursor last(rest_.substr(space + 1));
    rest_ = rest_.substr(0, space);
    const Number number = last.number();
    return last.has_ended() ? number : Number();
  }

 private:
  std::string_view rest_;
};

std::optional<double> midnight(int year, int month, int day) {
  if (year < 0 || month > 12 || day > 31) {
    return std::nullopt;
  }
  const chrono::year_month_day date = chrono::year(year) / month / day;
  if (!date.ok()) {
    return std::nullopt;
  }
  return static_cast<double>(chrono::sys_days(date).time_since_epoch().count()) * seconds_per_day;
}

DateMeanings either_way(std::optional<double> seconds) { return {seconds, seconds}; }

/// Nothing may follow a month.
DateMeanings month_at(const Cursor& at, int year, int month) {
  DateMeanings date = either_way(at.has_ended() ? midnight(year, month, 1) : std::nullopt);
  date.is_month = true;
  return date;
}

DateMeanings named_day(int year, std::string_view month, Number day) {
  return either_way(day.is_short() && year >= 0 ? midnight(year, month_named(month), day.value)
                                                : std::nullopt);
}

int first_month_of(Number quarter) {
  return quarter.digits == 1 && quarter.value >= 1 ? quarter.value * 3 - 2 : 0;
}

/// "Jan 31, 2024", "Jan 31 12:30:00 2024", "Jan 2024" or "Jan-24", after the month.
DateMeanings take_after_month(Cursor& at, std::string_view month) {
  at.take(".");
  const bool has_dash = at.take("-'") != 0;
  at.skip(" ,/");
  at.take_word({"de"});
  at.skip(" ");
  const Number first = at.number();
  if (at.has_ended()) {
    const int year = has_dash && first.digits == 2 ? first.year() : first.recent_year();
    return month_at(at, year, year < 0 ? 0 : month_named(month));
  }
  at.take_word({"st", "nd", "rd", "th"});
  Cursor ahead = at;
  ahead.skip(", -/");
  const Number year = ahead.number();
  if (ahead.rest().starts_with(':')) {
    return named_day(at.take_last_number().recent_year(), month, first);
  }
  at = ahead;
  return named_day(year.year(), month, first);
}

/// "31 Jan 2024", "31st January 2024" or "31 de enero de 2024", after the day.
DateMeanings take_after_day(Cursor& at, Number day) {
  at.take_word({"st", "nd", "rd", "th", "er"});
  at.skip(" ");
  at.take_word({"de", "of"});
  at.skip(" ");
  const std::string_view month = at.word();
  at.skip("., -/");
  at.take_word({"de"});
  at.skip(" ");
  return named_day(at.number().year(), month, day);
}

/// The Monday of a week such as "2024-W05", after the W. The first week has the 4th of January.
DateMeanings take_week(Cursor& at, int year) {
  const Number week = at.number();
  if (year < 0 || !week.is_short() || week.value < 1 || week.value > 53 || !at.has_ended()) {
    return {};
  }
  const chrono::sys_days fourth(chrono::year(year) / 1 / 4);
  const chrono::sys_days monday =
      fourth - (chrono::weekday(fourth) - chrono::Monday) + chrono::weeks(week.value - 1);
  return either_way(static_cast<double>(monday.time_since_epoch().count()) * seconds_per_day);
}

/// "2024-01-31", "2024-Jan-31", "2024年1月31日", "2024/01", "2024M01" or "2024-Q1", after the year.
DateMeanings take_after_year(Cursor& at, Number year) {
  if (at.take_word({"年", "년"})) {
    at.skip(" ");
    const Number month = at.number();
    const int known = at.take_word({"月", "월"}) ? month.value : 0;
    at.skip(" ");
    if (at.has_ended()) {
      return month_at(at, year.value, known);
    }
    const Number day = at.number();
    return either_way(at.take_word({"日", "일"}) ? midnight(year.value, known, day.value)
                                                 : std::nullopt);
  }
  const char separator = at.take("-/. ");
  at.skip(separator == '.' ? " " : "");
  if (at.take_word({"q"})) {
    const int month = first_month_of(at.number());
    return month_at(at, year.recent_year(), month);
  }
  if (at.take_word({"w"})) {
    return take_week(at, year.recent_year());
  }
  const bool says_month = at.take_word({"m"});
  const std::string_view name = year.recent_year() < 0 ? "" : at.word();
  const Number month = name.empty() ? at.number() : Number{month_named(name), 2};
  if (at.has_ended()) {
    const bool is_month = says_month || !name.empty() ||
                          (month.digits == 2 && (separator == '-' || separator == '/'));
    return month_at(at, year.recent_year(), is_month ? month.value : 0);
  }
  if (separator == 0 || (separator == ' ' && name.empty()) || at.take({&separator, 1}) == 0) {
    return {};
  }
  at.skip(separator == '.' ? " " : "");
  const Number day = at.number();
  at.take(separator == '.' ? "." : "");
  return either_way(month.is_short() && day.is_short()
                        ? midnight(year.value, month.value, day.value)
                        : std::nullopt);
}

/// "31/01/24", "31. 1. 2024" or "01/2024", after the first number and its separator.
DateMeanings take_numbers(Cursor& at, Number first, char separator) {
  const Number second = at.number();
  if (second.digits == 4 && separator != '.') {
    return month_at(at, second.recent_year(), first.value);
  }
  if (!second.is_short() || at.take({&separator, 1}) == 0) {
    return {};
  }
  at.skip(separator == '.' ? " " : "");
  const Number third = at.number();
  // "1.2.10" is more likely a version.
  if (separator != '/' && first.digits + second.digits + third.digits < 6) {
    return {};
  }
  const std::optional<double> day_first = midnight(third.year(), second.value, first.value);
  return {day_first,
          separator == '.' ? day_first : midnight(third.year(), first.value, second.value),
          no_offset, false, separator == '.'};
}

DateMeanings take_day(Cursor& at) {
  if (at.take_word({"q"})) {
    const int month = first_month_of(at.number(1));
    at.take(" -/");
    const int year = at.number().recent_year();
    return month_at(at, year, month);
  }
  if (const std::string_view month = at.word(); !month.empty()) {
    return take_after_month(at, month);
  }
  if (at.rest().find_first_not_of("0123456789") == 8) {  // As in "20240131T1230".
    const Number year = at.number(4);
    const Number month = at.number(2);
    return either_way(midnight(year.recent_year(), month.value, at.number(2).value));
  }
  const Number first = at.number();
  if (!first.is_short()) {
    return first.digits == 4 ? take_after_year(at, first) : DateMeanings();
  }
  const char separator = at.take("-/. ");
  at.skip(separator == '.' ? " " : "");
  if (!at.has_ended() && is_letter(at.rest()[0])) {
    return take_after_day(at, first);
  }
  return separator == 0 || separator == ' ' ? DateMeanings() : take_numbers(at, first, separator);
}

/// What parts the hours from the minutes: ':', 'h' as in "16h45" and "16 h 45", '.', or 0.
char take_clock_mark(Cursor& at) {
  if (const char mark = at.take(":.")) {
    return mark;
  }
  Cursor ahead = at;
  ahead.skip(" ");
  const bool has_letter = ahead.take("hH") != 0;
  ahead.skip(" ");
  if (!has_letter || ahead.has_ended()) {
    return 0;
  }
  at = ahead;
  return 'h';
}

/// "12:30:45.5", "1:05 PM", "9am", "16h45" or "16.45 Uhr". After a day, "1230" and "12.30" too.
std::optional<double> take_clock(Cursor& at, bool follows_day) {
  const std::size_t digits = std::ranges::find_if_not(at.rest(), is_digit) - at.rest().begin();
  const bool is_compact = follows_day && (digits == 4 || digits == 6);
  Number hours = at.number(is_compact ? 2 : 3);
  const char mark = is_compact ? ':' : take_clock_mark(at);
  const bool has_minutes = mark != 0;
  const Number minutes = has_minutes ? at.number(2) : Number{0, 2};
  const bool has_seconds = is_compact ? digits == 6 : has_minutes && at.take({&mark, 1}) != 0;
  const Number seconds = has_seconds ? at.number(2) : Number{0, 2};
  const Number fraction = has_seconds && at.take(".,") != 0 ? at.number(9) : Number();
  at.skip(" ");
  const bool is_morning = at.take_word({"am", "a.m.", "a. m."});
  const bool has_half = is_morning || at.take_word({"pm", "p.m.", "p. m."});
  // "8.30" and "8.30 h" are numbers.
  const bool says_clock = has_half || at.take_word({"uhr", "uur"}) || follows_day;
  if (mark == '.' && !says_clock) {
    return std::nullopt;
  }
  at.take_word({"h", "hrs"});
  const int most_hours = has_half ? 12 : follows_day ? 24 : 999;
  if (hours.digits == 0 || hours.value > most_hours || (!has_minutes && !has_half) ||
      minutes.digits != 2 || minutes.value > 59 || seconds.digits != 2 || seconds.value > 60) {
    return std::nullopt;
  }
  hours.value = has_half ? hours.value % 12 + (is_morning ? 0 : 12) : hours.value;
  return hours.value * 3600 + minutes.value * 60 + seconds.value +
         (fraction.digits == 0 ? 0 : fraction.value / std::pow(10.0, fraction.digits));
}

/// The offset that all the rest of the cell gives to `clock`. Nothing if that is no zone.
std::optional<float> take_zone(Cursor& at, double clock) {
  at.skip(" ");
  if (at.has_ended()) {
    return no_offset;
  }
  const bool is_utc = at.take_word({"z", "utc", "gmt"});
  const char sign = at.take("+-");
  const Number hours = sign != 0 ? at.number(2) : Number{0, 2};
  at.take(sign != 0 ? ":" : "");
  const Number minutes = at.number(2);
  at.skip(" ");
  const bool is_bracketed = at.take("[(") != 0;
  const std::string_view name = at.rest().substr(0, at.rest().size() - (is_bracketed ? 1 : 0));
  if (hours.digits == 0 || hours.value > 23 || minutes.digits == 1 || minutes.value > 59 ||
      (sign == 0 && minutes.digits > 0)) {
    return std::nullopt;
  }
  if (!is_utc && sign == 0) {
    return offset_of_zone(name, clock);
  }
  // A name may follow the offset, as in "+01:00[Europe/Paris]".
  const bool has_ended = name.empty() || is_bracketed || offset_of_zone(name, clock);
  return has_ended ? std::optional((sign == '-' ? -60 : 60) * (hours.value * 60 + minutes.value))
                   : std::nullopt;
}

DateMeanings take_date(Cursor at) {
  DateMeanings date = take_day(at);
  if (!date.any() || at.has_ended()) {
    return date;
  }
  const bool is_apart = at.take("Tt ,:_") != 0;
  at.skip(" ");
  at.take_word({"at"});
  at.skip(" ");
  const std::optional<double> time = is_apart ? take_clock(at, true) : std::nullopt;
  const std::optional<float> offset = time ? take_zone(at, *date.any() + *time) : std::nullopt;
  if (!offset) {
    return {};
  }
  date.offset = *offset;
  for (std::optional<double>* const day : {&date.day_first, &date.month_first}) {
    const double moment = day->value_or(NAN) + *time - (std::isnan(*offset) ? 0 : *offset);
    *day = is_in_calendar(moment) ? std::optional(moment) : std::nullopt;
  }
  return date;
}

chrono::sys_days day_of(double seconds) {
  return chrono::sys_days(chrono::days(std::llround(std::floor(seconds / seconds_per_day))));
}

double time_of_day(double seconds) {
  return seconds - std::floor(seconds / seconds_per_day) * seconds_per_day;
}

/// A number without a unit, in which a point or a comma is a decimal mark. Otherwise NaN.
double bare_number(std::string_view cell) {
  const NumberMeanings number(cell);
  return number.any() != nullptr && number.any()->unit.empty()
             ? number.value(number.doubtful_mark())
             : NAN;
}

}  // namespace

DateMeanings parse_date(std::string_view cell) {
  if (cell.size() > longest_date) {
    return {};
  }
  TextRoom room;
  Cursor at(trimmed(with_plain_digits(cell, room)));
  const DateMeanings date = take_date(at);
  const std::string_view weekday = date.any() ? "" : at.word();
  if (weekday.empty()) {
    return date;
  }
  at.skip("., ");
  const DateMeanings after_weekday = take_date(at);
  return after_weekday.any() && !after_weekday.is_month && is_weekday(weekday) ? after_weekday
                                                                               : DateMeanings();
}

DateMeanings parse_compact_date(std::string_view cell) {
  // A program that took it for a number may have written "20240131.0" or "20,240,131".
  Digits room;
  if (cell.size() >= 8 && !std::ranges::all_of(cell, is_digit)) {
    const double number = bare_number(cell);
    cell = number >= 1e7 ? number_text(number, room) : "";
  }
  Cursor at(cell);
  if (cell.size() == 7 && cell[2] == '.') {
    const Number month = at.number();
    at.take(".");
    const int year = at.number().recent_year();
    return month_at(at, year, month.value);
  }
  if (cell.size() % 2 != 0 || cell.size() < 6 || cell.size() > 14 ||
      !std::ranges::all_of(cell, is_digit)) {
    return {};
  }
  const Number year = at.number(4);
  const Number month = at.number(2);
  if (at.has_ended()) {
    return month_at(at, year.recent_year(), month.value);
  }
  const Number day = at.number(2);
  if (cell.size() == 8 && month.value > 12) {
    const int last = Number{month.value * 100 + day.value, 4}.recent_year();
    return {midnight(last, year.value % 100, year.value / 100),
            midnight(last, year.value / 100, year.value % 100)};
  }
  const std::optional<double> start = midnight(year.recent_year(), month.value, day.value);
  const std::optional<double> time = at.has_ended() ? 0 : take_clock(at, true);
  return either_way(start && time ? std::optional(*start + *time) : std::nullopt);
}

DateMeanings parse_known_date(std::string_view cell) {
  for (const auto parse : {parse_date, parse_compact_date}) {
    if (const DateMeanings date = parse(cell); date.any()) {
      return date;
    }
  }
  constexpr double serial_of_1970 = 25'569;
  const double number = bare_number(cell);
  // A smaller number may be a year, and one between the two ranges may be a mistyped 20240131.
  if (number >= 3000 && number < 110'000) {
    return either_way(std::round((number - serial_of_1970) * seconds_per_day));
  }
  if (number >= 1e8 && number < 1e13) {
    const double seconds = number < 1e10 ? number : number / 1000;
    return {seconds, seconds, 0};
  }
  return {};
}

std::optional<double> parse_number_or_date(std::string_view cell) {
  if (const std::optional<double> number = parse_number(cell)) {
    return number;
  }
  const DateMeanings date = parse_date(cell);
  return date.has_two() ? std::nullopt : date.any();
}

std::optional<double> parse_time(std::string_view cell) {
  TextRoom room;
  Cursor at(trimmed(with_plain_digits(cell.substr(0, longest_date), room)));
  const std::optional<double> time = take_clock(at, false);
  // "9:00-10:00" is a span, so only a time with seconds may be behind UTC.
  const bool is_span = at.rest().starts_with('-') && std::ranges::count(cell, ':') < 3;
  return time && !is_span && take_zone(at, 0) ? time : std::nullopt;
}

std::optional<double> parse_known_time(std::string_view cell) {
  if (const std::optional<double> time = parse_time(cell)) {
    return time;
  }
  const double share = bare_number(cell);
  return share >= 0 && share < 1 ? std::optional(std::round(share * seconds_per_day))
                                 : std::nullopt;
}

bool is_in_calendar(double seconds) {
  return seconds >= -62'167'219'200.0 && seconds < 253'402'300'800.0;
}

std::string time_text(double seconds) {
  if (std::isnan(seconds)) {
    return {};
  }
  const std::int64_t micros = std::llround(seconds * 1e6);
  const std::int64_t whole = micros / 1'000'000;
  const std::string clock = text("{:02}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
  return micros % 1'000'000 == 0 ? clock : text("{}.{:06}", clock, micros % 1'000'000);
}

std::string date_text(double seconds) {
  if (std::isnan(seconds)) {
    return {};
  }
  const chrono::year_month_day date(day_of(seconds));
  const double time = std::min(time_of_day(seconds), seconds_per_day - 1e-6);
  const std::string day =
      text("{:04}-{:02}-{:02}", int{date.year()}, unsigned{date.month()}, unsigned{date.day()});
  return time < 5e-7 ? day : text("{}T{}", day, time_text(time));
}

double calendar_value(double seconds, Feature::Period period) {
  if (!is_in_calendar(seconds)) {
    return NAN;
  }
  switch (period) {
    case Feature::Period::month:
      return unsigned{chrono::year_month_day(day_of(seconds)).month()};
    case Feature::Period::day_of_month:
      return unsigned{chrono::year_month_day(day_of(seconds)).day()};
    case Feature::Period::weekday:
      return chrono::weekday(day_of(seconds)).iso_encoding();
    default:
      return std::floor(time_of_day(seconds) / 3600);
  }
}

}  // namespace tensorlite::detail
