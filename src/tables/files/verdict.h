#pragma once

// The third step of reading a table: judging from the census how each file writes each column.
// A column's own cells come first, then the file's other columns, then the other files.

#include <map>
#include <string>
#include <vector>

#include "tables/files/census.h"
#include "tables/files/reading.h"

namespace tensorlite::detail {

/// It refers to its arguments.
class Verdict {
 public:
  /// `delimiters` has one for each file, which is 0 unless the file is CSV.
  Verdict(const RawBlocks& blocks, const Census& census, const std::vector<char>& delimiters);

  /// Whether a column that was read as plain numbers has a point that may not be a decimal one.
  [[nodiscard]] bool doubts_points(std::size_t column) const;
  /// Throws Error for whatever might be misread, and adds to `warnings` what may not be meant.
  [[nodiscard]] Readings readings(std::vector<std::string>& warnings) const;

 private:
  /// What the columns of one file, or of several, show.
  struct Evidence {
    bool has_point = false;
    std::string with_comma{};  ///< The name of such a column.
    bool has_sure_comma = false;
    bool has_day_first = false;
    bool has_month_first = false;
    /// The names of columns that show another decimal mark or order than their format has.
    std::string new_point{};
    std::string new_comma{};
    std::string new_order{};

    void add(const Evidence& more);
    [[nodiscard]] std::string order() const;
  };

  [[nodiscard]] MarkSorts marks(std::size_t column, std::size_t file) const;
  [[nodiscard]] Evidence evidence(std::size_t column, std::size_t file) const;
  /// The name of a column that speaks against the mark presumed for this one, or nothing.
  [[nodiscard]] std::string against_presumed(std::size_t column, std::size_t file,
                                             const MarkSorts& own) const;
  [[nodiscard]] char presumed(std::size_t column, std::size_t file, char mark) const;
  [[nodiscard]] char decimal_elsewhere(std::size_t file, const MarkSorts& own) const;
  [[nodiscard]] char decimal(std::size_t column, std::size_t file, const MarkSorts& own) const;
  [[nodiscard]] std::string date_order(std::size_t column, std::size_t file,
                                       const MarkSorts& own) const;
  /// These return a doubt, as the end of a sentence about the column, or nothing.
  std::string judge_numbers(std::size_t column, Reading& reading) const;
  std::string judge_dates(std::size_t column, Reading& reading) const;

  const RawBlocks& blocks_;
  const CsvOptions& options_;
  const std::vector<RawColumn>& columns_;
  const Census& census_;
  const std::vector<char>& delimiters_;
  std::vector<ColumnKind> kinds_;
  std::vector<Evidence> files_;
  std::map<char, Evidence> dialects_;  // Of the files that have each delimiter.
};

}  // namespace tensorlite::detail
