#pragma once

// A text as tokens, one for each character.

#include <tensorlite/data/dataset.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace examples::language_model {

/// The characters of a UTF-8 file, which may be packed with xz. A byte order mark is dropped, and
/// Windows' line ends become "\n". Throws std::runtime_error, naming the file, for anything else.
[[nodiscard]] std::u32string read_text(const std::filesystem::path& path);
/// Throws std::runtime_error, naming `source`, unless `bytes` are UTF-8 text.
[[nodiscard]] std::u32string from_utf8(std::string_view bytes, const std::string& source);

/// Numbers the distinct characters of a text in rising order.
class Alphabet {
 public:
  explicit Alphabet(std::u32string_view text);

  [[nodiscard]] std::int64_t size() const { return std::ssize(characters_); }
  /// Throws std::runtime_error for a character that the text lacked.
  [[nodiscard]] std::vector<std::int64_t> encode(std::u32string_view text) const;
  /// In UTF-8.
  [[nodiscard]] std::string decode(const std::vector<std::int64_t>& ids) const;

 private:
  std::u32string characters_;
};

/// The target beyond the end of the text.
constexpr std::int64_t no_token = -1;

/// Rows of `context` ids and of the ids that follow them. One row starts every `stride` ids, until
/// the last id has been a target; that row is filled up with `no_token` targets.
[[nodiscard]] tensorlite::Dataset windows(std::vector<std::int64_t> ids, std::int64_t context,
                                          std::int64_t stride);

}  // namespace examples::language_model
