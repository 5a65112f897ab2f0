#pragma once

#include <fast_float/fast_float.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace tensorlite::detail {

/// For up to 15 characters of digits and one point, as most cells are. The digits and the power
/// of ten are both exact doubles, so their quotient is correctly rounded.
inline bool parse_short_decimal(std::string_view text, double& value) {
  static constexpr std::array<double, 15> powers = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  if (text.size() > powers.size()) {
    return false;
  }
  std::int64_t digits = 0;
  std::size_t point = text.size();
  for (std::size_t i = 0; i < text.size(); ++i) {
    const unsigned digit = static_cast<unsigned char>(text[i]) - unsigned{'0'};
    if (digit <= 9) {
      digits = digits * 10 + digit;
    } else if (text[i] == '.' && point == text.size() && i > 0) {
      point = i;
    } else {
      return false;
    }
  }
  value = static_cast<double>(digits) / powers[point < text.size() ? text.size() - point - 1 : 0];
  return !text.empty();
}

/// Whether `text` is a number and nothing else. The reader's inner loop needs it inline.
inline bool parse_plain_number(std::string_view text, double& value) {
  if (parse_short_decimal(text, value)) {
    return true;
  }
  if (text.starts_with('-') && parse_short_decimal(text.substr(1), value)) {
    value = -value;
    return true;
  }
  const char* const end = text.data() + text.size();
  const auto result = fast_float::from_chars(text.data(), end, value);
  return result.ec == std::errc() && result.ptr == end;
}

}  // namespace tensorlite::detail
