#pragma once

// The pieces of a report page. What is named `words` is escaped here; `html` is taken as it is.

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tensorlite::detail::page {

/// Safe in an element and in a quoted attribute, and cut short after about `most_bytes`.
[[nodiscard]] std::string escape(std::string_view words, std::size_t most_bytes = 2000);

/// For people: 0.0123, 53,940 or 1.5e-09.
[[nodiscard]] std::string number(double value, int digits = 3);
/// Shorter, for axes and speeds: 250k or 1.2M.
[[nodiscard]] std::string compact(double value, int digits = 3);
[[nodiscard]] std::string percent(double share);

/// The class that gives an element the colour of series `index`.
[[nodiscard]] std::string colour(std::size_t index);
/// The names of the series in order. Those without one are left out.
[[nodiscard]] std::string legend(const std::vector<std::string>& words);
/// Large figures, each with its name.
[[nodiscard]] std::string tiles(const std::vector<std::pair<std::string, std::string>>& words);
[[nodiscard]] std::string paragraph(std::string_view words, std::string_view style = "");
[[nodiscard]] std::string section(std::string_view heading_words, std::string_view html);
[[nodiscard]] std::string table(std::string_view rows_html, std::string_view style = "");
/// A cell of a table of `bars`, cut short to fit. An empty name is shown as such.
[[nodiscard]] std::string name_cell(std::string_view words);
/// A bar that fills `share` of its cell.
[[nodiscard]] std::string meter(double share);

void save_page(const std::filesystem::path& path, std::string_view title_words,
               std::string_view html);

}  // namespace tensorlite::detail::page
