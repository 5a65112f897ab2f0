#pragma once

// The first step of reading a table: files become blocks of rows, in which a column is plain
// numbers or else text. What that text means is judged once all of it has been seen.

#include <tensorlite/data/csv.h>

#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tables/cells/cell_reader.h"
#include "tables/cells/cells.h"
#include "tables/cells/local_numbers.h"
#include "tables/cells/plain_number.h"
#include "tables/table_data.h"

namespace tensorlite::detail {

/// The stored type of any text.
inline constexpr std::string_view stored_text = "u";

/// What is known of a column, and its cells in the block that is being filled.
struct RawColumn {
  /// The points in one file's plain numbers.
  struct Points {
    bool has_sure = false;        ///< As in "1.5".
    bool has_unsure = false;      ///< As in "1.500".
    bool has_whole = false;       ///< Above 0, and without a point.
    bool has_final_zero = false;  ///< In one that is unsure.
  };

  bool is_text = false;
  bool is_watched = true;  ///< The spelling of its next number could still show something.
  std::vector<double> numbers{};
  std::vector<std::int32_t> codes{};
  Dictionary dictionary{};

  std::string name{};
  std::optional<ColumnKind> wanted{};  ///< By the options, or by a file that has types.
  const ColumnFormat* format = nullptr;
  NamedMissing missing = NamedMissing();
  bool is_unnamed = false;
  bool is_also_text = false;  ///< Wanted as it is written, whatever it means.
  bool is_target = false;
  bool is_float32 = false;
  bool has_number = false;
  bool has_missing_word = false;
  bool has_code = false;  ///< A number whose spelling may matter, such as "007".
  /// Starts above 0, rises with each number such as 20240131, and ends once others bring it to 0.
  std::int64_t date_credit = 0;
  std::vector<Points> points{};
  bool gathers_labels = false;  ///< A target does, while its values are few enough for classes.
  Dictionary labels{};
  bool is_wanted_by_file = false;
  /// For each file, its type there as a format of Arrow's C data interface, or nothing.
  std::vector<std::string> stored_types{};

  /// A spreadsheet's padding.
  [[nodiscard]] bool is_void() const { return is_unnamed && !is_text && !has_number && !wanted; }
};

/// Takes cells row by row, in as many passes as it takes for nothing to change.
class RawBlocks {
 public:
  using Sink = std::function<void(const Table& block)>;

  /// A block has about `block_bytes`, or all the rows of a file. None has rows of two files.
  RawBlocks(const CsvOptions& options, Origin::Files files,
            std::optional<std::int64_t> block_bytes);

  [[nodiscard]] const CsvOptions& options() const { return options_; }
  [[nodiscard]] const std::vector<RawColumn>& columns() const { return columns_; }
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  [[nodiscard]] std::int64_t rows() const { return rows_; }

  /// `sink` gets at least one block, unless something changes first.
  void begin_pass(Sink sink, std::int64_t expected_rows);
  /// Whether the sink got all the rows. If not, something has changed and another pass is needed.
  [[nodiscard]] bool end_pass();
  void require_another_pass() { has_changed_ = true; }
  /// From the next pass on.
  void turn_to_text(std::size_t column) { turn_to_text(columns_[column]); }

  void begin_file(std::int64_t file);
  /// The column for each of the file's `names`, or `left_out`. An empty name gets a number.
  [[nodiscard]] std::vector<std::int32_t> match(std::vector<std::string> names);
  /// For a file that names its columns as it goes. A new one is missing in the rows before.
  [[nodiscard]] std::int32_t find_or_add(std::string_view name, bool is_text);
  static constexpr std::int32_t left_out = -1;
  /// For such a file, which leaves out what a row lacks: adds the columns of the options' formats
  /// that no row has had, unless it has none of them or has one under another spelling.
  void add_absent_columns();
  /// Throws Error for a column that the options name and no file has had.
  void require_named_columns() const;

  /// For a file that has types, before its rows. The options and earlier files come first.
  void set_type(std::int32_t index, std::optional<ColumnKind> kind, std::string_view stored_type);

  void add_cell(std::int32_t index, std::string_view cell) {
    RawColumn& column = columns_[index];
    if (column.is_text) {
      add_text(column, cell);
    } else if (!parse_plain_number(cell, column.numbers.emplace_back())) {
      add_odd_cell(column, cell);
    } else if (column.is_watched) {
      note_spelling(column, cell);
    }
  }
  /// `exact` is its spelling, if a double may not hold it.
  void add_number(std::int32_t index, double number, std::string_view exact = {});
  void add_float32(std::int32_t index, float number);
  /// Any column that got no cell is missing in the row.
  void end_row(std::int64_t line, bool has_gaps);

  void warn(std::string warning) { warnings_.push_back(std::move(warning)); }
  [[nodiscard]] const std::string& file() const { return files_->list[file_].name; }
  /// "a.csv and 2 more".
  [[nodiscard]] std::string source() const { return Origin(files_).name(); }
  /// "prices.csv, line 7".
  [[nodiscard]] std::string place(std::int64_t line) const;

 private:
  /// What the options ask of a column.
  struct Wish {
    std::optional<ColumnKind> kind{};  ///< Nothing to leave it out.
    const ColumnFormat* format = nullptr;
  };

  void add_text(RawColumn& column, std::string_view cell) {
    column.codes.push_back(cell.empty() ? -1 : column.dictionary.add(cell));
    text_bytes_ += std::ssize(cell);
  }
  void note_spelling(RawColumn& column, std::string_view cell) const;
  void add_odd_cell(RawColumn& column, std::string_view cell);
  void turn_to_text(RawColumn& column);
  void rename_near_matches(std::vector<std::string>& names);
  [[nodiscard]] RawColumn make_column(std::string_view name, bool is_text) const;
  [[nodiscard]] bool is_read(std::string_view name) const;
  void emit();

  const CsvOptions& options_;
  Origin::Files files_;
  std::optional<std::int64_t> block_bytes_;
  Dictionary named_;  // In the options, with what they ask for.
  std::vector<Wish> wishes_;
  Dictionary seen_;  // In the files, with each one's column.
  std::vector<std::int32_t> positions_;
  std::vector<RawColumn> columns_;

  Sink sink_;
  Origin origin_;
  std::vector<std::string> warnings_;
  std::int64_t file_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t block_rows_ = 0;
  std::int64_t text_bytes_ = 0;
  bool has_changed_ = false;
};

}  // namespace tensorlite::detail
