#include <tensorlite/core/creation.h>
#include <tensorlite/data/table.h>

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/cells/dates.h"
#include "tables/files/reading.h"
#include "tables/table_data.h"

namespace tensorlite {

using detail::ColumnData;
using detail::fail;
using detail::shown;
using detail::TableAccess;

namespace {

ColumnData from_texts(std::string name, const std::vector<std::string>& texts) {
  ColumnData data{.name = std::move(name), .kind = ColumnKind::categorical};
  detail::Dictionary dictionary;
  data.codes.reserve(texts.size());
  for (const std::string& text : texts) {
    if (!detail::is_utf8(text)) {
      fail("Column {}: row {} holds {}, which is not UTF-8. Convert the text first.",
           shown(data.name), data.codes.size(), shown(text));
    }
    data.codes.push_back(text.empty() ? -1 : dictionary.add(text));
  }
  data.categories = std::move(dictionary).release();
  return data;
}

void require_text(const Column& column, bool is_text) {
  if ((column.kind() == ColumnKind::categorical) != is_text) {
    fail("Column {}: it holds {}. Check kind() first.", shown(column.name()),
         is_text ? "numbers, not categories" : "text, not numbers");
  }
}

template <class T>
std::vector<T> take_values(const std::vector<T>& values, const std::vector<std::int64_t>& rows) {
  std::vector<T> taken(values.empty() ? 0 : rows.size());
  for (std::size_t i = 0; i < taken.size(); ++i) {
    taken[i] = values[rows[i]];
  }
  return taken;
}

Column take_rows(const Column& column, const std::vector<std::int64_t>& rows) {
  ColumnData data{.name = column.name(), .kind = column.kind()};
  if (column.kind() != ColumnKind::categorical) {
    const ColumnData& all = TableAccess::data(column);
    data.numbers = take_values(all.numbers, rows);
    data.offsets = take_values(all.offsets, rows);
    data.written = all.written ? std::optional(take_rows(*all.written, rows)) : std::nullopt;
    return TableAccess::make_column(std::move(data), TableAccess::reading(column));
  }
  const std::span<const std::int32_t> codes = column.codes();
  std::vector<std::int32_t> renumbered(column.categories().size(), -1);
  data.codes.reserve(rows.size());
  for (const std::int64_t row : rows) {
    const std::int32_t code = codes[row];
    if (code >= 0 && renumbered[code] < 0) {
      renumbered[code] = static_cast<std::int32_t>(data.categories.size());
      data.categories.push_back(column.categories()[code]);
    }
    data.codes.push_back(code < 0 ? -1 : renumbered[code]);
  }
  return TableAccess::make_column(std::move(data), TableAccess::reading(column));
}

/// One column from those of a table's parts.
class ColumnJoiner {
 public:
  void add(const Column& part, std::int64_t rows) {
    const ColumnData& from = TableAccess::data(part);
    data_.name = from.name;
    data_.kind = from.kind;
    reading_ = TableAccess::reading(part);
    append(data_.numbers, from.numbers, rows);
    append(data_.offsets, from.offsets, rows);
    if (from.kind == ColumnKind::categorical) {
      std::vector<std::int32_t> renumbered{-1};
      for (const std::string& category : from.categories) {
        renumbered.push_back(categories_.add(category));
      }
      append(data_.codes, detail::by_code(part, renumbered), rows);
    }
    if (from.written) {
      written_.resize(1);
      written_[0].add(*from.written, rows);
    }
  }

  Column finish() {
    data_.categories = std::move(categories_).release();
    data_.written = written_.empty() ? std::nullopt : std::optional(written_[0].finish());
    return TableAccess::make_column(std::move(data_), reading_);
  }

 private:
  template <class T>
  static void append(std::vector<T>& into, const std::vector<T>& more, std::int64_t rows) {
    into.reserve(more.empty() ? 0 : rows);
    into.insert(into.end(), more.begin(), more.end());
  }

  ColumnData data_;
  detail::Dictionary categories_;
  std::shared_ptr<const detail::Reading> reading_;
  std::vector<ColumnJoiner> written_;  // At most one.
};

std::shared_ptr<const detail::TableData> checked(detail::TableData data) {
  for (const Column& column : data.columns) {
    if (column.size() != data.rows) {
      fail("Table: column {} has {} rows and column {} has {}. Give every column the same number.",
           shown(column.name()), column.size(), shown(data.columns[0].name()), data.rows);
    }
    if (data.names.find(column.name()) >= 0 || !detail::is_utf8(column.name())) {
      fail("Table: the column name {} is repeated or is not UTF-8. Rename the column.",
           shown(column.name()));
    }
    data.names.add(column.name());
  }
  return std::make_shared<const detail::TableData>(std::move(data));
}

}  // namespace

Column::Column(std::string name, std::vector<double> numbers)
    : Column(TableAccess::make_column({.name = std::move(name), .numbers = std::move(numbers)})) {}

Column::Column(std::string name, const std::vector<std::string>& texts)
    : Column(TableAccess::make_column(from_texts(std::move(name), texts))) {}

Column Column::of_dates(std::string name, std::vector<double> seconds) {
  const auto found = std::ranges::find_if(
      seconds, [](double x) { return !std::isnan(x) && !detail::is_in_calendar(x); });
  if (found != seconds.end()) {
    fail(
        "Column {}: row {} holds {}, which is not in the years 0 to 9999. Give seconds since 1970.",
        shown(name), found - seconds.begin(), *found);
  }
  return TableAccess::make_column(
      {.name = std::move(name), .kind = ColumnKind::date, .numbers = std::move(seconds)});
}

Column Column::of_times(std::string name, std::vector<double> seconds) {
  constexpr double hours_1000 = 3'600'000;
  const auto found =
      std::ranges::find_if(seconds, [](double x) { return x < 0 || x >= hours_1000; });
  if (found != seconds.end()) {
    fail("Column {}: row {} holds {}, which is no time. Give seconds since midnight.", shown(name),
         found - seconds.begin(), *found);
  }
  return TableAccess::make_column(
      {.name = std::move(name), .kind = ColumnKind::time, .numbers = std::move(seconds)});
}

const std::string& Column::name() const { return data_->name; }

ColumnKind Column::kind() const { return data_->kind; }

ColumnFormat Column::format() const {
  ColumnFormat format = reading_ ? reading_->format : ColumnFormat{.kind = kind()};
  format.name = name();
  bool has_number = false;
  for (const double x : data_->numbers) {
    if (std::abs(x) <= detail::largest_number) {
      format.minimum = has_number ? std::min(format.minimum, x) : x;
      format.maximum = std::exchange(has_number, true) ? std::max(format.maximum, x) : x;
    }
  }
  return format;
}

std::int64_t Column::size() const { return std::ssize(data_->numbers) + std::ssize(data_->codes); }

std::int64_t Column::missing() const {
  return std::ranges::count_if(data_->numbers, [](double x) { return std::isnan(x); }) +
         std::ranges::count(data_->codes, -1);
}

std::string Column::text(std::int64_t row) const {
  if (row < 0 || row >= size()) {
    fail("Column {}: there is no row {} among {}. Rows count from 0.", shown(name()), row, size());
  }
  if (kind() != ColumnKind::categorical) {
    return detail::text_of(kind(), data_->numbers[row]);
  }
  return data_->codes[row] < 0 ? std::string() : data_->categories[data_->codes[row]];
}

std::span<const double> Column::numbers() const {
  require_text(*this, false);
  return data_->numbers;
}

const std::vector<std::string>& Column::categories() const {
  require_text(*this, true);
  return data_->categories;
}

std::span<const std::int32_t> Column::codes() const {
  require_text(*this, true);
  return data_->codes;
}

Table::Table(std::vector<Column> columns) {
  const std::int64_t rows = columns.empty() ? 0 : columns[0].size();
  data_ = checked({.columns = std::move(columns), .rows = rows});
}

std::int64_t Table::rows() const { return data_->rows; }

const std::vector<Column>& Table::columns() const { return data_->columns; }

bool Table::has_column(std::string_view name) const { return data_->names.find(name) >= 0; }

const Column& Table::column(std::string_view name) const {
  const std::int32_t index = data_->names.find(name);
  if (index < 0) {
    detail::fail_unknown_column(data_->origin.name(), name, data_->names.texts());
  }
  return data_->columns[index];
}

Table Table::take(const std::vector<std::int64_t>& rows) const {
  for (const std::int64_t row : rows) {
    if (row < 0 || row >= data_->rows) {
      fail("Table::take: there is no row {} among {}. Rows count from 0.", row, data_->rows);
    }
  }
  std::vector<Column> taken;
  taken.reserve(columns().size());
  for (const Column& column : columns()) {
    taken.push_back(take_rows(column, rows));
  }
  return TableAccess::make_table(std::move(taken), std::ssize(rows), data_->origin.take(rows));
}

Tensor Table::to_tensor(const std::vector<std::string>& names, DType dtype) const {
  const Tensor result = empty({rows(), std::ssize(names)}, float64);
  auto* const values = detail::elements_to_fill<double>(result);
  for (std::size_t c = 0; c < names.size(); ++c) {
    const Column column = detail::as_numeric(*this, names[c]);
    const std::span<const double> numbers = column.numbers();
    for (std::size_t row = 0; row < numbers.size(); ++row) {
      values[row * names.size() + c] = numbers[row];
    }
  }
  return result.to(dtype);
}

namespace detail {

Origin::Run Origin::find(std::int64_t row) const {
  const auto next = std::ranges::upper_bound(runs_, row, {}, &Run::row);
  const Run run = next == runs_.begin() ? Run{0, 0, 0} : *std::prev(next);
  return {row, run.line + row - run.row, run.file};
}

void Origin::append(std::int64_t row, const Origin& other) {
  files_ = other.files_;
  for (const Run& run : other.runs_) {
    record(row + run.row, run.line, run.file);
  }
}

Origin Origin::take(const std::vector<std::int64_t>& rows) const {
  Origin result(files_);
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
    const Run run = find(rows[i]);
    result.record(i, run.line, run.file);
  }
  return result;
}

std::string Origin::name() const {
  if (!files_) {
    return "Table";
  }
  const std::string& first = files_->list.front().name;
  return files_->list.size() == 1 ? first : text("{} and {} more", first, files_->list.size() - 1);
}

std::string Origin::place(std::int64_t row) const {
  const Run run = find(row);
  const File file = files_ ? files_->list[run.file] : File{"Table", "row"};
  return text("{}, {} {}", file.name, file.unit, run.line);
}

Table joined(const EachPart& parts, std::int64_t rows) {
  std::vector<ColumnJoiner> columns;
  Origin origin;
  std::int64_t filled = 0;
  parts([&](const Table& part) {
    columns.resize(part.columns().size());
    for (std::size_t c = 0; c < columns.size(); ++c) {
      columns[c].add(part.columns()[c], rows);
    }
    origin.append(filled, TableAccess::origin(part));
    filled += part.rows();
  });
  std::vector<Column> whole;
  std::ranges::transform(columns, std::back_inserter(whole), &ColumnJoiner::finish);
  return TableAccess::make_table(std::move(whole), filled, std::move(origin));
}

Column TableAccess::make_column(ColumnData data, std::shared_ptr<const Reading> reading) {
  return with_reading(Column(std::make_shared<const ColumnData>(std::move(data))),
                      std::move(reading));
}

Table TableAccess::make_table(std::vector<Column> columns, std::int64_t rows, Origin origin) {
  Table table;
  table.data_ = checked({.columns = std::move(columns), .rows = rows, .origin = std::move(origin)});
  return table;
}

void fail_at_cell(const Table& table, const Column& column, std::int64_t row,
                  std::string_view problem) {
  fail("{}, column {}: {} {}", TableAccess::origin(table).place(row), shown(column.name()),
       shown(column.text(row)), problem);
}

void FoundCells::add(const Table& table, const Column& column, std::int64_t row) {
  if (cells++ == 0) {
    place = text("{}, column {}", TableAccess::origin(table).place(row), shown(column.name()));
    first = shown(column.text(row));
  }
}

std::string FoundCells::and_more() const {
  return cells > 1 ? text(" (and {} more)", cells - 1) : "";
}

std::string too_large_warning(const FoundCells& found) {
  return text("{}: {} is too large to compute with, and is read as missing{}.", found.place,
              found.first, found.and_more());
}

std::vector<std::int64_t> category_counts(const Column& column) {
  std::vector<std::int64_t> counts(column.categories().size());
  for (const std::int32_t code : column.codes()) {
    if (code >= 0) {
      ++counts[code];
    }
  }
  return counts;
}

}  // namespace detail
}  // namespace tensorlite
