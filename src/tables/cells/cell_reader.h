#pragma once

// Reading cells by the format that their column had in another table.

#include <tensorlite/data/table.h>

#include <string>
#include <string_view>
#include <vector>

#include "tables/cells/dates.h"
#include "tables/cells/world_names.h"

namespace tensorlite::detail {

/// The spellings of missing that were given. A number is missing however it is written.
class NamedMissing {
 public:
  explicit NamedMissing(std::vector<std::string> spellings = {});

  [[nodiscard]] const std::vector<std::string>& spellings() const { return spellings_; }
  [[nodiscard]] const std::vector<double>& numbers() const { return numbers_; }
  /// A cell such as "1.500" must be spelt as it was given, until its number is known.
  [[nodiscard]] bool has(std::string_view cell) const { return !spellings_.empty() && find(cell); }
  [[nodiscard]] bool has(double number) const;

 private:
  [[nodiscard]] bool find(std::string_view cell) const;

  std::vector<std::string> spellings_;
  std::vector<double> numbers_;
};

/// The decimal mark of a cell such as "1.500", whose one mark is `mark`, if nothing but its file's
/// `delimiter` says which. 0 if that leaves it open.
[[nodiscard]] char usual_decimal(char mark, char delimiter);
/// The same, if the range of a column of that format rules out one of the two.
[[nodiscard]] char decimal_by_range(const ColumnFormat& format, char mark);
/// The same, by all that the format says. A cell that is in no file has the delimiter 0.
[[nodiscard]] char presumed_decimal(const ColumnFormat& format, char mark, char delimiter);

/// Why a number with that unit does not belong in a column of that format, or nothing. It is the
/// end of a sentence that starts with the cell.
[[nodiscard]] std::string unit_problem(const ColumnFormat& format, std::string_view unit,
                                       double value);

/// Reads a cell that stands alone. It allocates only to describe a problem.
class CellReader {
 public:
  /// Throws Error for a format that makes no sense.
  explicit CellReader(ColumnFormat format);

  struct Value {
    double number = 0;  ///< NaN for missing.
    float offset = no_offset;
    std::string problem{};  ///< As `unit_problem` gives it.
  };

  [[nodiscard]] const ColumnFormat& format() const { return format_; }
  [[nodiscard]] const NamedMissing& missing() const { return missing_; }
  /// For a format that is not categorical.
  [[nodiscard]] Value read(std::string_view cell) const;
  /// What the column's clocks show at a moment that was written with `offset`, as seconds since
  /// they showed 1970.
  [[nodiscard]] double clock(double seconds, float offset) const;

 private:
  [[nodiscard]] Value read_number(std::string_view cell) const;
  [[nodiscard]] Value read_date(std::string_view cell) const;

  ColumnFormat format_;
  NamedMissing missing_;
  ZoneRules zone_;
};

inline constexpr std::string_view local_zone = "local";
/// The unit of a column in a model that was saved before units were.
inline constexpr std::string_view unknown_unit = "?";

}  // namespace tensorlite::detail
