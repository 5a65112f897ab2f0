#pragma once

// What Unicode says of characters. The forms given here are for comparing, never for showing.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tensorlite::detail {

/// Room for a changed text, which takes no allocation unless it is long.
struct TextRoom {
  std::array<char, 256> small;
  std::string large;
};

/// With each accent and its letter as one character, where there is one (NFC).
[[nodiscard]] std::string_view composed(std::string_view text, TextRoom& room);
/// With each accent apart from its letter (NFD).
[[nodiscard]] std::string_view decomposed(std::string_view text, TextRoom& room);
/// In the order of the joined form's characters.
void sort_texts(std::vector<std::string>& texts);
/// Also without letter case, and with full-width and other such forms as plain ones.
[[nodiscard]] std::string_view without_case(std::string_view text, TextRoom& room);
/// With the digits of any script, dashes, spaces and full-width forms as ASCII, and without the
/// marks that do not show. A text too long to be a number or a date stays as it is.
[[nodiscard]] std::string_view with_plain_digits(std::string_view text, TextRoom& room);

/// A character that `without_case` changes.
struct Folding {
  std::string from;
  std::string to;
  bool is_letter_case = false;  ///< It is a letter of its own, and no other form of one.
};
/// All of them, but for the unassigned and hidden ones beyond U+2FFFF.
[[nodiscard]] const std::vector<Folding>& foldings();

/// What stands beside a number, by its characters: "€", "US$", "kr." and "km/h", or "#".
enum class UnitForm : std::uint8_t { symbol, word_with_symbol, word, other };
[[nodiscard]] UnitForm unit_form(std::string_view text);

}  // namespace tensorlite::detail
