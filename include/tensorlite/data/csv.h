#pragma once

#include <tensorlite/data/table.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorlite {

/// How to read a table's files. Whatever is left open is found out from them. A column that is
/// named here is also found under another letter case or spacing.
struct CsvOptions {
  /// Columns to keep as text, whatever they hold.
  std::vector<std::string> categorical{};
  /// Columns in which a cell that is neither a number nor missing is an error.
  std::vector<std::string> numeric{};
  /// Columns to leave out.
  std::vector<std::string> ignore{};
  /// Leaves out every column that is not in `categorical`, `numeric`, `dates`, `formats` or
  /// `as_written`.
  bool only_named = false;
  /// One character. Default: the comma, semicolon, tab or bar that the first lines use.
  std::string delimiter{};
  /// Whether a line names the columns; if none does, they are `column_1`, `column_2` and so on.
  std::optional<bool> header{};
  /// Keeps rows in which every cell is empty, and totals that stand above other rows, so that
  /// results line up with the file's rows.
  bool keep_empty_rows = false;
  /// Makes an infinite number an error. Otherwise it is kept, and a model takes it as missing.
  bool require_finite = false;
  WarningCallback on_warning{};
  /// Columns in which a cell that is neither a date nor missing is an error.
  std::vector<std::string> dates{};
  /// Names for all the columns, in place of the file's own. A header that has them in another
  /// order stands.
  std::vector<std::string> names{};
  /// Further spellings of missing, such as "-999", for every column.
  std::vector<std::string> missing{};
  /// "." or ",".
  std::string decimal{};
  /// "dmy" or "mdy", for dates such as 01/02/2024.
  std::string date_order{};
  /// Of a file that is neither UTF-8 nor UTF-16, such as "shift_jis". Default: Windows-1252.
  std::string encoding{};
  /// The number of lines above the table.
  std::optional<std::int64_t> skip_lines{};
  /// In place of a refusal, where neither `date_order` nor the files settle it.
  std::string likely_date_order{};
  /// Columns to give a second time, as the text in the file, named "NAME (as written)".
  std::vector<std::string> as_written{};
  /// Columns to read as another table had them, as `Estimator::csv_for_predict` gives them. The
  /// members above come first.
  std::vector<ColumnFormat> formats{};
  /// Columns that a model is to predict, if the files have them. An infinite number there is an
  /// error, and a number such as +1 that becomes a class keeps its spelling.
  std::vector<std::string> targets{};
  /// Keeps the rows that would be skipped as totals of the others.
  bool keep_totals = false;
};

/// Reads one table from CSV files, TFRecord files of `tf.train.Example` or .npy files, any of which
/// may be packed with gzip. "-" is standard input. The files must have the same columns, in any
/// order. A column is numeric, of dates or of times if every cell is one or is missing, and
/// otherwise categorical. The locale plays no part.
///
/// Throws Error, naming the file, line, column and value, for whatever it might misread.
[[nodiscard]] Table read_table(const std::vector<std::string>& paths,
                               const CsvOptions& options = {});
/// The same for one file.
[[nodiscard]] Table read_csv(const std::string& path, const CsvOptions& options = {});
/// The same for a file's bytes in memory.
[[nodiscard]] Table parse_csv(std::string_view text, const CsvOptions& options = {});

}  // namespace tensorlite
