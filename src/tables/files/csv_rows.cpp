#include <algorithm>

#include "core/fail.h"
#include "tables/files/file_rows.h"
#include "tables/files/notes.h"

namespace tensorlite::detail {
namespace {

/// More than this many lines in a row are no notes.
constexpr std::size_t most_held = 1000;

bool all_empty(Cells cells) { return std::ranges::all_of(cells, &std::string_view::empty); }

/// A line such as "----,------", which databases print below the header.
bool is_rule(Cells cells) {
  return std::ranges::any_of(cells, [](std::string_view cell) { return cell.size() >= 3; }) &&
         std::ranges::all_of(cells, [](std::string_view cell) {
           return cell.find_first_not_of("-=") == std::string_view::npos;
         });
}

class CsvRows {
 public:
  /// Without `totals`, it looks for them.
  CsvRows(const CsvLayout& layout, const CsvSample& sample, const FoundTotals* totals,
          RawBlocks& blocks)
      : layout_(layout),
        blocks_(blocks),
        options_(blocks.options()),
        indices_(blocks.match(layout.names)),
        has_gaps_(std::ssize(blocks.columns()) +
                      std::ranges::count(indices_, RawBlocks::left_out) !=
                  std::ssize(indices_)),
        notes_(sample),
        totals_(totals) {
    blocks.require_named_columns();
    if (totals == nullptr && !options_.keep_totals) {
      finder_.emplace(sample);
    }
  }

  void take(const CsvRecords& records) {
    const Cells cells = records.cells();
    const std::int64_t line = records.line();
    is_near_end_ = records.is_near_end();
    if (line < layout_.first_row_line()) {
      return;
    }
    if (cells[0].empty() && all_empty(cells)) {
      take_empty(cells, line);
    } else if (layout_.has_header && cells.size() > 1 &&
               std::ranges::equal(cells, layout_.first_cells)) {
      ++repeated_headers_;
    } else if (rows_ == 0 && layout_.has_header && indices_.size() > 1 && is_rule(cells)) {
      blocks_.warn(text("{}: skipped this line of dashes below the header.", blocks_.place(line)));
    } else if (totals_ != nullptr && totals_->has(line)) {
      take_total(cells, line);
    } else if (rows_ > 0 && notes_.may_be_one(cells, place_of_next()) && held_.size() < most_held) {
      hold(cells, line);
      has_notes_ = true;
    } else {
      add_held_rows();
      add_row(cells, line);
      had_gap_ = std::exchange(has_gap_, false);
    }
  }

  /// At the end of the file. Returns the totals, if it has looked for them.
  std::optional<FoundTotals> finish() {
    const auto is_note = [](const CsvRecord& record) { return record.filled() > 0; };
    if (const auto first = std::ranges::find_if(held_, is_note); first != held_.end()) {
      blocks_.warn(text("{}, which starts with {}, and all below it are skipped as notes.",
                        blocks_.place(first->line),
                        shown(*std::ranges::find_if_not(first->cells, &std::string::empty))));
    } else if (!has_ended_) {
      add_held_rows();
    }
    const std::string& file = blocks_.file();
    if (empty_rows_ > 0) {
      blocks_.warn(text("{}: skipped {} rows with only empty cells.", file, empty_rows_));
    }
    if (repeated_headers_ > 0) {
      blocks_.warn(text("{}: skipped {} repeats of the header.", file, repeated_headers_));
    }
    warn_of(skipped_totals_, "skipped", "If that is wrong, keep such rows (--keep-totals).");
    warn_of(kept_totals_, "kept", "It is kept so that the results line up with the file's rows.");
    return finder_ ? std::optional(finder_->finish()) : std::nullopt;
  }

 private:
  struct Counted {
    std::int64_t rows = 0;
    std::int64_t first_line = 0;

    void add(std::int64_t line) { first_line = rows++ == 0 ? line : first_line; }
  };

  void warn_of(const Counted& totals, std::string_view done, std::string_view advice) {
    if (totals.rows > 0) {
      blocks_.warn(text("{}: {} this row{} as totals of the others. {}",
                        blocks_.place(totals.first_line), done,
                        totals.rows > 1 ? text(" and {} more", totals.rows - 1) : "", advice));
    }
  }

  [[nodiscard]] Notes::Place place_of_next() const {
    return has_notes_ || has_ended_ ? Notes::Place::after_end
           : has_gap_ && !had_gap_  ? Notes::Place::after_gap
                                    : Notes::Place::after_row;
  }

  void take_empty(Cells cells, std::int64_t line) {
    has_gap_ = true;
    if (cells.size() == 1) {
      ++blank_lines_;
    } else if (!options_.keep_empty_rows) {
      ++empty_rows_;
    } else if (hold(cells, line); held_.size() > most_held) {
      add_held_rows();
    }
  }

  void take_total(Cells cells, std::int64_t line) {
    has_ended_ = line > totals_->last_other_line;
    if (has_ended_ || !options_.keep_empty_rows) {
      skipped_totals_.add(line);
      return;
    }
    kept_totals_.add(line);
    add_held_rows();
    std::vector<std::string_view> row(cells.begin(), cells.end());
    for (std::size_t i = 0; i < std::min(row.size(), indices_.size()); ++i) {
      const bool needs_value = indices_[i] != RawBlocks::left_out &&
                               blocks_.columns()[indices_[i]].wanted.value_or(
                                   ColumnKind::categorical) != ColumnKind::categorical;
      row[i] = needs_value && !is_value(row[i]) ? "" : row[i];  // Its label may stand there.
    }
    add_row(row, line);
  }

  void hold(Cells cells, std::int64_t line) {
    held_.push_back({line, {cells.begin(), cells.end()}});
  }

  /// A row has followed them, so they were not the end of the table.
  void add_held_rows() {
    if (held_.empty()) {
      return;
    }
    for (const CsvRecord& record : std::exchange(held_, {})) {
      add_row(std::vector<std::string_view>(record.cells.begin(), record.cells.end()), record.line);
    }
    has_notes_ = false;
  }

  /// In a file of one column, a blank line before a row is an empty cell.
  void add_blank_lines(std::int64_t next_line) {
    for (std::int64_t left = std::exchange(blank_lines_, 0); left > 0; --left) {
      if (indices_.size() == 1 && options_.keep_empty_rows) {
        add_row(std::array{std::string_view()}, next_line - left);
      }
    }
  }

  void add_row(Cells cells, std::int64_t line) {
    if (blank_lines_ > 0) {
      add_blank_lines(line);
    }
    if (cells.size() != indices_.size()) {
      check_width(cells, line);
    }
    const std::string_view* cell = cells.data();
    for (const std::int32_t index :
         std::span(indices_).first(std::min(cells.size(), indices_.size()))) {
      if (index != RawBlocks::left_out) {
        blocks_.add_cell(index, *cell);
      }
      ++cell;
    }
    if (finder_) {
      finder_->add(cells, line, is_near_end_, [this](std::size_t i) -> const double* {
        const RawColumn* const column =
            indices_[i] == RawBlocks::left_out ? nullptr : &blocks_.columns()[indices_[i]];
        return column == nullptr || column->is_text ? nullptr : &column->numbers.back();
      });
    }
    if (rows_++ == 0) {
      first_row_width_ = cells.size();
    }
    blocks_.end_row(line, has_gaps_ || cells.size() < indices_.size());
  }

  /// Delimiters may trail the header, or trail every row alike. In one row alone, an extra cell
  /// more likely comes from a delimiter inside a value, which has moved the rest along.
  void check_width(Cells cells, std::int64_t line) const {
    const std::size_t width = indices_.size();
    const bool only_trailing =
        cells.size() > width
            ? all_empty(cells.subspan(width)) && (rows_ == 0 || cells.size() == first_row_width_)
            : std::ranges::all_of(std::span(layout_.names).subspan(cells.size()),
                                  &std::string::empty);
    if (only_trailing) {
      return;
    }
    fail("{}: the row has {} cells, and line {} has {}. {}", blocks_.place(line), cells.size(),
         layout_.first_line, width,
         rows_ == 0 || width == 1
             ? "Name every column, or give the lines above the table (--skip-lines) and what "
               "separates its cells (--delimiter)."
         : cells.size() > width ? text("Put quotes around a cell that holds {}.",
                                       shown(std::string(1, layout_.delimiter)))
                                : "Complete the row with empty cells, or remove it.");
  }

  const CsvLayout& layout_;
  RawBlocks& blocks_;
  const CsvOptions& options_;
  std::vector<std::int32_t> indices_;
  bool has_gaps_;  // Another file has an unnamed column that this one lacks.
  std::int64_t rows_ = 0;
  std::int64_t blank_lines_ = 0;
  std::int64_t empty_rows_ = 0;
  std::int64_t repeated_headers_ = 0;
  std::size_t first_row_width_ = 0;
  Notes notes_;
  std::vector<CsvRecord> held_;  // What may be notes, and the empty rows before and among them.
  bool has_notes_ = false;
  bool has_gap_ = false;  // Empty lines have come since the last row.
  bool had_gap_ = false;  // And before it too, as in a file with double spacing.
  bool has_ended_ = false;
  bool is_near_end_ = false;
  const FoundTotals* totals_;
  std::optional<TotalsFinder> finder_;
  Counted skipped_totals_;
  Counted kept_totals_;
};

}  // namespace

std::int64_t read_csv_rows(const Input& input, const CsvLayout& layout, std::int64_t limit,
                           std::optional<FoundTotals>& totals, RawBlocks& blocks) {
  const CsvSample sample(layout.first_rows(input), layout, blocks.options());
  CsvRows rows(layout, sample, totals ? &*totals : nullptr, blocks);
  CsvRecords records =
      layout.records(input, [&](const std::string& warning) { blocks.warn(warning); });
  while (records.next()) {
    if (blocks.rows() >= limit) {
      return records.bytes_read();
    }
    rows.take(records);
  }
  if (std::optional<FoundTotals> found = rows.finish()) {
    totals = std::move(found);
    if (!totals->lines.empty()) {
      blocks.require_another_pass();
    }
  }
  return records.bytes_read();
}

}  // namespace tensorlite::detail
