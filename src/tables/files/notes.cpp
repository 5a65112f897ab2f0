#include "tables/files/notes.h"

#include <algorithm>

#include "tables/cells/dates.h"
#include "tables/files/totals.h"

namespace tensorlite::detail {
namespace {

bool has_heading(std::string_view cell) {
  return cell.ends_with(':') || cell.find(": ") != std::string_view::npos ||
         cell.find("：") != std::string_view::npos;
}

/// A word that opens the notes, or marks the end of an export.
bool opens_notes(std::string_view cell) {
  constexpr std::array<std::string_view, 18> words = {
      "source", "sources", "note",    "notes",   "footnote", "footnotes",
      "legend", "quelle",  "quellen", "fuente",  "fonte",    "bron",
      "nota",   "notas",   "eof",     "trailer", "hinweis",  "anmerkungen"};
  const auto is_alike = [](char a, char b) { return (a | 0x20) == b; };
  return std::ranges::any_of(
      words, [&](std::string_view word) { return std::ranges::equal(cell, word, is_alike); });
}

/// As a database prints "(30 rows)", which could otherwise be a negative amount.
bool is_remark(std::string_view cell) {
  return cell.starts_with('(') && cell.ends_with(')') && cell.find(' ') != std::string_view::npos;
}

/// "Source: ...", "* provisional", "1) estimated", "____", or a sentence.
bool reads_as_note(std::string_view cell) {
  const auto starts_with = [&](std::string_view mark) { return cell.starts_with(mark); };
  constexpr std::array<std::string_view, 15> marks = {"#", "*", "_", "==", "--", "//", "`",   "(",
                                                      "[", "©", "†", "¹",  "※",  "注", "\x1A"};
  return has_heading(cell) || opens_notes(cell) || std::ranges::any_of(marks, starts_with) ||
         (cell.size() > 2 && cell[1] == ')') || std::ranges::count(cell, ' ') >= 3;
}

struct Contents {
  std::size_t filled = 0;
  bool has_values = false;  ///< In the columns where rows have values.
  bool has_words = false;   ///< In the same columns.
};

Contents contents_of(Cells cells, const CsvSample& sample) {
  Contents found;
  for (std::size_t c = 0; c < cells.size(); ++c) {
    found.filled += cells[c].empty() ? 0 : 1;
    if (c < sample.columns.size() && sample.columns[c].has_values && !is_missing(cells[c])) {
      const bool is_stray_date = !sample.columns[c].decimals.empty() && parse_date(cells[c]).any();
      (is_value(cells[c]) && !is_stray_date ? found.has_values : found.has_words) = true;
    }
  }
  return found;
}

/// Whether a line with another number of cells than the `width` of a row is a note in any case.
bool is_odd_note(Cells cells, std::string_view first, std::size_t width, Notes::Place place) {
  const bool is_narrow = cells.size() * 2 <= width || cells.size() == 2;
  return place == Notes::Place::after_end || says_total(first) || opens_notes(first) ||
         (is_narrow && place == Notes::Place::after_gap) || (cells.size() == 1 && is_remark(first));
}

}  // namespace

Notes::Notes(const CsvSample& sample)
    : sample_(sample),
      width_(sample.columns.size()),
      first_value_(std::ranges::find_if(sample.columns, &CsvSample::Column::has_values) -
                   sample.columns.begin()) {
  // The last rows of the sample may be the notes themselves.
  const auto rows = std::span(sample.rows).first((sample.rows.size() + 1) / 2);
  rows_read_as_notes_ = first_value_ > 0 && std::ranges::any_of(rows, [&](const CsvRecord& row) {
                          return row.filled() > 1 && reads_as_note(row.cells[0]);
                        });
  for (const CsvRecord& row : rows) {
    most_spaces_ = std::max(most_spaces_, std::ranges::count(row.cells[0], ' '));
  }
}

bool Notes::judge(Cells cells, Place place) const {
  const auto first = std::ranges::find_if_not(cells, &std::string_view::empty);
  const bool is_odd = cells.size() < width_ ||
                      !std::ranges::all_of(cells.subspan(width_), &std::string_view::empty);
  const bool is_apart = place != Place::after_row;
  const bool is_phrase =
      cells.size() == 1 && width_ > 1 && std::ranges::count(*first, ' ') > most_spaces_;
  const bool is_written_so =
      is_phrase || (reads_as_note(*first) && (is_apart || !rows_read_as_notes_));
  if (is_odd && is_odd_note(cells, *first, width_, place)) {
    return true;
  }
  const auto [filled, has_values, has_words] = contents_of(cells, sample_);
  if (place == Place::after_end && first_value_ < width_ && (has_words || !has_values)) {
    return true;
  }
  const bool starts_among_values = first_value_ == 0 && first == cells.begin();
  if ((!is_written_so && !is_apart && !starts_among_values) || is_missing(*first) ||
      is_value(*first)) {
    return false;
  }
  if (has_values) {  // As in "Source: census, 2021".
    return is_written_so && has_heading(*first) && !rows_read_as_notes_ &&
           (is_apart || is_odd || starts_among_values);
  }
  if (is_odd || (has_words && (is_written_so || (is_apart && filled <= 2)))) {
    return true;
  }
  const bool stands_alone = filled == 1 && width_ > 1;
  if (first_value_ == width_) {  // In a table of text alone, any line could be a row.
    return is_written_so && stands_alone;
  }
  return (is_written_so && filled <= 2) ||
         (stands_alone && (starts_among_values || (is_apart && width_ > 2)));
}

}  // namespace tensorlite::detail
