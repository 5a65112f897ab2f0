#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tensorlite::detail {

/// A number as people and spreadsheets write it: "1.234,5", "1 200", "$3", "4%", "(5)", "6 kr".
struct LocalNumber {
  double value = 0;    ///< 4% is 0.04.
  std::string unit{};  ///< "%", a sign or a word. It is short enough not to allocate.
  /// The unit has letters, so only its column can say whether this is a number or a name.
  bool has_word = false;
  bool unit_follows = false;
  bool unit_stands_apart = false;
  bool is_amount = false;      ///< It has decimals, groups of digits or a currency's sign.
  bool has_thousands = false;  ///< Separated by a point or a comma.
};

/// Where `decimal` is '.' or ','. The other one, a space or an apostrophe may group the digits.
[[nodiscard]] std::optional<LocalNumber> parse_local_number(std::string_view cell, char decimal);

/// What a cell means with a decimal point, and with a decimal comma. Infinity is a number too.
struct NumberMeanings {
  explicit NumberMeanings(std::string_view cell);

  /// One of the two, or null if it is no number.
  [[nodiscard]] const LocalNumber* any() const {
    return with_point ? &*with_point : with_comma ? &*with_comma : nullptr;
  }
  /// '.' for "1.500" and ',' for "1,500", which mean two things. Otherwise 0.
  [[nodiscard]] char doubtful_mark() const;
  /// With that decimal mark, unless it is a number only with the other. It must be a number.
  [[nodiscard]] double value(char decimal) const {
    return decimal == ',' && with_comma ? with_comma->value : any()->value;
  }

  std::optional<LocalNumber> with_point;
  std::optional<LocalNumber> with_comma;
};

[[nodiscard]] inline char other_mark(char mark) { return mark == '.' ? ',' : '.'; }

/// Whether a plain number such as "1.234" could also be a whole one with a point for thousands.
[[nodiscard]] bool could_be_thousands(std::string_view cell);

}  // namespace tensorlite::detail
