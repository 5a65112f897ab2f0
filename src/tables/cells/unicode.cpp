#include "tables/cells/unicode.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unorm2.h>

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "io/utf8.h"

namespace tensorlite::detail {
namespace {

using FindNormalizer = const icu::Normalizer2* (*)(UErrorCode&);

std::string_view normalised(FindNormalizer find, std::string_view text, TextRoom& room) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* const normalizer = find(status);
  if (U_FAILURE(status) != 0) {
    fail("ICU cannot compare texts: {}. Install its data again.", u_errorName(status));
  }
  const icu::StringPiece piece(text.data(), static_cast<std::int32_t>(text.size()));
  icu::CheckedArrayByteSink small(room.small.data(), static_cast<std::int32_t>(room.small.size()));
  normalizer->normalizeUTF8(0, piece, small, nullptr, status);
  if (small.Overflowed() == 0) {
    return {room.small.data(), static_cast<std::size_t>(small.NumberOfBytesWritten())};
  }
  room.large.clear();
  icu::StringByteSink<std::string> large(&room.large);
  normalizer->normalizeUTF8(0, piece, large, nullptr, status);
  return room.large;
}

/// The ASCII character that stands for `character` in a number, or 0.
char plain_form(UChar32 character) {
  if (u_isdigit(character) != 0) {
    return static_cast<char>('0' + u_charDigitValue(character));
  }
  if (u_hasBinaryProperty(character, UCHAR_DASH) != 0) {
    return '-';
  }
  if (u_isUWhiteSpace(character) != 0) {
    return ' ';
  }
  if (u_getIntPropertyValue(character, UCHAR_DECOMPOSITION_TYPE) == U_DT_WIDE) {
    std::array<UChar, 4> narrow{};
    UErrorCode status = U_ZERO_ERROR;
    unorm2_getDecomposition(unorm2_getNFKCInstance(&status), character, narrow.data(),
                            narrow.size(), &status);
    return narrow[0] < 0x80 ? static_cast<char>(narrow[0]) : '\0';
  }
  switch (character) {
    case U'\u066A':
      return '%';
    case U'\u066B':
      return '.';
    case U'\u066C':  // Arabic's separator of thousands, which is never a decimal mark.
    case U'\u2019':
      return '\'';
    default:
      return '\0';
  }
}

}  // namespace

std::string_view composed(std::string_view text, TextRoom& room) {
  return is_ascii(text) ? text : normalised(icu::Normalizer2::getNFCInstance, text, room);
}

std::string_view decomposed(std::string_view text, TextRoom& room) {
  return is_ascii(text) ? text : normalised(icu::Normalizer2::getNFDInstance, text, room);
}

void sort_texts(std::vector<std::string>& texts) {
  TextRoom first;
  TextRoom second;
  std::ranges::sort(texts, [&](std::string_view a, std::string_view b) {
    return std::pair(composed(a, first), a) < std::pair(composed(b, second), b);
  });
}

std::string_view without_case(std::string_view text, TextRoom& room) {
  return normalised(icu::Normalizer2::getNFKCCasefoldInstance, text, room);
}

std::string_view with_plain_digits(std::string_view text, TextRoom& room) {
  if (text.size() > room.small.size() || is_ascii(text)) {
    return text;
  }
  char* end = room.small.data();
  while (!text.empty()) {
    const char* const start = text.data();
    const UChar32 character = take_character(text);
    if (const char plain = character >= 0x80 ? plain_form(character) : '\0') {
      *end++ = plain;
    } else if (character < 0x80 || u_charType(character) != U_FORMAT_CHAR) {
      end = std::copy(start, text.data(), end);
    }
  }
  return {room.small.data(), end};
}

const std::vector<Folding>& foldings() {
  static const auto* const all = [] {
    auto* const found = new std::vector<Folding>();
    TextRoom room;
    for (UChar32 character = 0; character < 0x30000; ++character) {
      if (u_hasBinaryProperty(character, UCHAR_CHANGES_WHEN_NFKC_CASEFOLDED) != 0) {
        Folding& each = found->emplace_back();
        icu::UnicodeString(character).toUTF8String(each.from);
        each.to = without_case(each.from, room);
        each.is_letter_case =
            u_hasBinaryProperty(character, UCHAR_CASED) != 0 &&
            u_getIntPropertyValue(character, UCHAR_DECOMPOSITION_TYPE) <= U_DT_CANONICAL;
      }
    }
    return found;
  }();
  return *all;
}

UnitForm unit_form(std::string_view text) {
  int symbols = 0;
  int letters = 0;
  while (!text.empty()) {
    const UChar32 character = take_character(text);
    const std::uint32_t category = character < 0 ? 0 : U_GET_GC_MASK(character);
    if ((category & U_GC_SC_MASK) != 0) {
      ++symbols;
    } else if ((category & (U_GC_L_MASK | U_GC_M_MASK | U_GC_NO_MASK | U_GC_SO_MASK)) != 0) {
      ++letters;
    } else if (letters + symbols == 0 || (character != '.' && character != '/')) {
      return UnitForm::other;
    }
  }
  if (symbols == 0) {
    return letters > 0 ? UnitForm::word : UnitForm::other;
  }
  return symbols > 1   ? UnitForm::other
         : letters > 0 ? UnitForm::word_with_symbol
                       : UnitForm::symbol;
}

}  // namespace tensorlite::detail
