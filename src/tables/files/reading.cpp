#include "tables/files/reading.h"

#include <algorithm>
#include <cmath>

#include "tables/cells/cell_reader.h"
#include "tables/cells/cells.h"
#include "tables/cells/local_numbers.h"
#include "tables/table_data.h"

namespace tensorlite::detail {
namespace {

Column categories(const Column& raw, const NamedMissing& missing,
                  std::shared_ptr<const Reading> reading) {
  const auto spelling = [&](const std::string& cell) -> std::string_view {
    if (missing.has(cell) || (reading->has_codes && is_missing(cell))) {
      return {};
    }
    const auto other = reading->respelled.find(cell);
    return other == reading->respelled.end() ? cell : other->second;
  };
  const Column column = respelled(raw, spelling);
  return TableAccess::with_reading(column, std::move(reading));
}

CellReader::Value value_of(std::string_view cell, ColumnKind kind, Reading::Marks marks,
                           const NamedMissing& missing) {
  if (missing.has(cell)) {
    return {NAN};
  }
  if (kind == ColumnKind::time) {
    return {parse_known_time(cell).value_or(NAN)};
  }
  if (kind == ColumnKind::date) {
    const DateMeanings date = parse_known_date(cell);
    return {date.in_order(marks.is_day_first).value_or(NAN), date.offset};
  }
  const NumberMeanings number(cell);
  const double value = number.any() == nullptr ? NAN : number.value(marks.decimal);
  return {missing.has(value) ? NAN : value};
}

Column from_text(const Column& raw, std::int64_t file, const NamedMissing& missing,
                 std::shared_ptr<const Reading> reading) {
  const ColumnKind kind = reading->format.kind;
  std::vector<double> numbers{NAN};
  std::vector<float> offsets{no_offset};
  for (const std::string& cell : raw.categories()) {
    const CellReader::Value value = value_of(cell, kind, reading->marks[file], missing);
    numbers.push_back(value.number);
    offsets.push_back(value.offset);
  }
  ColumnData data{.name = raw.name(), .kind = kind, .numbers = by_code(raw, numbers)};
  if (kind == ColumnKind::date) {
    data.offsets = by_code(raw, offsets);
  }
  if (reading->is_target ||
      (!reading->was_given && (kind != ColumnKind::numeric || !reading->format.unit.empty()))) {
    data.written = raw;
  }
  return TableAccess::make_column(std::move(data), std::move(reading));
}

Column interpreted(const Column& raw, std::int64_t file,
                   const std::shared_ptr<const Reading>& reading) {
  const NamedMissing missing(reading->format.missing);
  if (raw.kind() == ColumnKind::numeric) {
    return TableAccess::with_reading(without_numbers(raw, missing.numbers()), reading);
  }
  return reading->format.kind == ColumnKind::categorical ? categories(raw, missing, reading)
                                                         : from_text(raw, file, missing, reading);
}

Column written_copy(const Column& raw, const Reading& reading) {
  Column copy = renamed(raw, raw.name() + " (as written)");
  if (reading.stored_type.empty()) {
    return copy;
  }
  const Reading typed{
      .format = {.kind = copy.kind()}, .stored_type = reading.stored_type, .is_written_copy = true};
  return TableAccess::with_reading(copy, std::make_shared<const Reading>(typed));
}

}  // namespace

Table interpreted(const Table& raw, const Readings& readings) {
  const Origin& origin = TableAccess::origin(raw);
  std::vector<Column> columns;
  for (std::size_t c = 0; c < readings.size(); ++c) {
    const Column& column = raw.columns()[c];
    if (!readings[c]->is_void) {
      columns.push_back(interpreted(column, origin.first_file(), readings[c]));
    }
    if (readings[c]->is_also_text) {
      columns.push_back(written_copy(column, *readings[c]));
    }
  }
  return TableAccess::make_table(std::move(columns), raw.rows(), origin);
}

}  // namespace tensorlite::detail
