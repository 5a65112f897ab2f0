#include "io/utf8.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cstdint>

#include "core/fail.h"

namespace tensorlite::detail {
namespace {

/// Whether it ends or overrides the direction of writing. The marks that only hint at it do not.
bool turns_writing(UChar32 character) {
  const UCharDirection direction = u_charDirection(character);
  return u_hasBinaryProperty(character, UCHAR_BIDI_CONTROL) != 0 && direction != U_LEFT_TO_RIGHT &&
         direction != U_RIGHT_TO_LEFT && direction != U_RIGHT_TO_LEFT_ARABIC;
}

}  // namespace

bool is_ascii(std::string_view text) {
  unsigned char bits = 0;
  for (const char c : text) {
    bits |= static_cast<unsigned char>(c);
  }
  return bits < 0x80;
}

std::int32_t take_character(std::string_view& text) {
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  const auto length = static_cast<std::int32_t>(std::min<std::size_t>(text.size(), U8_MAX_LENGTH));
  std::int32_t taken = 0;
  UChar32 character = 0;
  U8_NEXT(bytes, taken, length, character);
  text.remove_prefix(character < 0 ? 1 : taken);
  return character;
}

bool is_utf8(std::string_view text) {
  for (text = is_ascii(text) ? "" : text; !text.empty();) {
    if (take_character(text) < 0) {
      return false;
    }
  }
  return true;
}

std::string escaped(std::string_view text, std::size_t most_bytes) {
  std::string result;
  while (!text.empty() && result.size() < most_bytes) {
    const char* const start = text.data();
    const UChar32 character = take_character(text);
    const bool is_plain =
        character >= 0 && u_charType(character) != U_CONTROL_CHAR && !turns_writing(character);
    for (const char byte : std::string_view(start, text.data())) {
      result += is_plain ? std::string(1, byte)
                         : detail::text("\\x{:02x}", static_cast<unsigned char>(byte));
    }
  }
  return text.empty() ? result : result + "...";
}

std::string shown(std::string_view text) {
  return detail::text("'{}'", escaped(text, longest_shown));
}

}  // namespace tensorlite::detail
