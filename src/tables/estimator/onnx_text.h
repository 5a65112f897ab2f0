#pragma once

// What tables/cells does to the text of a cell, as nodes of an ONNX graph. Texts are [rows].

#include "io/onnx/expressions.h"
#include "tables/cells/cell_reader.h"

namespace tensorlite::detail::onnx {

Value concatenated(const Value& a, const auto& b) { return onnx::apply("StringConcat", a, b); }
/// Whether all of each text fits a regular expression in RE2's syntax.
Value matches(const Value& texts, const std::string& pattern);
/// Such an expression for just this text.
[[nodiscard]] std::string literal_pattern(std::string_view text);

struct Pieces {
  Value texts;   ///< [rows, the most pieces], with "" after a row's last.
  Value counts;  ///< [rows], of float64.
};
/// Without a delimiter, the pieces are the words between spaces.
Pieces split(const Value& texts, std::string_view delimiter = "");
Value replaced(const Value& texts, std::string_view from, std::string_view to);
/// Without the spaces and tabs around them.
Value without_padding(const Value& texts);

/// These take texts without padding. The first gives NaN for any but a plain number.
Value plain_numbers(const Value& texts);
Value is_named_missing(const Value& texts, const NamedMissing& missing);
Value is_usual_missing(const Value& texts);

/// The text itself, and with all its accents joined to their letters, and with all apart.
[[nodiscard]] std::vector<std::string> accent_forms(const std::string& text);

}  // namespace tensorlite::detail::onnx
