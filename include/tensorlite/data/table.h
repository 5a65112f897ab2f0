#pragma once

#include <tensorlite/core/tensor.h>

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace tensorlite {

namespace detail {
struct ColumnData;
struct Reading;
struct TableData;
struct TableAccess;
}  // namespace detail

/// Receives each warning as one plain sentence.
using WarningCallback = std::function<void(const std::string& warning)>;

/// A `time` is one of day, such as 16:45.
enum class ColumnKind : std::uint8_t { numeric, categorical, date, time };

/// How a column's cells were written. Other files are read by it wherever a cell could mean two
/// things. What the cells did not show is empty.
struct ColumnFormat {
  std::string name{};
  ColumnKind kind = ColumnKind::numeric;
  std::string decimal{};    ///< "." or ",".
  std::string thousands{};  ///< The other of the two, if it separates thousands.
  std::string unit{};       ///< "%", a currency or a word such as "kg".
  /// The range of the numbers, which tells 25 from 25%. Both are 0 if it is not known.
  double minimum = 0;
  double maximum = 0;
  std::string date_order{};  ///< "dmy" or "mdy".
  /// Whose clocks give the dates their hours and days: a zone's name, "local" for the offset that
  /// each cell has, or nothing for UTC.
  std::string time_zone{};
  std::vector<std::string> missing{};  ///< Its spellings of missing, beyond the usual ones.
  /// What separated its file's cells. A file with another may have another decimal mark too.
  std::string delimiter{};
};

/// One value of a row, as a number or as text. It refers to the text, so do not store it.
/// A date is its seconds since 1970 in UTC, or text such as "2024-01-31 12:30". A time of day
/// is its seconds since midnight, or text such as "12:30".
class Cell {
 public:
  /// A missing one, as NaN and "" are too.
  Cell() = default;
  template <class T>
  requires std::is_arithmetic_v<T> Cell(T number) : number_(static_cast<double>(number)) {}
  Cell(char letter) = delete;  ///< Write "K", not 'K'.
  template <std::convertible_to<std::string_view> T>
  Cell(const T& text) : text_(text) {}

  /// NaN for text.
  [[nodiscard]] double number() const { return number_; }
  /// Empty for a number.
  [[nodiscard]] std::string_view text() const { return text_; }

 private:
  double number_ = std::numeric_limits<double>::quiet_NaN();
  std::string_view text_;
};

/// Named values that never change. A handle: a copy shares.
class Column {
 public:
  /// A numeric column, in which NaN means missing.
  Column(std::string name, std::vector<double> numbers);
  template <class T>
  requires std::is_arithmetic_v<T> Column(std::string name, const std::vector<T>& numbers)
      : Column(std::move(name), std::vector<double>(numbers.begin(), numbers.end())) {}
  /// A categorical column of UTF-8 text, in which the empty string means missing.
  Column(std::string name, const std::vector<std::string>& texts);
  /// A column of dates, as seconds since 1970 in UTC. NaN means missing.
  [[nodiscard]] static Column of_dates(std::string name, std::vector<double> seconds);
  /// A column of times of day, as seconds since midnight. NaN means missing.
  [[nodiscard]] static Column of_times(std::string name, std::vector<double> seconds);
  Column(const Column&) = default;
  Column& operator=(const Column&) & = default;

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] ColumnKind kind() const;
  /// How its file wrote it, with the range of the numbers that it has now.
  [[nodiscard]] ColumnFormat format() const;
  [[nodiscard]] std::int64_t size() const;
  /// The number of missing cells.
  [[nodiscard]] std::int64_t missing() const;
  /// Any cell as text: a number in its shortest exact form, a date or time as ISO 8601 has it,
  /// and a missing cell as "".
  [[nodiscard]] std::string text(std::int64_t row) const;

  /// The numbers, or the seconds of dates or times. Throws Error if the column is categorical.
  [[nodiscard]] std::span<const double> numbers() const;
  /// The distinct texts, and each row's position among them or -1 if it is missing.
  /// They throw Error unless the column is categorical.
  [[nodiscard]] const std::vector<std::string>& categories() const;
  [[nodiscard]] std::span<const std::int32_t> codes() const;

 private:
  friend struct detail::TableAccess;
  explicit Column(std::shared_ptr<const detail::ColumnData> data) : data_(std::move(data)) {}

  std::shared_ptr<const detail::ColumnData> data_;
  std::shared_ptr<const detail::Reading> reading_;  // Null unless it is from a file.
};

/// Which rows are held out. Name one column, or none for a draw at random.
struct SplitBy {
  std::string time{};   ///< The latest, by this date or number. Equal times stay together.
  std::string group{};  ///< Whole groups: all the rows that share a value here.
  /// The same share of each value here, or of each tenth of a number with over 20 values.
  std::string strata{};
};

struct SplitOptions {
  double test_fraction = 0.2;
  std::int64_t seed = 0;
  SplitBy by{};
  /// For cross-validation: with 2 or more `folds`, the test rows are those of `fold`, counted from
  /// 0, in place of a fraction. By time, the rows are cut into one piece more than that, and each
  /// fold has a later piece as its test rows and only the pieces before it as its training rows.
  std::int64_t folds = 0;
  std::int64_t fold = 0;
};

struct TableSplit;

/// Columns of one length. A handle to values that never change, so threads may share it.
///
///     const Table table{{"area", areas}, {"town", towns}, {"price", prices}};
class Table {
 public:
  Table() : Table(std::vector<Column>{}) {}
  /// Throws Error if lengths differ or a name repeats.
  explicit Table(std::vector<Column> columns);
  Table(std::initializer_list<Column> columns) : Table(std::vector<Column>(columns)) {}
  Table(const Table&) = default;
  Table& operator=(const Table&) & = default;

  [[nodiscard]] std::int64_t rows() const;
  [[nodiscard]] const std::vector<Column>& columns() const;
  [[nodiscard]] bool has_column(std::string_view name) const;
  /// Throws Error, listing the near matches, if there is no such column.
  [[nodiscard]] const Column& column(std::string_view name) const;

  /// A copy of the given rows, in that order. Errors still name each row's line in its file.
  [[nodiscard]] Table take(const std::vector<std::int64_t>& rows) const;
  /// Holds out some rows. Each part keeps the table's order.
  [[nodiscard]] TableSplit split(const SplitOptions& options = {}) const;
  /// The named columns' numbers as [rows, names], with NaN for missing.
  [[nodiscard]] Tensor to_tensor(const std::vector<std::string>& names,
                                 DType dtype = float32) const;

 private:
  friend struct detail::TableAccess;

  std::shared_ptr<const detail::TableData> data_;
};

struct TableSplit {
  Table train{};
  Table test{};
};

}  // namespace tensorlite
