#include "tables/cells/cells.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "core/fail.h"
#include "data/shuffle.h"
#include "tables/cells/plain_number.h"
#include "tables/cells/unicode.h"

namespace tensorlite::detail {
namespace {

constexpr std::string_view numbered_prefix = "column_";
constexpr std::size_t most_listed = 12;
constexpr double exact_integers = 9007199254740992.0;  // 2^53

char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

bool means_missing(std::string_view cell) {
  return cell.size() <= 7 && std::ranges::count(usual_missing, lowercase(cell)) > 0;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (c == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::vector<std::string> near_matches(std::string_view name,
                                      const std::vector<std::string>& names) {
  const std::string wanted = lowercase(name.substr(0, longest_shown));
  std::vector<std::pair<std::size_t, std::string>> ranked;
  for (const std::string& candidate : names) {
    const std::string other = lowercase(candidate.substr(0, longest_shown));
    const std::size_t distance = edit_distance(wanted, other);
    const bool contains =
        std::min(wanted.size(), other.size()) >= 3 &&
        (other.find(wanted) != std::string::npos || wanted.find(other) != std::string::npos);
    if (contains || distance <= (wanted.size() + 1) / 3) {
      ranked.emplace_back(distance, candidate);
    }
  }
  std::ranges::sort(ranked);
  std::vector<std::string> matches;
  for (std::size_t i = 0; i < std::min<std::size_t>(ranked.size(), 5); ++i) {
    matches.push_back(ranked[i].second);
  }
  return matches;
}

}  // namespace

std::string lowercase(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), lower);
  return result;
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) {
    text.remove_prefix(1);
  }
  while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) {
    text.remove_suffix(1);
  }
  return text;
}

std::optional<double> parse_number(std::string_view cell) {
  double value = 0;
  if (parse_plain_number(cell, value)) {
    return value;
  }
  cell = trimmed(cell);
  if (means_missing(cell)) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  if (cell.starts_with('+') && !cell.starts_with("+-")) {
    cell.remove_prefix(1);
  }
  return parse_plain_number(cell, value) ? std::optional(value) : std::nullopt;
}

bool is_missing(std::string_view cell) { return std::isnan(parse_number(cell).value_or(0)); }

std::string number_text(double number) {
  Digits room;
  return std::string(number_text(number, room));
}

std::string_view number_text(double number, Digits& room) {
  if (std::isnan(number)) {
    return {};
  }
  char* const end = room.data() + room.size();
  const bool is_whole = std::abs(number) <= exact_integers && number == std::floor(number);
  return {room.data(), is_whole
                           ? std::to_chars(room.data(), end, static_cast<std::int64_t>(number)).ptr
                           : std::to_chars(room.data(), end, number).ptr};
}

std::string_view canonical_text(std::string_view cell, Digits& room) {
  const std::optional<double> number = parse_number(cell);
  // Long identifiers would run together as doubles.
  return number && std::abs(*number) < exact_integers ? number_text(*number, room) : cell;
}

double as_written(float number) {
  Digits room;
  double value = number;
  if (std::isfinite(number) && number != std::floor(number)) {
    parse_plain_number({room.data(), std::to_chars(room.begin(), room.end(), number).ptr}, value);
  }
  return value;
}

std::uint64_t folded_hash(std::string_view cell) {
  TextRoom room;
  cell = is_ascii(cell) ? cell : without_case(cell, room);
  cell.remove_suffix(cell.ends_with('.') ? 1 : 0);
  std::uint64_t hash = 0;
  for (const char c : cell) {
    if (c != ' ' && c != '_') {
      hash = mix(hash, static_cast<unsigned char>(lower(c)));
    }
  }
  return hash;
}

bool is_padded(std::string_view cell) {
  return cell.size() > 1 && cell[0] == '0' && std::ranges::all_of(cell, is_digit);
}

std::string numbered_column(std::size_t index) { return text("{}{}", numbered_prefix, index + 1); }

bool is_numbered_column(std::string_view name) {
  return name.starts_with(numbered_prefix) &&
         std::ranges::all_of(name.substr(numbered_prefix.size()), is_digit);
}

std::vector<std::string> rename_alike(std::vector<std::string>& names,
                                      const std::vector<std::string>& wanted) {
  const std::unordered_set<std::string> present(names.begin(), names.end());
  std::vector<std::string> sentences;
  if (std::ranges::all_of(wanted,
                          [&](const std::string& name) { return present.contains(name); })) {
    return sentences;
  }
  const std::unordered_set<std::string> taken(wanted.begin(), wanted.end());
  std::unordered_multimap<std::uint64_t, std::string*> spare;
  for (std::string& name : names) {
    if (!taken.contains(name) && !name.empty()) {
      spare.emplace(folded_hash(name), &name);
    }
  }
  for (const std::string& name : wanted) {
    const std::uint64_t hash = folded_hash(name);
    if (!present.contains(name) && !name.empty() && spare.count(hash) == 1) {
      std::string& alike = *spare.extract(hash).mapped();
      sentences.push_back(text("the column {} is taken as {}.", shown(alike), shown(name)));
      alike = name;
    }
  }
  return sentences;
}

std::string shown(const std::vector<std::string>& texts) {
  std::string result;
  for (std::size_t i = 0; i < std::min(texts.size(), most_listed); ++i) {
    result += (i > 0 ? ", " : "") + shown(texts[i]);
  }
  return texts.size() > most_listed ? text("{} and {} more", result, texts.size() - most_listed)
                                    : result;
}

void fail_unknown_column(std::string_view source, std::string_view name,
                         const std::vector<std::string>& names) {
  if (!names.empty() && names.front() == numbered_column(0) && !is_numbered_column(name) &&
      names.back() == numbered_column(names.size() - 1)) {
    fail(
        "{}: there is no column {}, and no header. Name its {} columns in their order (--columns).",
        source, shown(name), names.size());
  }
  const std::vector<std::string> matches = near_matches(name, names);
  if (!matches.empty()) {
    fail("{}: there is no column {}. Did you mean {}?", source, shown(name), shown(matches));
  }
  fail("{}: there is no column {}. The columns are: {}.", source, shown(name),
       names.empty() ? "none" : shown(names));
}

}  // namespace tensorlite::detail
