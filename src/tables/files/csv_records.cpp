#include "tables/files/csv_records.h"

#include <algorithm>
#include <cstring>

#include "core/fail.h"
#include "io/limits.h"
#include "tables/cells/cells.h"

namespace tensorlite::detail {
namespace {

constexpr std::size_t block_bytes = 1U << 17U;

unsigned char byte_at(const char* at) { return static_cast<unsigned char>(*at); }

}  // namespace

CsvRecords::CsvRecords(ByteStream source, std::string file, char delimiter,
                       std::int64_t skipped_lines)
    : source_(std::move(source)),
      file_(std::move(file)),
      delimiter_(delimiter),
      block_(block_bytes) {
  ends_cell_['\n'] = ends_cell_['\r'] = ends_cell_[byte_at(&delimiter_)] = true;
  is_padding_[' '] = delimiter_ != ' ';
  is_padding_['\t'] = delimiter_ != '\t';
  next_ = end_ = block_.data();
  refill();
  if (std::string_view(next_, end_).starts_with("\xEF\xBB\xBF")) {
    next_ += 3;
  }
  for (; line_ < skipped_lines && (next_ != end_ || !exhausted_); ++line_) {
    skip_line();
  }
}

void CsvRecords::skip_line() {
  while (true) {
    const char* const at = std::find_if(next_, end_, [](char c) { return c == '\n' || c == '\r'; });
    if (end_ - at >= 2 || exhausted_) {
      next_ = std::min(end_, at + (at != end_ && at[0] == '\r' && at[1] == '\n' ? 2 : 1));
      return;
    }
    refill();
  }
}

bool CsvRecords::next() {
  line_ += 1 + inner_lines_;
  if (!has_last_block_ && end_ - next_ < 2 * tail_bytes) {
    refill();
  }
  while (next_ != end_ || !exhausted_) {
    if (const char* after = split_record()) {
      if (after - next_ > most_cell_bytes) {
        check_lengths();
      }
      next_ = after;
      undouble_quotes();
      return true;
    }
    refill();
  }
  return false;
}

[[gnu::flatten]] const char* CsvRecords::split_record() {
  cells_.clear();
  with_doubled_quotes_.clear();
  inner_lines_ = 0;
  for (const char* at = next_;; ++at) {
    at = skip_padding(at);
    at = *at == '"' ? take_quoted_cell(at + 1) : take_plain_cell(at);
    if (at == nullptr || (end_ - at < 2 && !exhausted_)) {
      return nullptr;
    }
    if (*at != delimiter_) {
      return std::min(end_, at + (at[0] == '\r' && at[1] == '\n' ? 2 : 1));
    }
    if (std::ssize(cells_) == most_columns) {
      fail(
          "{}, line {}: the row has over {} cells, which is the limit. Use fewer columns, or check "
          "the file's line ends.",
          file_, line_, most_columns);
    }
  }
}

void CsvRecords::check_lengths() const {
  for (const std::string_view cell : cells_) {
    if (std::ssize(cell) > most_cell_bytes) {
      fail(
          "{}, line {}: the cell {} is longer than the limit of {} MiB. Shorten it, or close its "
          "quote.",
          file_, line_, shown(cell), most_cell_bytes >> 20);
    }
  }
}

const char* CsvRecords::skip_padding(const char* at) const {
  while (is_padding_[byte_at(at)]) {
    ++at;
  }
  return at;
}

const char* CsvRecords::take_plain_cell(const char* at) {
  const char* const first = at;
  while (!ends_cell_[byte_at(at)]) {
    ++at;
  }
  const char* last = at;
  while (last != first && is_padding_[byte_at(last - 1)]) {
    --last;
  }
  cells_.emplace_back(first, last - first);
  return at;
}

const char* CsvRecords::take_quoted_cell(const char* at) {
  const char* const first = at;
  const std::int64_t opened = line_ + inner_lines_;
  bool doubled = false;
  for (; at != end_ && (at[0] != '"' || at[1] == '"'); ++at) {
    if (*at == '"') {
      doubled = true;
      ++at;
    } else if (*at == '\n' || (*at == '\r' && at[1] != '\n')) {
      ++inner_lines_;
    }
  }
  if (at == end_) {
    if (!exhausted_) {
      return nullptr;
    }
    fail("{}, line {}: a quote opens here and never closes. Close it, or remove it.", file_,
         opened);
  }
  if (doubled) {
    with_doubled_quotes_.push_back(cells_.size());
  }
  cells_.emplace_back(first, at - first);
  at = skip_padding(at + 1);
  if (!ends_cell_[byte_at(at)]) {
    fail(
        "{}, line {}: the cell {} opens with a quote, and text follows the next one, on line {}. "
        "Close the quote, and write a quote inside quotes twice.",
        file_, opened, shown(cells_.back()), line_ + inner_lines_);
  }
  return at;
}

void CsvRecords::refill() {
  const auto kept = static_cast<std::size_t>(end_ - next_);
  if (kept > most_line_bytes) {
    fail("{}, line {}: the row is longer than the limit of {} MiB. Shorten it, or close its quote.",
         file_, line_, most_line_bytes >> 20);
  }
  std::memmove(block_.data(), next_, kept);
  if (kept * 2 > block_.size()) {
    block_.resize(std::min<std::size_t>(block_.size() * 2, most_line_bytes + 3));
  }
  const std::size_t count =
      read_fully(source_, std::span(block_).subspan(kept, block_.size() - kept - 1));
  if (std::memchr(block_.data() + kept, '\0', count) != nullptr) {
    fail("{}: NUL bytes follow line {}, so the file is damaged. Write it again.", file_, line_);
  }
  offset_ += static_cast<std::int64_t>(count);
  has_last_block_ = kept + count + 1 < block_.size();
  exhausted_ = count == 0;
  block_[kept + count] = '\n';
  next_ = block_.data();
  end_ = next_ + kept + count;
}

void CsvRecords::undouble_quotes() {
  for (const std::size_t index : with_doubled_quotes_) {
    const std::string_view cell = cells_[index];
    char* const first = block_.data() + (cell.data() - block_.data());
    std::size_t length = 0;
    for (std::size_t i = 0; i < cell.size(); i += first[length++] == '"' ? 2 : 1) {
      first[length] = cell[i];
    }
    cells_[index] = {first, length};
  }
}

}  // namespace tensorlite::detail
