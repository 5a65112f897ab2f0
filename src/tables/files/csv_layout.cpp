#include "tables/files/csv_layout.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_set>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/cells/dates.h"
#include "tables/cells/local_numbers.h"
#include "tables/files/encodings.h"
#include "tables/files/other_formats.h"

namespace tensorlite::detail {
namespace {

constexpr std::size_t sampled_bytes = 1U << 17U;
constexpr std::size_t sampled_records = 100;

using Record = CsvRecord;
using Records = std::span<const Record>;

/// Bare or with a sign such as "$", since a name may be a word and a number.
std::optional<double> number_in(std::string_view cell) {
  const NumberMeanings meanings(cell);
  const LocalNumber* const number = meanings.any();
  const bool is_name = number == nullptr || !std::isfinite(number->value) ||
                       (number->has_word && !number->is_amount);
  return is_name ? std::nullopt : std::optional(number->value);
}

std::string_view after_lines(std::string_view text, std::int64_t lines) {
  for (; lines > 0 && !text.empty(); --lines) {
    text.remove_prefix(std::min(text.size(), text.find_first_of("\r\n")));
    text.remove_prefix(std::min<std::size_t>(text.size(), text.starts_with("\r\n") ? 2 : 1));
  }
  return text;
}

/// How often `delimiter` stands outside quotes in each of the first lines that are not blank.
std::vector<int> counts_by_line(std::string_view text, char delimiter) {
  std::vector<int> counts;
  bool quoted = false;
  char last = '\n';  // Spaces aside.
  for (const char c : text) {
    const bool ends_line = c == '\n' || c == '\r';
    if (!quoted && last == '\n' && !ends_line && c != ' ') {
      if (counts.size() == sampled_records) {
        break;
      }
      counts.push_back(0);
    }
    if (c == '"') {
      quoted = !quoted && std::string_view("\n\",;\t|").find(last) != std::string_view::npos;
    } else if (!quoted && c == delimiter) {
      ++counts.back();
    }
    last = c == ' ' ? last : ends_line ? '\n' : c;
  }
  return counts;
}

/// The commonest value, the largest of equals, and how often it comes.
std::pair<std::int64_t, int> commonest(const std::vector<int>& values) {
  std::map<int, std::int64_t> times;
  std::pair<std::int64_t, int> best{0, 0};
  for (const int value : values) {
    best = std::max(best, {++times[value], value});
  }
  return best;
}

/// The one that most lines hold equally often. Commas and bars also stand inside cells.
char guess_delimiter(std::string_view start) {
  char best = ',';
  std::tuple<std::int64_t, bool, int> best_score{0, true, 0};
  for (const char candidate : {',', ';', '\t', '|'}) {
    std::vector<int> counts = counts_by_line(start, candidate);
    const std::int64_t lines = std::ssize(counts);
    const bool is_in_first = lines > 0 && counts.front() > 0;
    std::vector<int> held = counts;
    std::erase(held, 0);
    const std::pair<std::int64_t, int> usual = commonest(held);
    // Between a title and notes it is in nearly every line; in a single column of text, only here
    // and there.
    const std::int64_t spanned = std::find(counts.rbegin(), counts.rend(), usual.second).base() -
                                 std::ranges::find(counts, usual.second);
    const std::int64_t most_without =
        std::max<std::int64_t>(spanned / 10, candidate == ',' ? 0 : 1);
    const bool is_below_title = usual.first >= 2 && spanned - usual.first <= most_without &&
                                (usual.first * 2 >= lines || usual.second > 1 || usual.first > 3);
    const std::tuple score{usual.first, candidate == ';' || candidate == '\t', usual.second};
    if ((is_in_first || is_below_title) && score > best_score) {
      best = candidate;
      best_score = score;
    }
  }
  return best;
}

/// Whether a name stands above nothing but numbers, so that their commas separate no cells.
bool is_one_column_with_commas(std::string_view start) {
  const std::size_t end_of_name = std::min(start.find_first_of("\r\n"), start.size());
  if (start.find_first_of(",;\t|") < end_of_name || number_in(start.substr(0, end_of_name))) {
    return false;
  }
  bool has_comma = false;
  start = after_lines(start, 1);
  for (std::size_t lines = 0; lines < sampled_records && !start.empty(); ++lines) {
    const std::string_view line = start.substr(0, start.find_first_of("\r\n"));
    if (!is_missing(line) && !number_in(line)) {
      return false;
    }
    has_comma = has_comma || line.find(',') != std::string_view::npos;
    start = after_lines(start, 1);
  }
  return has_comma;
}

bool is_date(std::string_view cell) { return parse_date(cell).any() || parse_time(cell); }

/// Whether most of the cells that `rows` have in `column` are such that `holds`.
template <class Holds>
bool mostly(Records rows, std::size_t column, Holds holds) {
  int balance = 0;
  for (const Record& row : rows) {
    if (column < row.cells.size() && !is_missing(row.cells[column])) {
      balance += holds(row.cells[column]) ? 1 : -1;
    }
  }
  return balance > 0;
}

/// What a line says against the rows below it.
struct Likeness {
  Likeness(const Record& first, Records rows) {
    for (std::size_t c = 0; c < first.cells.size(); ++c) {
      const std::string& cell = first.cells[c];
      if (is_missing(cell)) {
        continue;
      }
      if (rows.empty() || mostly(rows, c, number_in)) {
        const std::optional<double> number = number_in(cell);
        has_word_over_values = has_word_over_values || !number;
        numbers.push_back(number.value_or(0));
      } else if (mostly(rows, c, is_date)) {
        (is_date(cell) ? has_date_over_dates : has_word_over_values) = true;
      } else {
        ++texts;
        recurring += std::ranges::any_of(
            rows, [&](const Record& row) { return c < row.cells.size() && row.cells[c] == cell; });
      }
    }
  }

  /// As the names of pandas's unnamed columns do, or years.
  [[nodiscard]] bool counts_up() const {
    const bool are_years = !numbers.empty() && numbers.front() >= 1800 && numbers.back() <= 2200;
    return numbers.size() >= 2 && (are_years || (numbers[0] == 0 && texts == 0)) &&
           std::ranges::adjacent_find(numbers, [&](double a, double b) {
             return are_years ? b <= a || b != std::floor(b) : b != a + 1;
           }) == numbers.end();
  }
  [[nodiscard]] bool rises_evenly() const {
    return numbers.size() >= 4 && std::ranges::adjacent_find(numbers, [&](double a, double b) {
                                    return b <= a || b - a != numbers[1] - numbers[0];
                                  }) == numbers.end();
  }

  std::vector<double> numbers;
  bool has_word_over_values = false;
  bool has_date_over_dates = false;
  int texts = 0;
  int recurring = 0;
};

class HeaderFinder {
 public:
  HeaderFinder(const std::string& file, const CsvOptions& options)
      : file_(file), options_(options) {
    const auto want = [this](const std::string& name) {
      wants_numbered_ = wants_numbered_ || is_numbered_column(name);
      if (!is_numbered_column(name)) {
        wanted_.insert(folded_hash(name));
      }
    };
    for (const auto* names : {&options.numeric, &options.categorical, &options.dates}) {
      std::ranges::for_each(*names, want);
    }
    std::ranges::for_each(options.formats, want, &ColumnFormat::name);
  }

  /// How many records lie above the table: short ones, or comments, before a whole one.
  [[nodiscard]] std::size_t count_titles(Records records) const {
    const auto named =
        std::ranges::find_if(records, [&](const Record& r) { return names_wanted(r); });
    if (named != records.end() && wanted_.size() > 1 && options_.header != false) {
      return named - records.begin();
    }
    std::vector<int> widths;
    std::vector<int> fills;
    // Titles and notes may outnumber the rows of a small table.
    const bool has_wide_rows =
        std::ranges::count_if(records, [](const Record& r) { return r.filled() > 1; }) > 2;
    for (const Record& record : records) {
      if (record.filled() > 1 || !has_wide_rows) {
        widths.push_back(static_cast<int>(record.cells.size()));
        fills.push_back(static_cast<int>(record.filled()));
      }
    }
    const int width = commonest(widths).second;
    const int fill = commonest(fills).second;
    const auto first = std::ranges::find_if_not(records, [&](const Record& record) {
      const bool is_index_unnamed = record.cells[0].empty() && record.filled() + 1 == width;
      const bool is_comment = record.cells[0].starts_with('#') && record.filled() < fill;
      return (record.filled() * 2 <= fill || is_comment) && !is_index_unnamed;
    });
    const std::size_t count = first - records.begin();
    if (count == 0 || first == records.end()) {
      return 0;
    }
    // A line as wide as the table may be a row with gaps, unless a header follows it.
    const bool is_header = options_.header != false &&
                           (names_wanted(*first) ||
                            std::none_of(first->cells.begin(), first->cells.end(), number_in) ||
                            Likeness(*first, records.subspan(count + 1)).has_word_over_values);
    const bool are_narrow = std::all_of(records.begin(), first, [&](const Record& record) {
      return std::ssize(record.cells) < width &&
             (record.cells.size() == 1 || record.cells[0].starts_with('#'));
    });
    return is_header || are_narrow ? count : 0;
  }

  [[nodiscard]] bool starts_with_header(Records records) const {
    if (options_.header) {
      return *options_.header;
    }
    if (names_wanted(records[0]) && options_.names.empty()) {
      return true;
    }
    const Likeness first(records[0], records.subspan(1));
    if (options_.only_named && options_.names.empty() && wanted_.empty() && wants_numbered_) {
      return first.has_word_over_values && records.size() > 1;
    }
    if (records.size() == 1 && !options_.names.empty()) {
      return records[0].cells == options_.names;
    }
    if (first.has_word_over_values) {
      return true;
    }
    if (first.counts_up() && !first.has_date_over_dates) {
      warn(records[0],
           "is taken as the header, though it has numbers. If it is a row, say so "
           "(--no-header).");
      return true;
    }
    if (first.rises_evenly() && first.recurring == 0) {
      fail(
          "{}, line {}: this could be a row or the columns' names. Say whether the file has a "
          "header (--header, --no-header).",
          file_, records[0].line);
    }
    const bool is_row = !first.numbers.empty() || first.has_date_over_dates ||
                        (first.texts >= 2 && first.recurring == first.texts &&
                         std::ranges::count(records, records[0].cells, &Record::cells) == 1);
    if (is_row && options_.names.empty()) {
      warn(records[0],
           "looks like a row, so the columns are column_1, column_2 and so on. Name "
           "them (--columns), or say that it is the header (--header).");
    }
    return !is_row;
  }

  void warn(const Record& record, std::string_view what) const {
    if (options_.on_warning) {
      options_.on_warning(text("{}, line {}, which starts with {}, {}", file_, record.line,
                               shown(record.cells[0]), what));
    }
  }

 private:
  [[nodiscard]] bool names_wanted(const Record& record) const {
    const auto found = std::ranges::count_if(
        record.cells, [&](const std::string& cell) { return wanted_.contains(folded_hash(cell)); });
    return found * 2 > std::ssize(wanted_);
  }

  const std::string& file_;
  const CsvOptions& options_;
  std::unordered_set<std::uint64_t> wanted_;
  bool wants_numbered_ = false;
};

/// The first that are not blank.
std::vector<Record> first_records(CsvRecords records) {
  std::vector<Record> sample;
  while (sample.size() < sampled_records &&
         (sample.size() < 3 || records.bytes_read() < std::int64_t{8 * sampled_bytes}) &&
         records.next()) {
    if (!std::ranges::all_of(records.cells(), &std::string_view::empty)) {
      sample.push_back({records.line(), {records.cells().begin(), records.cells().end()}});
    }
  }
  return sample;
}

std::string name_in(std::string_view cell, bool is_first) {
  // NumPy writes its header as a comment.
  return std::string(trimmed(cell.substr(is_first && cell.starts_with("# ") ? 2 : 0)));
}

}  // namespace

CsvLayout::CsvLayout(const Input& input, const CsvOptions& options)
    : encoding(options.encoding), skipped_lines(options.skip_lines.value_or(0)) {
  const std::string& file = input.name();
  refuse_other_formats(read_up_to(input.open(), 512), file);
  const std::string sample = read_up_to(as_utf8(input.open(), encoding, file), sampled_bytes);
  if (sample.find('\0') != std::string::npos) {
    fail(
        "{}: the file holds NUL bytes, so it is damaged, or is not CSV, TFRecord or .npy. Write it "
        "again, or name its encoding (--encoding).",
        file);
  }
  std::string_view start = after_lines(
      std::string_view(sample).substr(sample.starts_with("\xEF\xBB\xBF") ? 3 : 0), skipped_lines);
  const bool tells_delimiter = start.starts_with("sep=") && start.find_first_of("\r\n") == 5;
  skipped_lines += tells_delimiter ? 1 : 0;
  delimiter = !options.delimiter.empty()         ? options.delimiter[0]
              : tells_delimiter                  ? start[4]
              : is_one_column_with_commas(start) ? ';'
                                                 : guess_delimiter(start);

  const std::vector<Record> all = first_records(records(input));
  if (all.empty()) {
    fail("{}: the file is empty. It needs a line of column names, then the rows.", file);
  }
  const HeaderFinder finder(file, options);
  const std::size_t titles = options.skip_lines ? 0 : finder.count_titles(all);
  const Records table = Records(all).subspan(titles);
  if (titles > 0) {
    finder.warn(all[0],
                text("is left out as a title: the table starts on line {}. If not, give the "
                     "number of lines above it (--skip-lines).",
                     table[0].line));
  }
  first_line = table[0].line;
  first_cells = table[0].cells;
  has_header = finder.starts_with_header(table);
  for (std::size_t c = 0; c < first_cells.size(); ++c) {
    names.push_back(has_header ? name_in(first_cells[c], c == 0) : numbered_column(c));
  }
}

CsvRecords CsvLayout::records(const Input& input, const WarningCallback& warn) const {
  const auto on_default = [warn, file = input.name()](const std::string& words) {
    if (warn) {
      warn(
          text("{}: the file is not UTF-8, so it is read as Windows-1252, which gives {}. If that "
               "is wrong, name the encoding (--encoding).",
               file, shown(words)));
    }
  };
  return {as_utf8(input.open(), encoding, input.name(), on_default), input.name(), delimiter,
          skipped_lines};
}

std::vector<CsvRecord> CsvLayout::first_rows(const Input& input) const {
  std::vector<CsvRecord> rows = first_records(records(input));
  std::erase_if(rows, [&](const CsvRecord& row) { return row.line < first_row_line(); });
  return rows;
}

}  // namespace tensorlite::detail
