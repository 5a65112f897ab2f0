#pragma once

// What the text of one cell means, and how it is shown in a message.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/utf8.h"

namespace tensorlite::detail {

[[nodiscard]] std::string_view trimmed(std::string_view text);
/// Changes ASCII letters alone, whatever the locale.
[[nodiscard]] std::string lowercase(std::string_view text);

/// In lower case. The last are statistical offices' signs, and a spreadsheet's errors in some
/// languages.
inline constexpr auto usual_missing = std::to_array<std::string_view>(
    {"",       "na",      "n/a",    "n.a.", "<na>", "nat",     "null",    "(null)", "none",
     "nil",    "missing", "\\n",    "?",    "-",    "--",      ".",       "\u2013", "\u2014",
     "..",     "...",     "\u2026", ":",    "#n/a", "#div/0!", "#value!", "#ref!",  "#num!",
     "#null!", "#name?",  "#nv",    "#n/d", "#n/b", "#wert!",  "#valor!"});

/// The cell's number, NaN for a spelling of missing, and nothing for any other text.
[[nodiscard]] std::optional<double> parse_number(std::string_view cell);
[[nodiscard]] bool is_missing(std::string_view cell);
/// The shortest text that gives `number` back, without an exponent for a whole one; "" for NaN.
[[nodiscard]] std::string number_text(double number);

/// A double keeps any whole number of this many digits.
inline constexpr std::size_t exact_digits = 15;

/// Room for a number's text, for callers that must not allocate.
using Digits = std::array<char, 32>;
[[nodiscard]] std::string_view number_text(double number, Digits& room);
/// One spelling for all spellings of a number, so that "7.0" meets 7. Other text is unchanged.
[[nodiscard]] std::string_view canonical_text(std::string_view cell, Digits& room);
/// The number that a float32 was written for: 0.1, not 0.100000001490116.
[[nodiscard]] double as_written(float number);
/// A hash that leaves out letter case, the form of accents, spaces, underscores and a final full
/// stop.
[[nodiscard]] std::uint64_t folded_hash(std::string_view cell);

[[nodiscard]] inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
/// Whether it is digits alone, with a zero in front that no number would have.
[[nodiscard]] bool is_padded(std::string_view cell);

/// "column_1" for 0.
[[nodiscard]] std::string numbered_column(std::size_t index);
[[nodiscard]] bool is_numbered_column(std::string_view name);

/// Gives each of the `wanted` names that is absent to the one name that differs from it only as
/// `folded_hash` allows. Returns a sentence for each.
std::vector<std::string> rename_alike(std::vector<std::string>& names,
                                      const std::vector<std::string>& wanted);

/// The first few, separated by commas.
[[nodiscard]] std::string shown(const std::vector<std::string>& texts);

/// Throws Error: `source` has no column `name`, and these of its `names` are the nearest.
[[noreturn]] void fail_unknown_column(std::string_view source, std::string_view name,
                                      const std::vector<std::string>& names);

}  // namespace tensorlite::detail
