#include "tables/files/totals.h"

#include <array>
#include <charconv>
#include <unordered_set>

#include "tables/cells/cells.h"
#include "tables/cells/local_numbers.h"
#include "tables/cells/plain_number.h"

namespace tensorlite::detail {
namespace {

constexpr std::size_t most_columns_summed = 12;
constexpr std::size_t most_marks = 200;
constexpr std::size_t longest_label = 60;

class Words {
 public:
  explicit Words(std::string_view list) {
    while (!list.empty()) {
      const std::string_view word = list.substr(0, list.find(' '));
      hashes_.insert(folded_hash(word));
      list.remove_prefix(std::min(word.size() + 1, list.size()));
    }
  }
  /// Spaces between its parts make no difference.
  [[nodiscard]] bool has(std::string_view text) const {
    const std::size_t first = std::min(text.find_first_not_of("*(=- "), text.size());
    return text.size() <= longest_label &&
           hashes_.contains(
               folded_hash(text.substr(first, text.find_last_not_of(":*),- ") + 1 - first)));
  }

 private:
  std::unordered_set<std::uint64_t> hashes_;
};

bool says_average(std::string_view cell) {
  static const auto* const words = new Words(
      "average avg mean mittelwert durchschnitt moyenne promedio média gemiddelde среднее 平均");
  return words->has(cell);
}

/// Some of these are people's names too.
bool says_statistic(std::string_view cell) {
  static const auto* const words =
      new Words("min max minimum maximum median count stdev std stddev standarddeviation anzahl");
  return words->has(cell);
}

/// As in "East total" or "Total (200 branches)".
bool mentions_total(std::string_view cell) {
  const std::size_t space = cell.find(' ');
  return cell.size() <= longest_label && space != std::string_view::npos &&
         (says_total(cell.substr(0, space)) || says_total(cell.substr(cell.rfind(' '))));
}

/// About how many numbers are written as briefly as this one, in bits: few for 600, more for 617.
double bits_in(double number) {
  std::array<char, 32> text{};
  char* const end =
      std::to_chars(text.begin(), text.end(), std::abs(number), std::chars_format::scientific, 11)
          .ptr;
  double digits = 0;
  const std::string_view mantissa(text.data(), std::find(text.data(), end, 'e'));
  for (const char c : mantissa.substr(0, mantissa.find_last_not_of("0.") + 1)) {
    digits = is_digit(c) ? digits * 10 + (c - '0') : digits;
  }
  return std::log2(std::max(digits, 1.0));
}

}  // namespace

bool says_total(std::string_view cell) {
  static const auto* const words = new Words(
      "total totals grandtotal subtotal sub-total sum all overall gesamt summe insgesamt zusammen "
      "ergebnis gesamtergebnis gesamtsumme zwischensumme totalgénéral sous-total totaux somme "
      "ensemble totalgeneral totales suma totalgeral soma totale totalecomplessivo somma totaal "
      "eindtotaal summa totalt ialt yhteensä razem ogółem celkem összesen toplam σύνολο итого "
      "всего "
      "итог разом 合計 総計 小計 合计 总计 小计 總計 합계 총계 소계");
  return words->has(cell);
}

TotalsFinder::TotalsFinder(const CsvSample& sample) : sample_(sample) {
  std::vector<std::size_t> cells;
  for (std::size_t c = 0; c < sample.columns.size(); ++c) {
    if (!sample.columns[c].decimals.empty()) {
      cells.push_back(c);
    }
  }
  if (cells.size() > most_columns_summed) {
    cells.erase(cells.begin() + most_columns_summed / 2, cells.end() - most_columns_summed / 2);
  }
  for (const std::size_t cell : cells) {
    for (const char decimal : sample.columns[cell].decimals) {
      lanes_.push_back({.cell = cell, .decimal = decimal});
    }
  }
  marks_.push_back(mark());
  looks_for_labels_ = std::ranges::any_of(sample.rows, [&](const CsvRecord& row) {
    const std::vector<std::string_view> own(row.cells.begin(), row.cells.end());
    return describe(own, row.line).label >= Label::in_part;
  });
}

double TotalsFinder::parse(Cells cells, const Lane& lane) {
  const std::string_view cell = lane.cell < cells.size() ? cells[lane.cell] : "";
  if (double plain = 0;
      parse_plain_number(cell, plain) && (lane.decimal == '.' || !could_be_thousands(cell))) {
    return plain;
  }
  std::optional<LocalNumber> number = parse_local_number(cell, lane.decimal);
  number = number ? number : parse_local_number(cell, other_mark(lane.decimal));
  return number ? number->value : 0;
}

TotalsFinder::Row TotalsFinder::describe(Cells cells, std::int64_t line) const {
  Row row{.line = line};
  std::ranges::transform(lanes_, std::back_inserter(row.values), &Lane::value);
  const auto label_of = [](std::string_view cell) {
    if (says_total(cell)) {
      return Label::total;
    }
    if (mentions_total(cell)) {
      return Label::in_part;
    }
    if (says_average(cell)) {
      return Label::average;
    }
    return says_statistic(cell) ? Label::statistic : Label::none;
  };
  int words = 0;
  for (std::size_t c = 0; c < std::min(cells.size(), sample_.columns.size()); ++c) {
    const CsvSample::Column& column = sample_.columns[c];
    const std::string_view cell = cells[c];
    if (cell.empty()) {
      row.is_apart |= column.is_mostly_filled && (c == 0 || column.decimals.empty());
    } else if (words < 4 && (!column.has_values ||
                             (!is_digit(cell.back()) && !is_missing(cell) && !is_value(cell)))) {
      ++words;
      row.is_apart |= column.has_values;
      const Label label = label_of(cell);
      if (label > row.label) {
        row.label = label;
        row.has_rare_label = std::ranges::none_of(sample_.rows, [&](const CsvRecord& other) {
          return other.line != line && c < other.cells.size() && other.cells[c] == cell;
        });
      }
    }
  }
  return row;
}

TotalsFinder::Mark TotalsFinder::mark() const {
  Mark now{.rows = rows_};
  std::ranges::transform(lanes_, std::back_inserter(now.sums), &Lane::all);
  return now;
}

TotalsFinder::Fit TotalsFinder::fit(const Row& row, const Mark& from) const {
  Fit all{.rows = rows_ - from.rows};
  Fit best;  // Of a column's lanes.
  for (std::size_t i = 0; i < lanes_.size(); ++i) {
    const double value = row.values[i];
    const double sum = lanes_[i].all.sum - from.sums[i].sum;
    const double squares = lanes_[i].all.squares - from.sums[i].squares;
    const double error = std::abs(value - sum) / std::abs(value);
    // How many terms of one size would give this sum. Under 2.1 is what 1, 2, 3 has by nature.
    const double terms = squares > 0 ? sum * sum / squares : 0;
    const bool is_mean =
        std::abs(value * static_cast<double>(all.rows) - sum) <= rounding * std::abs(sum);
    if (value != 0 && (error <= rounding || best.near == 0)) {
      const bool is_exact = error <= 1e-9;
      const double bits = is_exact && terms > 2.1 ? bits_in(value) : 0;
      const bool counts = terms > 2.1 && (is_exact || (error <= 1e-3 && terms > 4));
      best = {.telling = static_cast<int>(error <= rounding || !is_mean),
              .near = static_cast<int>(error <= rounding),
              .exact = static_cast<int>(is_exact || counts),
              .means = static_cast<int>(is_mean),
              .has_outlier = value * value > squares,
              .bits = counts ? bits + std::min(terms, 4.0) : 0,
              .edge_bits = counts ? bits + std::min(terms, 16.0) : 0};
    }
    if (i + 1 == lanes_.size() || lanes_[i + 1].cell != lanes_[i].cell) {
      all.telling += best.telling;
      all.near += best.near;
      all.exact += best.exact;
      all.means += best.means;
      all.has_outlier |= best.has_outlier;
      all.bits += best.bits;
      all.edge_bits += best.edge_bits;
      best = {};
    }
  }
  return all;
}

TotalsFinder::Proof TotalsFinder::prove(const Row& row, const Mark& from, bool is_at_edge) const {
  const Fit found = fit(row, from);
  const double bits = is_at_edge ? found.edge_bits : found.bits;
  const double needed = is_at_edge ? (row.is_apart ? 2 : 12) : (row.is_apart ? 8 : 16);
  if (bits >= needed && (found.exact * 2 >= found.telling || bits >= 2 * 16)) {
    return Proof::by_sums;
  }
  const bool fits = found.rows == 1 ? found.near == found.telling
                                    : found.near * 2 >= found.telling || found.edge_bits >= 12;
  return row.label >= Label::in_part && found.rows > 0 && found.near > 0 && fits ? Proof::with_label
                                                                                 : Proof::none;
}

/// A last row may be the total of other rows than the file has, or give their means. But a firm
/// may be called Total too.
bool TotalsFinder::is_last_total(const Row& row) const {
  if (prove(row, marks_[0], true) == Proof::by_sums) {
    return true;
  }
  const Fit found = fit(row, marks_[0]);
  const bool gives_means = found.means > 0 && found.telling == 0;
  if (!row.has_rare_label || found.rows < 2) {
    return false;
  }
  switch (row.label) {
    case Label::total:
      return gives_means || row.is_apart || found.has_outlier;
    case Label::average:
      return gives_means || row.is_apart;
    case Label::statistic:
      return !last_rows_.empty() || rows_ == marks_.back().rows;  // Below a total.
    default:
      return gives_means || (row.is_apart && found.has_outlier);
  }
}

void TotalsFinder::add_to_sums(const Row& row, double sign) {
  for (std::size_t i = 0; i < lanes_.size(); ++i) {
    lanes_[i].all.sum += sign * row.values[i];
    lanes_[i].all.squares += sign * row.values[i] * row.values[i];
  }
  rows_ += sign > 0 ? 1 : -1;
}

void TotalsFinder::record(const Row& row, Proof proof) {
  (proof == Proof::by_sums ? lines_.lines : by_label_).push_back(row.line);
  labelled_rows_ -= proof == Proof::by_sums && row.label >= Label::in_part ? 1 : 0;
}

void TotalsFinder::end_group() {
  if (marks_.size() == most_marks) {
    marks_.erase(marks_.begin() + 1);
  }
  if (marks_.back().rows != rows_) {
    marks_.push_back(mark());
  }
  for (Lane& lane : lanes_) {
    lane.before_group = lane.all.sum;
  }
  heads_.clear();
  is_alert_ = true;
}

bool TotalsFinder::close_head(bool has_ended) {
  for (const Head& head : heads_) {
    Proof proof = prove(head.row, head.after, false);
    // Small numbers below a large one may well come to it on their way, in one column.
    const Fit found = fit(head.row, head.after);
    if (proof == Proof::by_sums && !has_ended && (found.exact < 2 || found.exact < found.telling)) {
      proof = head.row.label >= Label::in_part ? Proof::with_label : Proof::none;
    }
    if (proof != Proof::none) {
      record(head.row, proof);
      add_to_sums(head.row, -1);
      std::erase_if(large_rows_, [&](const Row& row) { return row.line == head.row.line; });
      wanted_heads_ = 1;
      end_group();
      return true;
    }
  }
  return false;
}

void TotalsFinder::keep_if_large(const Row& row) {
  if (std::ranges::any_of(lanes_, &Lane::stands_out)) {
    if (large_rows_.size() >= most_marks) {
      large_rows_.erase(large_rows_.begin() + 1);
    }
    large_rows_.push_back(row);
  }
}

void TotalsFinder::close_table() {
  constexpr std::int64_t many_rows = 20;
  for (const Row& row : large_rows_) {
    Mark own{.rows = 1};
    for (const double value : row.values) {
      own.sums.push_back({value, value * value});
    }
    // Among a few rows, any one may happen to be half of the sum.
    const bool is_one_chance = row.line == first_line_ || rows_ > many_rows;
    if (const Proof proof = prove(row, own, is_one_chance); proof != Proof::none) {
      record(row, proof);
      return;
    }
  }
}

void TotalsFinder::examine(Cells cells, std::int64_t line, bool is_near_end) {
  const Row row = describe(cells, line);
  const bool is_labelled = row.label >= Label::in_part;
  const bool follows_total = rows_ == marks_.back().rows;
  labelled_rows_ += is_labelled ? 1 : 0;
  looks_for_labels_ = looks_for_labels_ && labelled_rows_ <= 20 + 2 * std::ssize(by_label_);
  if (is_labelled && !close_head(true)) {
    heads_.clear();
  }
  // It may close its group, the table or, below a total, any run of groups.
  for (std::size_t m = 0; m < marks_.size(); ++m) {
    const bool may_start = m == 0 || m + 1 == marks_.size() || follows_total;
    if (const Proof proof = may_start ? prove(row, marks_[m], false) : Proof::none;
        proof != Proof::none) {
      record(row, proof);
      end_group();
      return;
    }
  }
  if (is_near_end && is_last_total(row)) {
    last_rows_.push_back(row);
    is_alert_ = true;
    return;
  }
  if (std::ranges::all_of(cells, &std::string_view::empty)) {
    return;
  }
  for (const Row& other : std::exchange(last_rows_, {})) {
    add_to_sums(other, 1);
    large_rows_.push_back(other);
  }
  const auto largest =
      std::ranges::max_element(row.values, {}, [](double x) { return std::abs(x); });
  const bool is_head =
      (wanted_heads_ > 0 || is_labelled) && largest != row.values.end() && *largest != 0;
  wanted_heads_ -= is_head && wanted_heads_ > 0 ? 1 : 0;
  is_alert_ = looks_for_labels_ || (wanted_heads_ > 0 && rows_ < marks_.back().rows + 8);
  const std::size_t groups = lines_.lines.size() + by_label_.size();
  first_line_ = lines_.last_other_line == 0 ? line : first_line_;
  keep_if_large(row);
  count(line);
  if (is_head && groups == lines_.lines.size() + by_label_.size()) {
    heads_.push_back({row, mark(), static_cast<std::size_t>(largest - row.values.begin())});
  }
}

FoundTotals TotalsFinder::finish() {
  close_head(true);
  close_table();
  for (const Row& row : last_rows_) {
    record(row, Proof::by_sums);
  }
  // Where most rows with such a label are no totals, those that add up do so by chance.
  if (std::ssize(by_label_) * 2 >= labelled_rows_) {
    lines_.lines.insert(lines_.lines.end(), by_label_.begin(), by_label_.end());
  } else if (!by_label_.empty()) {
    lines_.last_other_line = std::max(lines_.last_other_line, std::ranges::max(by_label_));
  }
  std::ranges::sort(lines_.lines);
  return lines_;
}

}  // namespace tensorlite::detail
