#include "tables/features/vocabulary.h"

#include <cmath>

#include "tables/cells/cells.h"
#include "tables/cells/unicode.h"

namespace tensorlite::detail {
namespace {

struct Room {
  Digits digits;
  TextRoom text;
};

/// One spelling for all those of a number, whether a float32 held it or not, and for both forms of
/// an accent.
std::string_view meaning_of(std::string_view text, Room& room) {
  const double number = parse_number(text).value_or(NAN);
  if (std::abs(number) < 0x1p24 && static_cast<float>(number) == number) {
    return number_text(as_written(static_cast<float>(number)), room.digits);
  }
  return composed(canonical_text(text, room.digits), room.text);
}

}  // namespace

Vocabulary::Vocabulary(const std::vector<std::string>& values) {
  Room room;
  for (const bool exact : {true, false}) {
    for (std::int32_t position = 0; position < std::ssize(values); ++position) {
      const std::string_view value = values[position];
      if (spellings_.add(exact ? value : meaning_of(value, room)) == std::ssize(positions_)) {
        positions_.push_back(position);
      }
      if (exact && !value.empty()) {
        const auto entry = folded_.emplace(folded_hash(value), position);
        entry.first->second = entry.second ? position : -1;  // It could be either of two.
      }
    }
  }
}

std::int32_t Vocabulary::find(std::string_view text) const {
  std::int32_t code = spellings_.find(text);
  if (code < 0) {
    Room room;
    code = spellings_.find(meaning_of(text, room));
  }
  if (code < 0 && is_missing(text)) {
    code = spellings_.find("");
  }
  return code < 0 ? -1 : positions_[code];
}

std::int32_t Vocabulary::find_alike(std::string_view text) const {
  const std::int32_t position = find(text);
  if (position >= 0) {
    return position;
  }
  const auto found = folded_.find(folded_hash(text));
  return found == folded_.end() ? -1 : found->second;
}

}  // namespace tensorlite::detail
