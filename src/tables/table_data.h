#pragma once

#include <tensorlite/data/table.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tables/cells/dictionary.h"

namespace tensorlite::detail {

struct ColumnData {
  std::string name{};
  ColumnKind kind = ColumnKind::numeric;
  std::vector<double> numbers{};
  std::vector<std::int32_t> codes{};
  std::vector<std::string> categories{};
  /// For dates from a file: the seconds by which each one's clock is ahead of UTC, or NaN.
  std::vector<float> offsets{};
  /// For dates, times and targets and numbers with units: their text, which a model may take
  /// otherwise.
  std::optional<Column> written{};
};

/// Where a table's rows came from.
class Origin {
 public:
  struct File {
    std::string name;
    std::string_view unit;  ///< What is counted in it, such as "line".
  };
  struct Sources {
    std::vector<File> list{};
    std::string encoding{};  ///< As the options gave it.
  };
  using Files = std::shared_ptr<const Sources>;
  /// Rows that follow one another in a file, from `row` on.
  struct Run {
    std::int64_t row;
    std::int64_t line;
    std::int64_t file;
  };

  Origin() = default;
  explicit Origin(Files files, std::vector<Run> runs = {})
      : files_(std::move(files)), runs_(std::move(runs)) {}

  /// Rows are recorded in order.
  void record(std::int64_t row, std::int64_t line, std::int64_t file) {
    if (runs_.empty() || line - row != runs_.back().line - runs_.back().row ||
        file != runs_.back().file) {
      runs_.push_back({row, line, file});
    }
  }
  /// Records that the rows from `row` on are those of `other`, which is of the same files.
  void append(std::int64_t row, const Origin& other);
  [[nodiscard]] Origin take(const std::vector<std::int64_t>& rows) const;

  [[nodiscard]] const Files& files() const { return files_; }
  [[nodiscard]] std::string encoding() const { return files_ ? files_->encoding : ""; }
  [[nodiscard]] std::int64_t first_file() const { return runs_.empty() ? 0 : runs_[0].file; }
  [[nodiscard]] const std::vector<Run>& runs() const { return runs_; }
  /// "prices.csv", "a.csv and 2 more" or "Table".
  [[nodiscard]] std::string name() const;
  /// "prices.csv, line 7", or "Table, row 5".
  [[nodiscard]] std::string place(std::int64_t row) const;

 private:
  [[nodiscard]] Run find(std::int64_t row) const;

  Files files_;
  std::vector<Run> runs_;
};

struct TableData {
  std::vector<Column> columns{};
  Dictionary names{};
  std::int64_t rows = 0;
  Origin origin{};
};

struct TableAccess {
  [[nodiscard]] static Column make_column(ColumnData data,
                                          std::shared_ptr<const Reading> reading = {});
  [[nodiscard]] static Column with_reading(Column column, std::shared_ptr<const Reading> reading) {
    column.reading_ = std::move(reading);
    return column;
  }
  [[nodiscard]] static const ColumnData& data(const Column& column) { return *column.data_; }
  [[nodiscard]] static const std::shared_ptr<const Reading>& reading(const Column& column) {
    return column.reading_;
  }
  [[nodiscard]] static Table make_table(std::vector<Column> columns, std::int64_t rows,
                                        Origin origin);
  [[nodiscard]] static const Origin& origin(const Table& table) { return table.data_->origin; }
};

/// The table's file, or "Table", to start a message with.
[[nodiscard]] inline std::string source_name(const Table& table) {
  return TableAccess::origin(table).name();
}

/// Throws Error, naming the cell's file, line, column and value, followed by `problem`.
[[noreturn]] void fail_at_cell(const Table& table, const Column& column, std::int64_t row,
                               std::string_view problem);

/// Some cells of a column that a warning is about.
struct FoundCells {
  std::int64_t cells = 0;
  std::string place{};  ///< Of the first: "prices.csv, line 7, column 'area'".
  std::string first{};  ///< As `shown` gives it.

  void add(const Table& table, const Column& column, std::int64_t row);
  /// " (and 3 more)", or nothing.
  [[nodiscard]] std::string and_more() const;
};

/// That they are beyond `largest_number`, and so are taken as missing.
[[nodiscard]] std::string too_large_warning(const FoundCells& found);

/// A number, date or time as `Column::text` gives it.
[[nodiscard]] std::string text_of(ColumnKind kind, double number);

/// Beyond this, sums of squares overflow.
inline constexpr double largest_number = 1e140;

/// The column with its text, if it has any, parsed as numbers or as dates that need no setting.
/// Throws Error at a cell that is neither.
[[nodiscard]] Column as_numeric(const Table& table, std::string_view name);
/// The same, and also throws Error at a number beyond the largest.
[[nodiscard]] Column as_finite(const Table& table, std::string_view name);
/// The same, with such a number as missing.
[[nodiscard]] Column as_input(const Table& table, std::string_view name);
/// The column with its numbers, if it has any, as categories.
[[nodiscard]] Column as_categorical(const Table& table, std::string_view name);
/// The same for classes, which stay as their file wrote them: "10%" is not 0.1.
[[nodiscard]] Column as_labels(const Table& table, std::string_view name);

[[nodiscard]] Column renamed(const Column& column, std::string name);
/// With each category as `spelling` gives it. Those that it makes alike become one, and "" is
/// missing.
[[nodiscard]] Column respelled(const Column& column,
                               const std::function<std::string_view(const std::string&)>& spelling);
/// With each of the `missing` numbers as NaN.
[[nodiscard]] Column without_numbers(const Column& column, const std::vector<double>& missing);
/// With its columns renamed as `rename_alike` does it.
[[nodiscard]] Table with_names(const Table& table, const std::vector<std::string>& wanted,
                               const WarningCallback& warn);
/// As the first release read it, for its runs to resume: float32 numbers widened as they are, the
/// hours of dates in UTC, and classes by their values.
[[nodiscard]] Table as_first_version(const Table& table);

/// For each row of a categorical column, one of `values`: the first if the cell is missing, and
/// then one for each category.
template <class T>
[[nodiscard]] std::vector<T> by_code(const Column& column, const std::vector<T>& values) {
  std::vector<T> result(column.size());
  std::ranges::transform(column.codes(), result.begin(),
                         [&](auto code) { return values[code + 1]; });
  return result;
}

/// Calls its argument with each part of a table in turn. It may be called again and again.
using EachPart = std::function<void(const std::function<void(const Table& part)>&)>;

[[nodiscard]] inline EachPart as_one_part(const Table& table) {
  return [table](const auto& visit) { visit(table); };
}

/// One table of about `rows` rows from parts that have the same columns. There must be a part.
[[nodiscard]] Table joined(const EachPart& parts, std::int64_t rows);

/// How many rows of a categorical column have each category.
[[nodiscard]] std::vector<std::int64_t> category_counts(const Column& column);

}  // namespace tensorlite::detail
