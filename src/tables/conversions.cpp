// Columns as another kind, or under other spellings.

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "core/fail.h"
#include "tables/cells/cell_reader.h"
#include "tables/cells/cells.h"
#include "tables/cells/dates.h"
#include "tables/files/reading.h"
#include "tables/table_data.h"

namespace tensorlite::detail {
namespace {

bool is_too_large(double number) { return std::abs(number) > largest_number; }

Table with_columns(const Table& table, std::vector<Column> columns) {
  return TableAccess::make_table(std::move(columns), table.rows(), TableAccess::origin(table));
}

}  // namespace

std::string text_of(ColumnKind kind, double number) {
  return kind == ColumnKind::date   ? date_text(number)
         : kind == ColumnKind::time ? time_text(number)
                                    : number_text(number);
}

Column as_numeric(const Table& table, std::string_view name) {
  const Column& column = table.column(name);
  if (column.kind() != ColumnKind::categorical) {
    return column;
  }
  std::vector<std::optional<double>> parsed(column.categories().size());
  std::ranges::transform(column.categories(), parsed.begin(), parse_number_or_date);
  std::vector<double> numbers;
  numbers.reserve(column.size());
  for (const std::int32_t code : column.codes()) {
    if (code >= 0 && !parsed[code]) {
      fail_at_cell(table, column, std::ssize(numbers), "is not a number. Correct or empty it.");
    }
    numbers.push_back(code < 0 ? std::numeric_limits<double>::quiet_NaN() : *parsed[code]);
  }
  return {column.name(), std::move(numbers)};
}

Column as_finite(const Table& table, std::string_view name) {
  Column column = as_numeric(table, name);
  const std::span<const double> numbers = column.numbers();
  const auto found = std::ranges::find_if(numbers, is_too_large);
  if (found != numbers.end()) {
    fail_at_cell(table, column, found - numbers.begin(),
                 std::isinf(*found) ? "is not a finite number. Correct or empty it."
                                    : "is too large to compute with. Correct or empty it.");
  }
  return column;
}

Column as_input(const Table& table, std::string_view name) {
  Column column = as_numeric(table, name);
  if (std::ranges::none_of(column.numbers(), is_too_large)) {
    return column;
  }
  ColumnData data = TableAccess::data(column);
  std::ranges::replace_if(data.numbers, is_too_large, NAN);
  return TableAccess::make_column(std::move(data), TableAccess::reading(column));
}

Column as_categorical(const Table& table, std::string_view name) {
  const Column& column = table.column(name);
  if (column.kind() == ColumnKind::categorical) {
    return column;
  }
  ColumnData data{.name = column.name(), .kind = ColumnKind::categorical};
  std::unordered_map<double, std::int32_t> codes;
  data.codes.reserve(column.size());
  for (const double number : column.numbers()) {
    if (std::isnan(number)) {
      data.codes.push_back(-1);
      continue;
    }
    const auto [entry, is_new] = codes.try_emplace(number, data.categories.size());
    if (is_new) {
      data.categories.push_back(text_of(column.kind(), number));
    }
    data.codes.push_back(entry->second);
  }
  return TableAccess::make_column(std::move(data));
}

Column as_labels(const Table& table, std::string_view name) {
  const Column& column = table.column(name);
  const std::optional<Column>& written = TableAccess::data(column).written;
  if (!written) {
    return as_categorical(table, name);
  }
  const NamedMissing missing(column.format().missing);
  return respelled(*written, [&](std::string_view cell) {
    return missing.has(cell) || is_missing(cell) ? std::string_view() : cell;
  });
}

Column renamed(const Column& column, std::string name) {
  ColumnData data = TableAccess::data(column);
  data.name = std::move(name);
  return TableAccess::make_column(std::move(data), TableAccess::reading(column));
}

Column respelled(const Column& column,
                 const std::function<std::string_view(const std::string&)>& spelling) {
  const std::vector<std::string>& old = column.categories();
  if (std::ranges::all_of(old, [&](const std::string& each) { return spelling(each) == each; })) {
    return column;
  }
  Dictionary categories;
  std::vector<std::int32_t> codes{-1};
  for (const std::string& each : old) {
    const std::string_view fresh = spelling(each);
    codes.push_back(fresh.empty() ? -1 : categories.add(fresh));
  }
  return TableAccess::make_column({.name = column.name(),
                                   .kind = ColumnKind::categorical,
                                   .codes = by_code(column, codes),
                                   .categories = std::move(categories).release()},
                                  TableAccess::reading(column));
}

Column without_numbers(const Column& column, const std::vector<double>& missing) {
  if (missing.empty()) {
    return column;
  }
  ColumnData data = TableAccess::data(column);
  std::ranges::replace_if(
      data.numbers, [&](double x) { return std::ranges::count(missing, x) > 0; }, NAN);
  return TableAccess::make_column(std::move(data), TableAccess::reading(column));
}

Table with_names(const Table& table, const std::vector<std::string>& wanted,
                 const WarningCallback& warn) {
  if (std::ranges::all_of(wanted,
                          [&](auto& name) { return name.empty() || table.has_column(name); })) {
    return table;
  }
  std::vector<Column> columns = table.columns();
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), &Column::name);
  for (const std::string& sentence : rename_alike(names, wanted)) {
    if (warn) {
      warn(text("{}: {}", source_name(table), sentence));
    }
  }
  for (std::size_t c = 0; c < columns.size(); ++c) {
    columns[c] = names[c] == columns[c].name() ? columns[c] : renamed(columns[c], names[c]);
  }
  return with_columns(table, std::move(columns));
}

Table as_first_version(const Table& table) {
  std::vector<Column> columns = table.columns();
  for (Column& column : columns) {
    const std::shared_ptr<const Reading>& reading = TableAccess::reading(column);
    if (!reading || (!reading->is_float32 && !TableAccess::data(column).written &&
                     reading->format.time_zone.empty())) {
      continue;
    }
    Reading first = *reading;
    first.format.time_zone.clear();
    ColumnData data = TableAccess::data(column);
    data.written.reset();
    if (reading->is_float32 && column.kind() == ColumnKind::numeric) {
      std::ranges::transform(data.numbers, data.numbers.begin(),
                             [](double x) { return static_cast<float>(x); });
    }
    column = TableAccess::make_column(std::move(data), std::make_shared<const Reading>(first));
  }
  return with_columns(table, std::move(columns));
}

}  // namespace tensorlite::detail
