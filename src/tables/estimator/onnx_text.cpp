#include "tables/estimator/onnx_text.h"

#include <cmath>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/cells/unicode.h"

namespace tensorlite::detail::onnx {
namespace {

/// The running sums along each row of booleans, from its start or from its end.
Value counted(const Value& flags, const Attributes& attributes) {
  return op("CumSum", {cast(flags, Type::float64), flags.graph->add_constant(full({}, 1, int64))},
            attributes);
}

/// Each row of `pieces` as one text. `like` is any texts with those rows.
Value glued(const Value& pieces, const Value& like) {
  const Value width = op("Squeeze", {op("Shape", {pieces}, {{"start", 1}})});
  const Value empty = op("Expand", {operand(like, ""), op("Shape", {like})});
  return pieces.graph->add_loop(
      width, Type::string, empty, [&](const Value& i, const Value& start) {
        return concatenated(start, op("Gather", {pieces, i}, {{"axis", 1}}));
      });
}

/// Without the delimiters that have only spaces and delimiters before them, or after them.
Value without_outer(const Value& texts, std::string_view delimiter) {
  const Value pieces = split(texts, delimiter).texts;
  const Value has_text = !matches(pieces, " *");
  const Value is_inner =
      (counted(has_text, {}) > 0) & (counted(has_text, {{"reverse", 1}, {"exclusive", 1}}) > 0);
  return glued(concatenated(pieces, where(is_inner, delimiter, "")), texts);
}

}  // namespace

Value matches(const Value& texts, const std::string& pattern) {
  return op("RegexFullMatch", {texts}, {{"pattern", "(?s)" + pattern}});
}

std::string literal_pattern(std::string_view text) {
  std::string pattern;
  while (!text.empty()) {
    pattern += detail::text("\\x{{{:X}}}", take_character(text));
  }
  return pattern;
}

Pieces split(const Value& texts, std::string_view delimiter) {
  const Attributes attributes =
      delimiter.empty() ? Attributes() : Attributes{{"delimiter", delimiter}};
  const Values outputs = texts.graph->add_node("StringSplit", {texts}, attributes, 2);
  return {outputs[0], cast(outputs[1], Type::float64)};
}

Value replaced(const Value& texts, std::string_view from, std::string_view to) {
  const Pieces pieces = split(texts, from);
  if (to.empty()) {
    return glued(pieces.texts, texts);
  }
  const Value width =
      cast(op("Squeeze", {op("Shape", {pieces.texts}, {{"start", 1}})}), Type::float64);
  const Value places = op("Range", {operand(texts, 0), width, operand(texts, 1)});
  const Value has_next = places < as_column(pieces.counts - 1);
  return glued(concatenated(pieces.texts, where(has_next, to, "")), texts);
}

Value without_padding(const Value& texts) {
  return texts.graph->add_if(
      any(matches(texts, R"([ \t].*|.*[ \t])")), Type::string,
      [&] { return without_outer(without_outer(texts, "\t"), " "); }, texts);
}

Value plain_numbers(const Value& texts) {
  // A cast fails for a number beyond the range of a float64.
  const Value is_number =
      matches(texts, R"([-+]?(\d{1,99}(\.\d{0,99})?|\.\d{1,99})([eE][-+]?0*\d\d?)?)");
  return cast(where(is_number, texts, "NaN"), Type::float64);
}

Value is_named_missing(const Value& texts, const NamedMissing& missing) {
  std::map<std::string, std::int64_t> spellings{{"", 1}};
  for (const std::string& spelling : missing.spellings()) {
    for (const std::string& form : accent_forms(spelling)) {
      spellings[form] = 1;
    }
  }
  Value is_spelt = looked_up(texts, spellings, 0) > 0;
  if (missing.numbers().empty()) {
    return is_spelt;
  }
  const Value is_equal = equals(as_column(plain_numbers(texts)), list(texts, missing.numbers()));
  // A code such as 007 and a cell such as 1.500 must be spelt as they were given.
  const Value is_doubtful = matches(texts, R"(0\d+|[-+]?[1-9]\d{0,2}\.\d{3})");
  return is_spelt | ((row_sums(cast(is_equal, Type::float64)) > 0) & !is_doubtful);
}

Value is_usual_missing(const Value& texts) {
  std::string pattern = R"((?i)[-+]?nan(\(\w*\))?)";
  for (const std::string_view spelling : usual_missing) {
    pattern.append("|").append(literal_pattern(spelling));
  }
  return matches(texts, pattern);
}

std::vector<std::string> accent_forms(const std::string& text) {
  TextRoom joined;
  TextRoom apart;
  return {text, std::string(composed(text, joined)), std::string(decomposed(text, apart))};
}

}  // namespace tensorlite::detail::onnx
