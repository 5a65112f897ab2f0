#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tensorlite::detail {

[[nodiscard]] bool is_ascii(std::string_view text);
[[nodiscard]] bool is_utf8(std::string_view text);
/// Removes the first character and gives its code, or one byte that is not UTF-8 and gives -1.
std::int32_t take_character(std::string_view& text);

/// With control codes and bytes that are not UTF-8 as "\x1b", and "..." after about `most_bytes`.
[[nodiscard]] std::string escaped(std::string_view text,
                                  std::size_t most_bytes = std::string::npos);

inline constexpr std::size_t longest_shown = 60;
/// In quotes, escaped, and cut short if long.
[[nodiscard]] std::string shown(std::string_view text);

}  // namespace tensorlite::detail
