#include "tables/cells/conformed.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/files/reading.h"
#include "tables/table_data.h"

namespace tensorlite::detail {
namespace {

Column from_text(const Table& table, const Column& texts, const CellReader& reader) {
  std::vector<double> numbers{NAN};
  std::vector<float> offsets{no_offset};
  for (const std::string& cell : texts.categories()) {
    const CellReader::Value value = reader.read(cell);
    if (!value.problem.empty()) {
      const auto first = std::ranges::find(texts.codes(), std::ssize(numbers) - 1);
      fail_at_cell(table, texts, first - texts.codes().begin(), value.problem);
    }
    numbers.push_back(value.number);
    offsets.push_back(value.offset);
  }
  const ColumnKind kind = reader.format().kind;
  return TableAccess::make_column(
      {.name = texts.name(),
       .kind = kind,
       .numbers = by_code(texts, numbers),
       .offsets = kind == ColumnKind::date ? by_code(texts, offsets) : std::vector<float>()});
}

/// The spelling of its cells is lost, so it is too late to read them again.
void require_same_marks(const Table& table, const Reading& own, const ColumnFormat& format) {
  const std::string& decimal = own.format.decimal;
  const char delimiter = own.format.delimiter.empty() ? '\0' : own.format.delimiter[0];
  const char known =
      own.doubtful_mark == 0 ? '\0' : presumed_decimal(format, own.doubtful_mark, delimiter);
  const bool has_other_order = own.has_doubtful_dates && !format.date_order.empty() &&
                               !own.format.date_order.empty() &&
                               own.format.date_order != format.date_order;
  if (has_other_order || (known != 0 && !decimal.starts_with(known))) {
    fail(
        "{}: column {} has cells that could mean two things, and was read with another {} than in "
        "training. Read the file with the model's csv_for_predict() or csv_for_evaluate().",
        source_name(table), shown(format.name),
        has_other_order ? "order of dates" : "decimal mark");
  }
}

void require_same_unit(const Table& table, const Column& column, const std::string& unit,
                       const CellReader& reader) {
  if (unit == reader.format().unit) {
    return;
  }
  const std::span<const double> numbers = column.numbers();
  for (std::int64_t row = 0; row < std::ssize(numbers); ++row) {
    if (std::isnan(numbers[row]) || reader.missing().has(numbers[row])) {
      continue;
    }
    const std::string problem = unit_problem(reader.format(), unit, numbers[row]);
    if (!problem.empty()) {
      fail_at_cell(table, TableAccess::data(column).written.value_or(column), row, problem);
    }
    if (!unit.empty() || reader.format().unit != "%") {
      return;  // The value makes no difference.
    }
  }
}

}  // namespace

Column conformed(const Table& table, const CellReader& reader) {
  const ColumnFormat& format = reader.format();
  const Column& given = table.column(format.name);
  const Column& column = given.kind() != format.kind && TableAccess::data(given).written
                             ? *TableAccess::data(given).written
                             : given;
  const NamedMissing& missing = reader.missing();
  if (column.kind() == ColumnKind::categorical) {
    const auto spelling = [&](std::string_view cell) { return missing.has(cell) ? "" : cell; };
    return format.kind == ColumnKind::categorical ? respelled(column, spelling)
                                                  : from_text(table, column, reader);
  }
  const Reading* const own = TableAccess::reading(column).get();
  const bool wants_moments = format.kind == ColumnKind::date || format.kind == ColumnKind::time;
  if (own != nullptr && wants_moments && column.kind() == ColumnKind::numeric) {
    return from_text(table, as_categorical(table, format.name), reader);  // As a spreadsheet's are.
  }
  if (column.kind() == format.kind && (own == nullptr || !own->was_given)) {
    if (own != nullptr) {
      require_same_marks(table, *own, format);
    }
    require_same_unit(table, column, own != nullptr ? own->format.unit : "", reader);
  }
  return column.kind() == ColumnKind::numeric ? without_numbers(column, missing.numbers()) : column;
}

std::vector<double> clocks_of(const Column& dates, const CellReader& reader) {
  const ColumnData& data = TableAccess::data(dates);
  std::vector<double> clocks(data.numbers.size());
  for (std::size_t row = 0; row < clocks.size(); ++row) {
    clocks[row] = reader.clock(data.numbers[row], data.offsets.empty() ? 0 : data.offsets[row]);
  }
  return clocks;
}

ColumnFormat for_categories(ColumnFormat format) {
  if (format.kind == ColumnKind::numeric && format.decimal != "," && format.thousands.empty() &&
      format.unit.empty()) {
    return {.name = format.name, .kind = ColumnKind::categorical, .missing = format.missing};
  }
  return format;
}

}  // namespace tensorlite::detail
