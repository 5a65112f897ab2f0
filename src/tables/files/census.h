#pragma once

// The second step of reading a table: counting the sorts of text in each column.

#include <map>
#include <set>
#include <string>
#include <unordered_set>
#include <vector>

#include "tables/cells/world_names.h"
#include "tables/files/raw_blocks.h"

namespace tensorlite::detail {

/// The cells of one sort in a column.
struct Tally {
  static constexpr std::size_t most_examples = 11;

  std::int64_t cells = 0;
  std::vector<std::string> examples{};  ///< The first few that differ.
  std::string place{};                  ///< Of the first.
  bool starts_the_table = false;

  [[nodiscard]] bool has_many_values() const { return examples.size() == most_examples; }
  void add(const Tally& other);
};

/// What a column's cells in one file show of its marks.
struct MarkSorts {
  Tally with_point;  ///< Numbers only if that is the decimal mark.
  Tally with_comma;
  Tally with_either;
  char doubtful_mark = '\0';  ///< The one in those.
  bool point_groups = false;  ///< In some cell, if the decimal mark is the comma.
  bool comma_groups = false;
  bool commas_could_be_lists = true;  ///< As "1,3" may be two answers to a question.
  bool has_whole = false;             ///< Above 0, and without a mark.
  bool has_final_zero = false;        ///< After a doubtful mark.
  Tally day_first;
  Tally month_first;
  Tally either_first;
  Tally dotted;
  bool has_late_dotted_day = false;  ///< Beyond the 12th, so that it cannot be the month.
};

/// The numbers of a column that have one unit.
struct UnitSorts {
  std::string unit{};
  Tally all{};
  bool has_word = false;
  bool has_amount = false;
  bool always_follows = true;
  bool always_stands_apart = true;
};

struct Sorts {
  Tally numbers;  ///< Bare, or with a sign such as "$" or "%".
  Tally worded;   ///< With a word, which may be a unit or make them names.
  Tally others;   ///< Neither.
  Tally bare;     ///< Numbers without a unit, 0 aside.
  Tally misfits;  ///< Bare numbers that the column's format rules out.
  std::vector<UnitSorts> units;
  bool has_more_units = false;
  bool has_padded = false;
  bool has_only_digits = true;
  std::int64_t long_codes = 0;  ///< Of more digits than a double holds.
  Dictionary long_spellings;

  Tally dates;
  Tally not_dates;
  Tally late_short_year;
  bool has_compact_dates = false;
  bool has_compact_months = false;
  bool could_be_seasons = true;  ///< As "2011/12" may be.
  std::vector<SeenOffset> offsets;
  std::set<std::pair<int, std::int64_t>> offset_days;
  Tally times;
  Tally not_times;

  std::map<std::int64_t, MarkSorts> files;
  Dictionary spellings;  ///< The first thousands.
  /// Texts beyond ASCII: hashes of those whose accents are joined, and the others themselves.
  std::unordered_set<std::uint64_t> with_joined_accents;
  Dictionary with_loose_accents;
};

class Census {
 public:
  /// `columns` are those of the RawBlocks.
  void add(const Table& block, const std::vector<RawColumn>& columns);

  [[nodiscard]] const Sorts& sorts(std::size_t column) const;
  /// The place of a first row that has none of its numbers, as a row of units such as "-" does.
  [[nodiscard]] const std::string& units_row() const { return units_row_; }

 private:
  void note_units_row(const Table& block);

  std::map<std::size_t, Sorts> sorts_;  // Of the columns that are text.
  bool has_begun_ = false;
  std::string units_row_;
};

}  // namespace tensorlite::detail
