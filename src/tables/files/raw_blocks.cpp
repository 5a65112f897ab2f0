#include "tables/files/raw_blocks.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "core/fail.h"
#include "io/limits.h"

namespace tensorlite::detail {
namespace {

constexpr double missing_number = std::numeric_limits<double>::quiet_NaN();
constexpr std::int64_t least_block_rows = 32;
constexpr std::int64_t first_date_credit = 8;
constexpr std::int32_t most_labels = 10'000;

/// In huge pages where it spans some, since faulting in small ones takes a fifth of a reading.
template <class T>
void reserve(std::vector<T>& values, std::int64_t count) {
  constexpr std::size_t huge_page = 2U << 20U;
  values.reserve(count);
  void* first = values.data();
  std::size_t bytes = values.capacity() * sizeof(T);
  if (std::align(huge_page, huge_page, first, bytes) != nullptr) {
    madvise(first, bytes / huge_page * huge_page, MADV_HUGEPAGE);  // Only advice.
  }
}

/// Whether a header is mostly of the `given` names, but not each in its place.
bool has_them_in_another_order(const std::vector<std::string>& header,
                               const std::vector<std::string>& given) {
  Dictionary places;
  for (const std::string& name : given) {
    places.add(name);
  }
  std::size_t known = 0;
  bool has_moved = header.size() != given.size();
  for (std::int32_t c = 0; c < std::ssize(header); ++c) {
    const std::int32_t place = header[c] == numbered_column(c) ? -1 : places.find(header[c]);
    known += place >= 0 ? 1 : 0;
    has_moved = has_moved || (place >= 0 && place != c);
  }
  return has_moved && known * 2 > header.size();
}

}  // namespace

RawBlocks::RawBlocks(const CsvOptions& options, Origin::Files files,
                     std::optional<std::int64_t> block_bytes)
    : options_(options), files_(std::move(files)), block_bytes_(block_bytes) {
  const auto wish = [&](const std::string& name) -> Wish& {
    const std::int32_t index = named_.add(name);
    wishes_.resize(named_.size());
    return wishes_[index];
  };
  const auto wish_all = [&](const std::vector<std::string>& names, std::optional<ColumnKind> kind) {
    for (const std::string& name : names) {
      wish(name).kind = kind;
    }
  };
  if (options.only_named) {
    wish_all(options.as_written, ColumnKind::categorical);
  }
  for (const ColumnFormat& format : options.formats) {
    wish(format.name) = {format.kind, &format};
  }
  wish_all(options.numeric, ColumnKind::numeric);
  wish_all(options.dates, ColumnKind::date);
  wish_all(options.categorical, ColumnKind::categorical);
  wish_all(options.ignore, std::nullopt);
}

void RawBlocks::begin_pass(Sink sink, std::int64_t expected_rows) {
  sink_ = std::move(sink);
  origin_ = Origin(files_);
  warnings_.clear();
  rows_ = 0;
  has_changed_ = false;
  // Reserved pages that stay untouched cost nothing, while growing would copy every column.
  for (RawColumn& column : columns_) {
    column.is_text ? reserve(column.codes, expected_rows) : reserve(column.numbers, expected_rows);
  }
}

bool RawBlocks::end_pass() {
  for (RawColumn& column : columns_) {
    // "NA" means missing only among numbers. Alone, it may be a name.
    const bool has_only_words = column.has_missing_word && !column.has_number && !column.wanted;
    const bool may_be_more = column.has_code || column.date_credit > first_date_credit;
    if (has_only_words || (may_be_more && !column.wanted)) {
      turn_to_text(column);
    }
  }
  if (block_rows_ > 0 || rows_ == 0) {
    emit();
  }
  return !has_changed_;
}

void RawBlocks::begin_file(std::int64_t file) {
  if (block_rows_ > 0) {
    emit();
  }
  file_ = file;
  for (RawColumn& column : columns_) {
    column.is_watched = true;
  }
}

/// The earlier cells have lost their spelling, so the pass goes on only to find other changes.
void RawBlocks::turn_to_text(RawColumn& column) {
  if (!column.is_text) {
    column.is_text = has_changed_ = true;
    column.codes.assign(std::exchange(column.numbers, {}).size(), -1);
  }
}

std::string RawBlocks::place(std::int64_t line) const {
  return text("{}, {} {}", file(), files_->list[file_].unit, line);
}

void RawBlocks::rename_near_matches(std::vector<std::string>& names) {
  std::vector<std::string> wanted = named_.texts();
  for (const auto* more : {&options_.targets, &options_.as_written, &seen_.texts()}) {
    wanted.insert(wanted.end(), more->begin(), more->end());
  }
  for (const std::string& sentence : rename_alike(names, wanted)) {
    warn(text("{}: {}", file(), sentence));
  }
}

bool RawBlocks::is_read(std::string_view name) const {
  const std::int32_t wish = named_.find(name);
  return wish < 0 ? !options_.only_named : wishes_[wish].kind.has_value();
}

std::vector<std::int32_t> RawBlocks::match(std::vector<std::string> names) {
  if (!options_.names.empty() && !has_them_in_another_order(names, options_.names)) {
    while (names.size() > options_.names.size() && names.back().empty()) {
      names.pop_back();
    }
    if (names.size() != options_.names.size()) {
      fail("{}: the file has {} columns, and {} names are given (--columns). Give one for each.",
           file(), names.size(), options_.names.size());
    }
    names = options_.names;
  }
  rename_near_matches(names);
  Dictionary own;
  std::vector<std::int32_t> indices;
  for (const std::string& given : names) {
    const std::string name = given.empty() ? numbered_column(indices.size()) : given;
    if (own.find(name) >= 0 && is_read(name)) {
      fail("{}: two columns are named {}. Rename one, or give all their names (--columns).", file(),
           shown(name));
    }
    own.add(name);
    if (file_ > 0 && is_read(name) && !given.empty() && seen_.find(name) < 0) {
      fail(
          "{}: it has a column {}, which {} lacks. Give files with the same columns, or leave it "
          "out (--ignore).",
          file(), shown(name), files_->list.front().name);
    }
    indices.push_back(find_or_add(name, false));
    if (indices.back() != left_out) {
      columns_[indices.back()].is_unnamed = given.empty();
    }
  }
  for (const RawColumn& column : columns_) {
    if (own.find(column.name) < 0 && !column.is_unnamed) {
      fail_unknown_column(file(), column.name, own.texts());
    }
  }
  return indices;
}

RawColumn RawBlocks::make_column(std::string_view name, bool is_text) const {
  const Wish wish = named_.find(name) >= 0 ? wishes_[named_.find(name)] : Wish();
  RawColumn column{.name = std::string(name), .wanted = wish.kind};
  if (is_text && !wish.kind) {
    column.wanted = ColumnKind::categorical;
  }
  std::vector<std::string> missing = options_.missing;
  if (wish.format != nullptr) {
    missing.insert(missing.end(), wish.format->missing.begin(), wish.format->missing.end());
    column.format = wish.format->kind == wish.kind ? wish.format : nullptr;
  }
  column.missing = NamedMissing(std::move(missing));
  column.is_also_text = std::ranges::count(options_.as_written, name) > 0;
  column.is_target = column.gathers_labels = std::ranges::count(options_.targets, name) > 0;
  column.date_credit = column.wanted || column.is_target ? 0 : first_date_credit;
  column.is_text = column.is_also_text ||
                   (column.format != nullptr && column.format->unit == "%") ||
                   column.wanted.value_or(ColumnKind::numeric) != ColumnKind::numeric;
  return column;
}

std::int32_t RawBlocks::find_or_add(std::string_view name, bool is_text) {
  if (const std::int32_t known = seen_.find(name); known >= 0) {
    return positions_[known];
  }
  if (seen_.size() == most_columns || !is_utf8(name)) {
    fail("{}: the column {} is beyond the limit of {}, or its name is not UTF-8. Leave it out.",
         file(), shown(name), most_columns);
  }
  seen_.add(name);
  if (!is_read(name)) {
    return positions_.emplace_back(left_out);
  }
  RawColumn& column = columns_.emplace_back(make_column(name, is_text));
  column.is_text ? column.codes.assign(block_rows_, -1)
                 : column.numbers.assign(block_rows_, missing_number);
  has_changed_ = has_changed_ || rows_ > block_rows_;
  return positions_.emplace_back(static_cast<std::int32_t>(columns_.size()) - 1);
}

void RawBlocks::add_absent_columns() {
  std::vector<std::string> names = seen_.texts();
  if ((columns_.empty() && rows_ > 0) || !rename_alike(names, named_.texts()).empty()) {
    return;
  }
  for (const ColumnFormat& format : options_.formats) {
    static_cast<void>(find_or_add(format.name, false));
  }
}

void RawBlocks::require_named_columns() const {
  for (std::int32_t i = 0; i < named_.size(); ++i) {
    if (seen_.find(named_.texts()[i]) < 0) {
      fail_unknown_column(source(), named_.texts()[i], seen_.texts());
    }
  }
  for (const std::string& name : options_.as_written) {
    if (seen_.find(name) < 0) {
      fail_unknown_column(source(), name, seen_.texts());
    }
  }
}

void RawBlocks::set_type(std::int32_t index, std::optional<ColumnKind> kind,
                         std::string_view stored_type) {
  RawColumn& column = columns_[index];
  column.stored_types.resize(files_->list.size());
  column.stored_types[file_] = stored_type;
  if (kind && !column.wanted) {
    column.wanted = kind;
    column.is_wanted_by_file = true;
    column.date_credit = 0;
    if (kind != ColumnKind::numeric) {
      turn_to_text(column);
    }
  }
}

void RawBlocks::note_spelling(RawColumn& column, std::string_view cell) const {
  if (std::isnan(column.numbers.back()) || column.missing.has(cell)) {
    return;
  }
  column.has_number = true;
  if (column.date_credit > 0) {
    column.date_credit += parse_compact_date(cell).any() ? 1 : -1;
  }
  if (column.gathers_labels) {
    column.gathers_labels = column.labels.add(cell) < most_labels;
  }
  if (std::ssize(column.points) <= file_) {
    column.points.resize(file_ + 1);
  }
  RawColumn::Points& points = column.points[file_];
  if (std::ranges::find(cell, '.') == cell.end()) {
    column.has_code = column.has_code || is_padded(cell) ||
                      (cell.size() > exact_digits && std::ranges::all_of(cell, is_digit));
    points.has_whole |= column.numbers.back() > 0;
    return;
  }
  const bool is_unsure = could_be_thousands(cell);
  (is_unsure ? points.has_unsure : points.has_sure) = true;
  points.has_final_zero |= is_unsure && cell.ends_with('0');
  // With a format, "1.500" may be read otherwise than "1.5" beside it shows.
  column.is_watched = !points.has_sure || column.date_credit > 0 || column.gathers_labels ||
                      (column.format != nullptr && !points.has_unsure);
}

void RawBlocks::add_odd_cell(RawColumn& column, std::string_view cell) {
  if (cell.empty() || column.missing.has(cell)) {
    column.numbers.back() = missing_number;
  } else if (const std::optional<double> number = parse_number(cell)) {
    column.numbers.back() = *number;
    column.has_missing_word = column.has_missing_word || std::isnan(*number);
    note_spelling(column, trimmed(cell));
  } else {
    turn_to_text(column);
  }
}

void RawBlocks::add_number(std::int32_t index, double number, std::string_view exact) {
  RawColumn& column = columns_[index];
  Digits room;
  if (column.is_text || column.date_credit > 0) {
    exact = exact.empty() ? number_text(number, room) : exact;
  }
  if (column.date_credit > 0 && !exact.empty() && !column.missing.has(number)) {
    column.date_credit += number == std::floor(number) && parse_compact_date(exact).any() ? 1 : -1;
  }
  column.has_number = true;
  column.is_text ? add_text(column, exact) : column.numbers.push_back(number);
}

void RawBlocks::add_float32(std::int32_t index, float number) {
  columns_[index].is_float32 = true;
  add_number(index, as_written(number));
}

void RawBlocks::end_row(std::int64_t line, bool has_gaps) {
  origin_.record(block_rows_++, line, file_);
  ++rows_;
  for (std::size_t c = 0; has_gaps && c < columns_.size(); ++c) {
    RawColumn& column = columns_[c];
    column.is_text ? column.codes.resize(block_rows_, -1)
                   : column.numbers.resize(block_rows_, missing_number);
  }
  const std::int64_t bytes = block_rows_ * 8 * (std::ssize(columns_) + 1) + text_bytes_;
  if ((block_bytes_ || has_changed_) && bytes >= block_bytes_.value_or(1 << 18) &&
      (block_rows_ >= least_block_rows || text_bytes_ >= most_cell_bytes / 16)) {
    emit();
  }
}

void RawBlocks::emit() {
  std::vector<Column> block;
  for (RawColumn& column : columns_) {
    block.push_back(TableAccess::make_column(
        {.name = column.name,
         .kind = column.is_text ? ColumnKind::categorical : ColumnKind::numeric,
         .numbers = std::exchange(column.numbers, {}),
         .codes = std::exchange(column.codes, {}),
         .categories = std::exchange(column.dictionary, {}).release()}));
    if (block_bytes_) {
      column.is_text ? column.codes.reserve(block_rows_) : column.numbers.reserve(block_rows_);
    }
  }
  const Table table = TableAccess::make_table(std::move(block), std::exchange(block_rows_, 0),
                                              std::exchange(origin_, Origin(files_)));
  text_bytes_ = 0;
  if (!has_changed_) {
    sink_(table);
  }
}

}  // namespace tensorlite::detail
