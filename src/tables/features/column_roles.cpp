#include "tables/features/column_roles.h"

#include <tensorlite/train/estimator.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "tables/cells/cells.h"
#include "tables/features/grams.h"

namespace tensorlite::detail {
namespace {

/// In lower case: "customerID" and "customer_id" both give "customer" and "id".
std::vector<std::string> words_of(std::string_view name) {
  const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
  const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
  std::vector<std::string> words;
  char last = ' ';
  for (const char c : name) {
    if (is_upper(c) || is_lower(c)) {
      if (!is_upper(last) && (!is_lower(last) || is_upper(c))) {
        words.emplace_back();
      }
      words.back() += lowercase({&c, 1});
    }
    last = c;
  }
  return words;
}

template <std::size_t Count>
bool is_among(std::string_view word, const std::array<std::string_view, Count>& words) {
  return std::ranges::find(words, word) != words.end();
}

/// "id", "customer_id" and "customerid", but not "paid".
bool says_identifier(const std::vector<std::string>& words) {
  constexpr std::array<std::string_view, 11> labels = {
      "id", "key", "uid", "uuid", "no", "nr", "index", "idx", "row", "serial", "unnamed"};
  constexpr std::array<std::string_view, 10> other_words = {"aid", "acid", "bid", "grid", "lid",
                                                            "mid", "pid",  "uid", "oid",  "vid"};
  const std::string& last = words.back();
  return is_among(last, labels) || words.front() == "id" ||
         (last.size() > 4 && last.ends_with("id") &&
          std::ranges::none_of(other_words, [&](auto end) { return last.ends_with(end); }));
}

/// The rows that have one value.
struct Group {
  double rows = 0;
  double sum = 0;

  [[nodiscard]] double mean() const { return sum / rows; }
};

/// An analysis of variance. The groups' means must differ by more than chance gives, and most of
/// that must show between neighbours too, as it does not where they lie on a curve.
bool jumps_about(const Column& column, const Signal& signal, std::int64_t output) {
  std::map<double, Group> groups;
  Group all;
  double squares = 0;
  for (std::int64_t row = 0; row < column.size(); ++row) {
    if (const double x = column.numbers()[row]; !std::isnan(x)) {
      const double y = signal(row, output);
      for (Group* const group : {&groups[x], &all}) {
        ++group->rows;
        group->sum += y;
      }
      squares += y * y;
    }
  }
  double between = 0;
  double jumps = 0;
  const Group* before = nullptr;
  for (const auto& entry : groups) {
    const Group& group = entry.second;
    between += group.rows * (group.mean() - all.mean()) * (group.mean() - all.mean());
    if (before != nullptr) {
      const double jump = group.mean() - before->mean();
      jumps += jump * jump / (1 / group.rows + 1 / before->rows);
    }
    before = &group;
  }
  const auto gaps = static_cast<double>(groups.size() - 1);
  const double chance = gaps * (squares - between - all.sum * all.mean()) / (all.rows - gaps - 1);
  return jumps > chance * (1 + 7 / std::sqrt(gaps)) && jumps - chance > (between - chance) / 3;
}

}  // namespace

bool is_identifier(const Column& column, const Survey& survey) {
  constexpr std::array<std::string_view, 5> hints = {"number", "num", "code", "sku", "ref"};
  constexpr std::array<std::string_view, 14> measures = {
      "time", "timestamp", "step",   "year", "month", "week",   "day",
      "hour", "minute",    "second", "age",  "epoch", "period", "date"};
  if (column.size() < 20 ||
      !std::ranges::all_of(column.numbers(), [](double x) { return x == std::floor(x); })) {
    return false;
  }
  const Survey::Range& range = survey.range(column.name());
  const auto rows = static_cast<double>(survey.rows());
  if (range.maximum - range.minimum + 1 < 0.9 * rows) {
    return false;
  }
  std::vector<double> sorted(column.numbers().begin(), column.numbers().end());
  std::ranges::sort(sorted);
  const std::int64_t repeats = sorted.end() - std::unique(sorted.begin(), sorted.end());
  const std::vector<std::string> words = words_of(column.name());
  if (!words.empty() && says_identifier(words)) {
    return repeats * 10 <= column.size();
  }
  // pandas writes its index as a first column without a name.
  const bool is_index =
      column.name() == numbered_column(0) && !survey.sample().has_column(numbered_column(1));
  if (is_index || (!words.empty() && is_among(words.back(), hints))) {
    return repeats == 0;
  }
  const bool is_measure =
      column.name().size() == 1 ||
      std::ranges::any_of(words, [&](const std::string& word) { return is_among(word, measures); });
  // Some of the numbers went with the rows that are held out.
  return !is_measure && repeats == 0 && range.maximum - range.minimum < 2 * rows;
}

bool has_ids(const Column& column, const Signal& signal) {
  constexpr std::int64_t least_values = 8;
  constexpr std::int64_t most_outputs = 8;
  std::vector<double> values;
  for (const double x : column.numbers()) {
    if (!std::isnan(x)) {
      if (x != std::floor(x) || std::isinf(x)) {
        return false;
      }
      values.push_back(x);
    }
  }
  std::ranges::sort(values);
  const std::int64_t distinct = std::unique(values.begin(), values.end()) - values.begin();
  if (distinct < least_values || distinct * 3 > std::ssize(values)) {
    return false;
  }
  const std::vector<std::string> words = words_of(column.name());
  bool has = !words.empty() && says_identifier(words);
  for (std::int64_t k = 0; k < std::min(signal.width(), most_outputs) && !has; ++k) {
    has = jumps_about(column, signal, k);
  }
  return has;
}

bool is_time(const Column& column) {
  constexpr std::array<std::string_view, 10> times = {
      "t", "time", "timestamp", "step", "year", "quarter", "month", "week", "day", "period"};
  const std::vector<std::string> words = words_of(column.name());
  return column.kind() == ColumnKind::date ||
         (column.kind() == ColumnKind::numeric && words.size() == 1 && is_among(words[0], times));
}

}  // namespace tensorlite::detail

namespace tensorlite {

bool is_free_text(const Column& column) {
  constexpr std::int64_t least_texts = 20;
  constexpr std::int64_t most_read = 1000;
  constexpr double least_words = 3;
  if (column.kind() != ColumnKind::categorical) {
    return false;
  }
  const std::vector<std::string>& texts = column.categories();
  const std::int64_t distinct = std::ssize(texts);
  if (distinct < least_texts || distinct * 4 < column.size() - column.missing()) {
    return false;
  }
  // A word has a space before it, so the parts of a code such as "3f2a-91-b7" make only one.
  double words = 0;
  const std::int64_t read = std::min(distinct, most_read);
  for (std::int64_t index = 0; index < read; ++index) {
    const std::string& text = texts[index * distinct / read];
    words += 1 + static_cast<double>(std::ranges::count(text, ' '));
    detail::each_letter(text, [&](UChar32 letter) {
      words += u_hasBinaryProperty(letter, UCHAR_IDEOGRAPHIC) != 0 ||
                       u_getIntPropertyValue(letter, UCHAR_LINE_BREAK) == U_LB_COMPLEX_CONTEXT
                   ? 0.4
                   : 0;
    });
  }
  return words >= least_words * static_cast<double>(read);
}

}  // namespace tensorlite
