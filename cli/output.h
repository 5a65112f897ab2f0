#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace tensorlite::cli {

/// Keeps its fields in the order in which they were set.
using Json = nlohmann::ordered_json;

/// On one line of standard output, in ASCII. A number that is not finite becomes null.
void print_json(const Json& json);
void warn(const std::string& warning);
/// All that `warn` has printed, in order.
[[nodiscard]] std::vector<std::string> printed_warnings();
/// Throws Error if standard output has not taken all that was printed.
void require_written();

/// The shortest text that gives `number` back.
[[nodiscard]] std::string exact(double number);
/// To `digits` significant digits, for people.
[[nodiscard]] std::string rounded(double number, int digits = 5);
/// With control codes replaced, so that a file's text cannot steer the terminal.
[[nodiscard]] std::string printable(std::string_view text);
/// `raw`, unless it could harm: then with control codes other than tabs and line ends replaced, and
/// after an apostrophe if a spreadsheet would take it for a formula.
[[nodiscard]] std::string harmless(std::string_view raw);
/// In quotes, if a CSV reader needs them.
[[nodiscard]] std::string csv_cell(std::string_view text);

}  // namespace tensorlite::cli
