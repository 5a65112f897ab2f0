#include "tables/estimator/onnx_categories.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/cells/dates.h"
#include "tables/cells/unicode.h"
#include "tables/estimator/onnx_text.h"
#include "tables/table_data.h"

namespace tensorlite::detail::onnx {
namespace {

using TextTable = std::map<std::string, std::int64_t>;
using Characters = std::set<std::string, std::less<>>;

/// Where -1 is an answer, this says that the search goes on.
constexpr std::int64_t not_found = -2;

std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  while (!text.empty()) {
    const char* const start = text.data();
    take_character(text);
    characters.emplace_back(start, text.data());
  }
  return characters;
}

void add_characters(std::string_view text, Characters& characters) {
  for (const std::string_view character : characters_of(text)) {
    characters.emplace(character);
  }
}

/// The texts by what `folded_hash` keeps of them, but each with a final full stop.
TextTable folded_texts(const std::vector<std::string>& vocabulary) {
  TextTable table;
  TextRoom room;
  for (std::int64_t position = 0; position < std::ssize(vocabulary); ++position) {
    if (vocabulary[position].empty()) {
      continue;
    }
    std::string folded(without_case(vocabulary[position], room));
    folded += folded.ends_with('.') ? "" : ".";
    std::erase_if(folded, [](char c) { return c == ' ' || c == '_'; });
    for (const std::string& form : accent_forms(folded)) {
      std::int64_t& listed = table.emplace(form, position).first->second;
      listed = listed == position ? position : -1;  // It could be either of two.
    }
  }
  return table;
}

/// `Vocabulary::find_alike`, for texts that `find` has missed. ONNX can change letter case only by
/// the host's locale, so each letter that matters is replaced by itself. The hundreds of
/// look-alikes would make the graph huge, and a text that could match through one fails the run.
Value alike_positions(Value texts, const Feature& feature) {
  const TextTable table = folded_texts(feature.vocabulary);
  if (table.empty()) {
    return operand(texts, -1);
  }
  Characters alphabet{" ", "_"};
  Characters spelt{"\u00A0", "\u2026"};  // Common enough to be worth replacing in any column.
  for (const auto& entry : table) {
    add_characters(entry.first, alphabet);
  }
  for (const std::string& text : feature.vocabulary) {
    add_characters(text, spelt);
  }
  std::string look_alikes;
  for (const Folding& each : foldings()) {
    if (std::ranges::all_of(characters_of(each.to), [&](auto c) { return alphabet.contains(c); })) {
      if (each.is_letter_case || spelt.contains(each.from)) {
        texts = replaced(texts, each.from, each.to);
      } else if (!each.to.empty()) {
        look_alikes += literal_pattern(each.from);
      }
    }
  }
  texts = concatenated(texts, where(matches(texts, R"(.*\.)"), "", "."));
  texts = replaced(replaced(texts, " ", ""), "_", "");
  look_alikes += R"(\p{Cf}\x{34F}\x{FE00}-\x{FE0F})";  // These do not show.
  std::string known = look_alikes;
  for (const std::string& character : alphabet) {
    known += literal_pattern(character);
  }
  return unless(matches(texts, text("[{0}]*[{1}][{0}]*", known, look_alikes)),
                text("Column {}: an unknown text has a full-width, hidden or other special "
                     "character, and may stand for a known one. Write it with plain characters.",
                     shown(feature.column)),
                looked_up(texts, table, -1));
}

/// The numbers that find a text of the vocabulary, which may have been held by a float32.
std::map<double, std::int64_t> listed_numbers(const std::vector<std::string>& texts,
                                              ColumnKind kind, double limit) {
  const Vocabulary vocabulary(texts);
  std::map<double, std::int64_t> table;
  for (const std::string& text : texts) {
    const double number = (kind == ColumnKind::date   ? parse_date(text).any()
                           : kind == ColumnKind::time ? parse_time(text)
                                                      : parse_number(text))
                              .value_or(NAN);
    if (std::abs(number) < limit) {
      const auto narrow = static_cast<float>(std::abs(number) < 0x1p24 ? number : 0);
      for (const double key : {number, double{narrow}, as_written(narrow)}) {
        if (const std::int32_t position = vocabulary.find(text_of(kind, key)); position >= 0) {
          table[key] = position;
        }
      }
    }
  }
  return table;
}

/// The spellings that can be listed, each with the answer that `predict` gives it.
TextTable listed_texts(const FittedFeature& fitted, const NamedMissing& missing) {
  const Vocabulary vocabulary(fitted.feature.vocabulary);
  TextTable table;
  const auto add = [&](const std::string& text) {
    for (const std::string& form : accent_forms(text)) {
      const std::string_view cell = missing.has(form) ? std::string_view() : form;
      table[form] = fitted.has_other ? vocabulary.find(cell) : vocabulary.find_alike(cell);
    }
  };
  add("");
  std::ranges::for_each(fitted.feature.vocabulary, add);
  return table;
}

/// For texts without padding, in the order of `Vocabulary::find`.
Value searched(const Value& texts, const FittedFeature& fitted, const NamedMissing& missing,
               const TextTable& listed) {
  const std::vector<std::string>& vocabulary = fitted.feature.vocabulary;
  Value found =
      where(is_named_missing(texts, missing), listed.at(""), looked_up(texts, listed, not_found));
  const auto or_else = [&](const Value& next) {
    found = where(equals(found, not_found), next, found);
  };
  // Longer identifiers would run together as numbers.
  if (const auto numbers = listed_numbers(vocabulary, ColumnKind::numeric, 0x1p53);
      !numbers.empty()) {
    or_else(looked_up(plain_numbers(texts), numbers, not_found));
  }
  if (std::ranges::count(vocabulary, "") > 0) {
    or_else(where(is_usual_missing(texts), listed.at(""), not_found));
  }
  if (!fitted.has_other) {
    or_else(alike_positions(where(equals(found, not_found), texts, ""), fitted.feature));
  }
  return onnx::apply("Max", found, -1);
}

}  // namespace

Value positions_of_texts(const Value& texts, const FittedFeature& fitted,
                         const NamedMissing& missing) {
  const TextTable listed = listed_texts(fitted, missing);
  const Value found = looked_up(texts, listed, not_found);
  const Value is_missed = equals(found, not_found);
  const auto search = [&] {
    // The distinct texts, their first rows, and which of them each row has.
    const Values unique = texts.graph->add_node("Unique", {where(is_missed, texts, "")}, {}, 3);
    const Value positions = searched(without_padding(unique[0]), fitted, missing, listed);
    return where(is_missed, op("Gather", {positions, unique[2]}), found);
  };
  return texts.graph->add_if(any(is_missed), Type::float64, search, found);
}

Value positions_of_numbers(const Value& numbers, const FittedFeature& fitted, ColumnKind kind) {
  const std::vector<std::string>& vocabulary = fitted.feature.vocabulary;
  const auto table = listed_numbers(vocabulary, kind, largest_number);
  return where(is_nan(numbers), Vocabulary(vocabulary).find(""),
               table.empty() ? operand(numbers, -1) : looked_up(numbers, table, -1));
}

}  // namespace tensorlite::detail::onnx
