#pragma once

// A row of totals would be learnt from as one huge example. It is known by its numbers, which are
// the sums of the rows above it, below it or around it. A label such as "Total" lowers the proof
// that it takes.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tables/files/csv_sample.h"

namespace tensorlite::detail {

/// Whether a cell is a label such as "Total", "Grand total:" or "Summe", and nothing more.
[[nodiscard]] bool says_total(std::string_view cell);

struct FoundTotals {
  std::vector<std::int64_t> lines{};  ///< In rising order.
  std::int64_t last_other_line = 0;

  [[nodiscard]] bool has(std::int64_t line) const {
    return std::ranges::binary_search(lines, line);
  }
};

/// Takes the rows of one file in order. It refers to the sample.
class TotalsFinder {
 public:
  explicit TotalsFinder(const CsvSample& sample);

  /// `known(i)` points to the number in cell i if that is already parsed as a plain one.
  template <class Known>
  void add(Cells cells, std::int64_t line, bool is_near_end, const Known& known) {
    bool is_notable = is_near_end || is_alert_;
    for (Lane& lane : lanes_) {
      const double* const plain =
          lane.decimal == '.' && lane.cell < cells.size() ? known(lane.cell) : nullptr;
      const double x = plain != nullptr ? *plain : parse(cells, lane);
      lane.value = std::isfinite(x) ? x : 0;
      is_notable |= lane.stands_out();
      const double slack = rounding * std::abs(lane.value);
      is_notable |= std::abs(lane.value - lane.all.sum) < slack;
      is_notable |= std::abs(lane.value - (lane.all.sum - lane.before_group)) < slack;
    }
    is_notable ? examine(cells, line, is_near_end) : count(line);
  }

  [[nodiscard]] FoundTotals finish();

 private:
  /// How far a labelled total may be from the sum of numbers that were rounded.
  static constexpr double rounding = 0.01;

  struct Sum {
    double sum = 0;
    double squares = 0;
  };
  /// A column's numbers, as read with one decimal mark.
  struct Lane {
    std::size_t cell = 0;
    char decimal = '.';
    double value = 0;  ///< In the latest row.
    Sum all{};         ///< Of the rows that are no totals.
    double before_group = 0;

    /// As a total of the whole table does, wherever it stands.
    [[nodiscard]] bool stands_out() const { return value * value > all.squares; }
  };
  /// What `all` has been at some row.
  struct Mark {
    std::vector<Sum> sums{};
    std::int64_t rows = 0;
  };
  enum class Label : std::uint8_t { none, statistic, average, in_part, total };
  struct Row {
    std::int64_t line = 0;
    std::vector<double> values{};
    Label label = Label::none;
    bool has_rare_label = false;
    bool is_apart = false;  ///< It has a gap or a word where the rows do not.
  };
  /// A row that may be the total of those below it.
  struct Head {
    Row row;
    Mark after;
    std::size_t lane;  ///< That of its largest number.
  };
  /// How a row's numbers compare with the sums of some rows.
  struct Fit {
    std::int64_t rows = 0;
    int telling = 0;  ///< Columns in which it has a number other than their mean.
    int near = 0;
    int exact = 0;
    int means = 0;
    bool has_outlier = false;
    double bits = 0;       ///< How unlikely its exact sums are by chance.
    double edge_bits = 0;  ///< The same for the first or the last row, which is one chance only.
  };
  enum class Proof : std::uint8_t { none, with_label, by_sums };

  [[nodiscard]] static double parse(Cells cells, const Lane& lane);
  [[nodiscard]] Row describe(Cells cells, std::int64_t line) const;
  [[nodiscard]] Mark mark() const;
  [[nodiscard]] Fit fit(const Row& row, const Mark& from) const;
  [[nodiscard]] Proof prove(const Row& row, const Mark& from, bool is_at_edge) const;
  [[nodiscard]] bool is_last_total(const Row& row) const;

  void examine(Cells cells, std::int64_t line, bool is_near_end);
  void count(std::int64_t line) {
    for (Lane& lane : lanes_) {
      lane.all.sum += lane.value;
      lane.all.squares += lane.value * lane.value;
    }
    ++rows_;
    lines_.last_other_line = line;
    for (const Head& head : heads_) {
      const double total = head.row.values[head.lane];
      const double below = lanes_[head.lane].all.sum - head.after.sums[head.lane].sum;
      if (std::abs(below - total) <= 1e-9 * std::abs(total) && close_head(false)) {
        break;
      }
    }
  }
  void add_to_sums(const Row& row, double sign);
  void record(const Row& row, Proof proof);
  void end_group();
  void keep_if_large(const Row& row);
  /// Finds a total of all the other rows, as a sorted table has among them.
  void close_table();
  /// Whether one of the heads is the total of the rows since. `has_ended` if no more belong to it.
  bool close_head(bool has_ended);

  const CsvSample& sample_;
  std::vector<Lane> lanes_;
  std::int64_t rows_ = 0;
  std::int64_t first_line_ = 0;
  std::vector<Mark> marks_;  // The start, and the ends of the latest groups.
  std::vector<Head> heads_;
  std::vector<Row> large_rows_;  // The first and the latest that stood out.
  std::vector<Row> last_rows_;   // Totals, if no other row follows.
  FoundTotals lines_;
  std::vector<std::int64_t> by_label_;
  std::int64_t labelled_rows_ = 0;
  int wanted_heads_ = 2;  // The first row may be the total of all, and the second that of a group.
  bool looks_for_labels_ = false;
  bool is_alert_ = true;  // The next row is looked at whatever its numbers are.
};

}  // namespace tensorlite::detail
