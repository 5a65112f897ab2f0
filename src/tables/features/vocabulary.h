#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tables/cells/dictionary.h"

namespace tensorlite::detail {

/// Finds texts in a list, without allocating: exactly, or failing that by meaning, so "7.0" meets
/// "7" and "NA" meets "".
class Vocabulary {
 public:
  explicit Vocabulary(const std::vector<std::string>& values);

  /// The position in the list, or -1.
  [[nodiscard]] std::int32_t find(std::string_view text) const;
  /// The same, or else that of a text which differs only in case, spaces or a final full stop.
  [[nodiscard]] std::int32_t find_alike(std::string_view text) const;

 private:
  Dictionary spellings_;
  std::vector<std::int32_t> positions_;
  std::unordered_map<std::uint64_t, std::int32_t> folded_;
};

}  // namespace tensorlite::detail
