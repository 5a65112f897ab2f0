#include "tables/arrow/arrow_type.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

#include "core/fail.h"
#include "io/utf8.h"

namespace tensorlite::detail {
namespace {

using Sort = ArrowType::Sort;

struct Known {
  std::string_view format;
  Sort sort;
  int bytes = 0;
  int places = 0;
};

constexpr auto known_types = std::to_array<Known>({
    {"n", Sort::null},
    {"b", Sort::boolean},
    {"c", Sort::integer, 1},
    {"s", Sort::integer, 2},
    {"i", Sort::integer, 4},
    {"l", Sort::integer, 8},
    {"C", Sort::natural, 1},
    {"S", Sort::natural, 2},
    {"I", Sort::natural, 4},
    {"L", Sort::natural, 8},
    {"e", Sort::real, 2},
    {"f", Sort::real, 4},
    {"g", Sort::real, 8},
    {"u", Sort::text, 4},
    {"U", Sort::text, 8},
    {"vu", Sort::text_view},
    {"tdD", Sort::date, 4},
    {"tdm", Sort::date, 8, 3},
    {"tss", Sort::timestamp, 8},
    {"tsm", Sort::timestamp, 8, 3},
    {"tsu", Sort::timestamp, 8, 6},
    {"tsn", Sort::timestamp, 8, 9},
    {"tts", Sort::time, 4},
    {"ttm", Sort::time, 4, 3},
    {"ttu", Sort::time, 8, 6},
    {"ttn", Sort::time, 8, 9},
    {"tDs", Sort::duration, 8},
    {"tDm", Sort::duration, 8, 3},
    {"tDu", Sort::duration, 8, 6},
    {"tDn", Sort::duration, 8, 9},
});

/// From "precision,scale" or "precision,scale,bits".
std::optional<ArrowType> decimal_type(std::string_view settings) {
  constexpr int most_places = 76;
  std::vector<int> numbers;
  while (!settings.empty()) {
    const std::string_view word = settings.substr(0, settings.find(','));
    const char* const end = word.data() + word.size();
    const auto parsed = std::from_chars(word.data(), end, numbers.emplace_back());
    if (parsed.ec != std::errc() || parsed.ptr != end) {
      return std::nullopt;
    }
    settings.remove_prefix(std::min(word.size() + 1, settings.size()));
  }
  const int bits = numbers.size() == 2 ? 128 : numbers.size() == 3 ? numbers[2] : 0;
  if ((bits != 32 && bits != 64 && bits != 128 && bits != 256) || numbers[1] < -most_places ||
      numbers[1] > most_places) {
    return std::nullopt;
  }
  return ArrowType{.sort = Sort::decimal, .bytes = bits / 8, .places = numbers[1]};
}

ZoneRules zone_of(std::string_view name, const std::string& column) {
  const bool is_offset = name.starts_with('+') || name.starts_with('-');
  ZoneRules zone = rules_of_zone(text("{}{}", is_offset ? "GMT" : "", name));
  if (!zone) {
    fail("{} has the unknown time zone {}. Convert it to UTC, or leave it out (--ignore).", column,
         shown(name));
  }
  return zone;
}

[[noreturn]] void refuse(std::string_view format, const std::string& column) {
  const auto is_any = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](auto start) { return format.starts_with(start); });
  };
  const std::string_view nested = is_any({"+l", "+L", "+w", "+v"}) ? "lists"
                                  : format == "+s"                 ? "structs"
                                  : format == "+m"                 ? "maps"
                                  : is_any({"+u"})                 ? "unions"
                                                                   : "";
  if (!nested.empty()) {
    fail("{} is nested: it holds {}. Flatten it into plain columns, or leave it out (--ignore).",
         column, nested);
  }
  if (is_any({"z", "Z", "vz", "w:"})) {
    fail("{} holds binary values. Store them as strings, or leave it out (--ignore).", column);
  }
  fail(
      "{} has the Arrow format {}, which a table cannot hold. Store it as numbers, strings or "
      "dates, or leave it out (--ignore).",
      column, shown(format));
}

}  // namespace

std::optional<ColumnKind> ArrowType::kind() const {
  if (is_text() || sort == Sort::boolean) {
    return ColumnKind::categorical;
  }
  if (sort == Sort::date || sort == Sort::timestamp) {
    return ColumnKind::date;
  }
  return sort == Sort::time       ? std::optional(ColumnKind::time)
         : sort == Sort::duration ? std::optional(ColumnKind::numeric)
                                  : std::nullopt;
}

ArrowType arrow_type(std::string_view format, const std::string& column) {
  const std::string_view head = format.substr(0, format.find(':'));
  const std::string_view settings = format.substr(std::min(head.size() + 1, format.size()));
  if (std::optional<ArrowType> decimal = head == "d" ? decimal_type(settings) : std::nullopt) {
    return *decimal;
  }
  const auto known = std::ranges::find(known_types, head, &Known::format);
  if (known == known_types.end() || (known->sort != Sort::timestamp && head != format)) {
    refuse(format, column);
  }
  return {known->sort, known->bytes, known->places,
          settings.empty() ? ZoneRules() : zone_of(settings, column)};
}

}  // namespace tensorlite::detail
