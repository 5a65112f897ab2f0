#include "tables/files/verdict.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "tables/cells/unicode.h"
#include "tables/files/column_kind.h"

namespace tensorlite::detail {
namespace {

constexpr std::string_view name_the_mark =
    "Say which is the decimal mark (--decimal . or --decimal ,)";
constexpr std::string_view name_the_order = "Say which (--date-order dmy or --date-order mdy).";

/// The one thing that all the files agree on, or nothing.
std::string unanimous(const std::set<std::string>& answers) {
  return answers.size() == 1 ? *answers.begin() : "";
}

/// The mark that a column's own cells show, or 0. Throws Error if they show both.
char own_decimal(const MarkSorts& own) {
  if (own.with_point.cells > 0 && own.with_comma.cells > 0) {
    const bool has_more_points = own.with_point.cells >= own.with_comma.cells;
    refuse_any(
        has_more_points ? own.with_comma : own.with_point,
        text("has another decimal mark than {} in the same column. Use one throughout, or {}.",
             (has_more_points ? own.with_point : own.with_comma).examples[0], keep_as_text));
  }
  return own.with_comma.cells > 0 ? ',' : own.with_point.cells > 0 ? '.' : '\0';
}

/// A program that writes 12.500 for twelve and a half also writes 950.000, not 950.
bool looks_grouped(const MarkSorts& own) { return own.has_whole && own.has_final_zero; }

std::string time_zone_of(const Sorts& sorts) {
  if (std::ranges::count(sorts.offsets, 0, &SeenOffset::offset) == std::ssize(sorts.offsets)) {
    return {};
  }
  return zone_with(sorts.offsets).value_or(std::string(local_zone));
}

std::string judge_categories(const RawColumn& column, const Sorts& sorts, Reading& reading) {
  reading.has_codes = has_codes(sorts);
  TextRoom room;
  for (const std::string& cell : sorts.with_loose_accents.texts()) {
    const std::string_view joined = composed(cell, room);
    if (is_ascii(joined) || sorts.with_joined_accents.contains(hash_text(joined))) {
      reading.respelled.emplace(cell, joined);
    }
  }
  return column.wanted ? "" : doubt_about_categories(sorts).value_or("");
}

}  // namespace

void Verdict::Evidence::add(const Evidence& more) {
  has_point = has_point || more.has_point;
  for (const auto name :
       {&Evidence::with_comma, &Evidence::new_point, &Evidence::new_comma, &Evidence::new_order}) {
    this->*name = (this->*name).empty() ? more.*name : this->*name;
  }
  has_sure_comma = has_sure_comma || more.has_sure_comma;
  has_day_first = has_day_first || more.has_day_first;
  has_month_first = has_month_first || more.has_month_first;
}

std::string Verdict::Evidence::order() const {
  return has_day_first == has_month_first ? "" : has_day_first ? "dmy" : "mdy";
}

Verdict::Verdict(const RawBlocks& blocks, const Census& census, const std::vector<char>& delimiters)
    : blocks_(blocks),
      options_(blocks.options()),
      columns_(blocks.columns()),
      census_(census),
      delimiters_(delimiters),
      files_(delimiters.size()) {
  for (std::size_t c = 0; c < columns_.size(); ++c) {
    kinds_.push_back(kind_of(columns_[c], census.sorts(c)));
    for (std::size_t file = 0; file < files_.size(); ++file) {
      files_[file].add(evidence(c, file));
    }
  }
  for (std::size_t file = 0; file < files_.size(); ++file) {
    dialects_[delimiters[file]].add(files_[file]);
  }
}

MarkSorts Verdict::marks(std::size_t column, std::size_t file) const {
  const RawColumn& raw = columns_[column];
  if (raw.is_text) {
    const auto& files = census_.sorts(column).files;
    const auto found = files.find(static_cast<std::int64_t>(file));
    return found == files.end() ? MarkSorts() : found->second;
  }
  // Plain numbers are left so only if nothing is to be said about them.
  const RawColumn::Points points =
      file < raw.points.size() ? raw.points[file] : RawColumn::Points();
  MarkSorts own;
  own.with_point.cells = points.has_sure ? 1 : 0;
  own.with_either.cells = points.has_unsure ? 1 : 0;
  own.doubtful_mark = points.has_unsure ? '.' : '\0';
  own.has_whole = points.has_whole;
  own.has_final_zero = points.has_final_zero;
  return own;
}

Verdict::Evidence Verdict::evidence(std::size_t column, std::size_t file) const {
  const MarkSorts own = marks(column, file);
  const std::string& name = columns_[column].name;
  const ColumnFormat* const format = columns_[column].format;
  Evidence found;
  if (kinds_[column] == ColumnKind::numeric) {
    found.has_point = own.with_point.cells > 0;
    found.with_comma = own.with_comma.cells > 0 ? name : "";
    const bool had_decimals = format != nullptr && !format->decimal.empty();
    found.has_sure_comma = own.with_comma.cells > 0 && (had_decimals || !own.commas_could_be_lists);
  } else if (kinds_[column] == ColumnKind::date) {
    found.has_day_first = own.day_first.cells > 0;
    found.has_month_first = own.month_first.cells > 0;
  }
  if (format != nullptr) {
    found.new_point = found.has_point && format->decimal == "," ? name : "";
    found.new_comma = format->decimal != "," ? found.with_comma : "";
    const bool are_known = !found.order().empty() && !format->date_order.empty();
    found.new_order = are_known && found.order() != format->date_order ? name : "";
  }
  return found;
}

std::string Verdict::against_presumed(std::size_t column, std::size_t file,
                                      const MarkSorts& own) const {
  const char known = presumed(column, file, own.doubtful_mark);
  if (known == 0 || own.with_point.cells + own.with_comma.cells > 0 ||
      known == decimal_by_range(*columns_[column].format, own.doubtful_mark)) {
    return {};
  }
  return known == '.' ? files_[file].new_comma : files_[file].new_point;
}

char Verdict::presumed(std::size_t column, std::size_t file, char mark) const {
  const ColumnFormat* const format = columns_[column].format;
  return format == nullptr ? '\0' : presumed_decimal(*format, mark, delimiters_[file]);
}

char Verdict::decimal_elsewhere(std::size_t file, const MarkSorts& own) const {
  const char delimiter = delimiters_[file];
  for (const Evidence* const others : {&files_[file], &dialects_.at(delimiter)}) {
    if (others->has_point && others->with_comma.empty()) {
      return '.';
    }
    // Commas that may be lists, or that stand in a file of commas, speak for their column alone.
    if (!others->has_point && !others->with_comma.empty()) {
      return others->has_sure_comma && delimiter != ',' ? ',' : '\0';
    }
    if (others->has_point) {
      break;
    }
  }
  const char usual = usual_decimal(own.doubtful_mark, delimiter);
  return usual == own.doubtful_mark && looks_grouped(own) ? '\0' : usual;
}

bool Verdict::doubts_points(std::size_t column) const {
  for (std::size_t file = 0; file < files_.size() && !columns_[column].is_text; ++file) {
    const MarkSorts own = marks(column, file);
    const bool is_sure = own.with_point.cells > 0;
    if (!options_.decimal.empty()) {
      if (options_.decimal == "," && (is_sure || own.doubtful_mark != 0)) {
        return true;
      }
    } else if (own.doubtful_mark != 0) {
      const char known = presumed(column, file, '.');
      const char mark = known != 0 ? known : is_sure ? '.' : decimal_elsewhere(file, own);
      if (mark != '.' || !against_presumed(column, file, own).empty()) {
        return true;
      }
    }
  }
  return false;
}

/// 0 if the file shows none and needs none.
char Verdict::decimal(std::size_t column, std::size_t file, const MarkSorts& own) const {
  const std::vector<std::string>& types = columns_[column].stored_types;
  const bool has_strings = !types.empty() && types[file] == stored_text;
  if (delimiters_[file] == 0 && own.with_comma.cells == 0 && !has_strings) {
    return '\0';  // Its numbers were not written as text.
  }
  if (!options_.decimal.empty()) {
    const char given = options_.decimal[0];
    refuse_any(given == '.' ? own.with_comma : own.with_point,
               text("is not a number if the decimal mark is '{}' (--decimal). Correct it, or {}.",
                    given, keep_as_text));
    return given;
  }
  const char shown_mark = own_decimal(own);
  if (own.doubtful_mark == 0) {
    return shown_mark;
  }
  // Each row must be read as it would be alone.
  if (const char known = presumed(column, file, own.doubtful_mark)) {
    if (shown_mark != 0 && shown_mark != known) {
      refuse_any(own.with_either,
                 text("has the decimal mark '{}' if it is read as in training, but {} in the same "
                      "column has '{}'. {}.",
                      known, (shown_mark == '.' ? own.with_point : own.with_comma).examples[0],
                      shown_mark, name_the_mark));
    }
    if (const std::string other = against_presumed(column, file, own); !other.empty()) {
      refuse_any(own.with_either,
                 text("has the decimal mark '{}' if it is read as in training, but column {} now "
                      "has '{}'. {}.",
                      known, shown(other), other_mark(known), name_the_mark));
    }
    return known;
  }
  const std::vector<UnitSorts>& units = census_.sorts(column).units;
  if (shown_mark == 0 && looks_grouped(own) && !units.empty() && is_currency(units[0].unit)) {
    return other_mark(own.doubtful_mark);
  }
  const char mark = shown_mark != 0 ? shown_mark : decimal_elsewhere(file, own);
  if (mark == 0) {
    const std::string& other = files_[file].with_comma;
    refuse_any(own.with_either,
               text("could have a decimal mark or a separator of thousands. {}.{}", name_the_mark,
                    other.empty() ? ""
                                  : text(" If the commas in column {} are not decimal ones, {}.",
                                         shown(other), keep_as_text)));
  }
  return mark;
}

std::string Verdict::judge_numbers(std::size_t column, Reading& reading) const {
  const std::vector<UnitSorts>& units = census_.sorts(column).units;
  std::set<std::string> decimals;
  std::set<std::string> delimiters;
  std::string doubt;
  bool has_thousands = !options_.decimal.empty();
  for (std::size_t file = 0; file < files_.size(); ++file) {
    const MarkSorts own = marks(column, file);
    const char mark = decimal(column, file, own);
    reading.marks.push_back({.decimal = mark == 0 ? '.' : mark});
    if (mark == 0) {
      continue;
    }
    decimals.emplace(1, mark);
    delimiters.emplace(delimiters_[file] == 0 ? 0 : 1, delimiters_[file]);
    has_thousands = has_thousands || (mark == '.' ? own.comma_groups : own.point_groups);
    if (own.doubtful_mark != 0 && own.with_point.cells + own.with_comma.cells == 0) {
      reading.doubtful_mark = own.doubtful_mark;
      if (own.doubtful_mark == ',' && mark == '.' && !files_[file].has_point &&
          options_.decimal.empty()) {
        doubt = text(
            "has numbers such as {}, whose comma is read as one of thousands. If it is a decimal "
            "comma, say so (--decimal ,).",
            own.with_either.examples[0]);
      }
    }
  }
  ColumnFormat& format = reading.format;
  format.decimal = unanimous(decimals);
  format.delimiter = delimiters.contains(";") ? ";" : unanimous(delimiters);
  if (format.decimal.empty() || !options_.decimal.empty()) {
    reading.doubtful_mark = '\0';
  }
  if (has_thousands && !format.decimal.empty()) {
    format.thousands = other_mark(format.decimal[0]);
  }
  for (const UnitSorts& each : units) {  // "USD" says more than "$".
    format.unit = format.unit.empty() || each.has_word ? each.unit : format.unit;
  }
  return format.unit == "%" ? "has percentages, which are read as shares: 4% is 0.04." : doubt;
}

/// Empty if the file shows none and needs none.
std::string Verdict::date_order(std::size_t column, std::size_t file, const MarkSorts& own) const {
  const std::string& given = options_.date_order;
  std::string order = !given.empty()                                ? given
                      : own.day_first.cells > own.month_first.cells ? "dmy"
                      : own.month_first.cells > 0                   ? "mdy"
                                                                    : "";
  const auto first_in = [](const std::string& each) { return each == "dmy" ? "day" : "month"; };
  if (!order.empty()) {
    refuse_any(
        order == "dmy" ? own.month_first : own.day_first,
        text("is not a date if the {} comes first, as {} says. Correct it, or {}.", first_in(order),
             given.empty() ? "the rest of the column" : "--date-order", keep_as_text));
  }
  const ColumnFormat* const format = columns_[column].format;
  if (given.empty() && format != nullptr && !format->date_order.empty() &&
      own.either_first.cells > 0) {
    // Each row must be read as it would be alone.
    if (!order.empty() && order != format->date_order) {
      refuse_any(own.either_first,
                 text("has the {} first if it is read as in training, but {} in the same column "
                      "has the {} first. {}",
                      first_in(format->date_order),
                      (order == "dmy" ? own.day_first : own.month_first).examples[0],
                      first_in(order), name_the_order));
    }
    if (order.empty() && !files_[file].new_order.empty()) {
      refuse_any(own.either_first,
                 text("has the {} first if it is read as in training, but the order in column {} "
                      "has changed since. {}",
                      first_in(format->date_order), shown(files_[file].new_order), name_the_order));
    }
    return format->date_order;
  }
  for (const std::string& other : {files_[file].order(), dialects_.at(delimiters_[file]).order(),
                                   options_.likely_date_order}) {
    order = order.empty() && own.either_first.cells > 0 ? other : order;
  }
  if (order.empty()) {
    refuse_any(own.either_first, text("could have the day or the month first. {}", name_the_order));
  }
  return order;
}

std::string Verdict::judge_dates(std::size_t column, Reading& reading) const {
  const Sorts& sorts = census_.sorts(column);
  std::set<std::string> orders;
  std::string doubt;
  for (std::size_t file = 0; file < files_.size(); ++file) {
    const MarkSorts own = marks(column, file);
    if (options_.date_order == "mdy" && !own.has_late_dotted_day) {
      refuse_any(own.dotted,
                 "has dots, and such a date is read with the day first, but --date-order says the "
                 "month. Leave that out, or write the column's dates with slashes.");
    }
    const std::string order = date_order(column, file, own);
    reading.marks.push_back({.is_day_first = order != "mdy"});
    if (!order.empty()) {
      orders.insert(order);
    }
    if (own.either_first.cells > 0 && options_.date_order.empty()) {
      reading.has_doubtful_dates = true;
      if (own.day_first.cells + own.month_first.cells == 0 &&
          dialects_.at(delimiters_[file]).order().empty() && files_[file].order().empty()) {
        doubt = text(
            "has dates such as {}, read with the {} first. If that is wrong, say so "
            "(--date-order).",
            own.either_first.examples[0], order == "mdy" ? "month" : "day");
      }
    }
  }
  reading.format.date_order = unanimous(orders);
  reading.format.time_zone = time_zone_of(sorts);
  if (sorts.late_short_year.cells > 0) {
    return text(
        "has years of two digits, which are read as 1969 to 2068, so {} is after 2039. If it is "
        "not, write the years in full.",
        sorts.late_short_year.examples[0]);
  }
  return doubt;
}

Readings Verdict::readings(std::vector<std::string>& warnings) const {
  const std::string source = blocks_.source();
  Readings readings;
  for (std::size_t c = 0; c < columns_.size(); ++c) {
    const RawColumn& column = columns_[c];
    const ColumnKind kind = kinds_[c];
    refuse_strays(column, census_.sorts(c), kind);
    Reading reading{.format = {.name = column.name, .kind = kind},
                    .is_void = column.is_void(),
                    .is_also_text = column.is_also_text,
                    .is_float32 = column.is_float32,
                    .is_target = column.is_target,
                    .was_given = column.format != nullptr};
    std::string doubt = kind == ColumnKind::numeric ? judge_numbers(c, reading)
                        : kind == ColumnKind::date  ? judge_dates(c, reading)
                        : kind == ColumnKind::time
                            ? ""
                            : judge_categories(column, census_.sorts(c), reading);
    reading.marks.resize(column.is_text ? files_.size() : 0);
    if (column.format != nullptr) {
      reading.format = *column.format;
      doubt = census_.sorts(c).late_short_year.cells > 0 ? doubt : "";
    }
    reading.format.missing = column.missing.spellings();
    reading.stored_type = unanimous({column.stored_types.begin(), column.stored_types.end()});
    if (!column.is_text && column.gathers_labels) {
      reading.labels = column.labels.texts();
    }
    if (!doubt.empty()) {
      warnings.push_back(text("{}: column {} {}", source, shown(column.name), doubt));
    }
    readings.push_back(std::make_shared<const Reading>(std::move(reading)));
  }
  if (!census_.units_row().empty() && options_.formats.empty()) {
    warnings.push_back(census_.units_row() +
                       ": the first row has none of its numbers. If it gives units, remove it.");
  }
  return readings;
}

}  // namespace tensorlite::detail
