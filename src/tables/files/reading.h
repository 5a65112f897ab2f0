#pragma once

// The last step of reading a table: a column of raw blocks becomes what it was judged to be.

#include <tensorlite/data/table.h>

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace tensorlite::detail {

/// What a column of raw blocks means. The columns that are made by it keep it.
struct Reading {
  /// How one file writes the column.
  struct Marks {
    char decimal = '.';
    bool is_day_first = true;
  };

  ColumnFormat format{};
  std::vector<Marks> marks{};  ///< For each file, if the raw column is text.
  bool is_void = false;
  bool is_also_text = false;
  bool has_codes = false;  ///< Categories among which "NA" is missing, as it is among numbers.
  bool is_float32 = false;
  bool is_target = false;
  /// The options said how to read it, so a model has nothing to add.
  bool was_given = false;
  /// The mark of cells such as "1.500" that were read without their column's evidence, or 0.
  char doubtful_mark = '\0';
  bool has_doubtful_dates = false;  ///< Such as "01/02/2024".
  /// Categories that are others with their accents apart, and those others.
  std::unordered_map<std::string, std::string> respelled{};
  /// For a numeric target with few values: each as the files write it.
  std::vector<std::string> labels{};
  /// As in RawColumn, if all the files agree.
  std::string stored_type{};
  bool is_written_copy = false;  ///< Its texts are values of that type.
};

using Readings = std::vector<std::shared_ptr<const Reading>>;

/// The raw block as a table. There is a reading for each of its columns.
[[nodiscard]] Table interpreted(const Table& raw, const Readings& readings);

}  // namespace tensorlite::detail
