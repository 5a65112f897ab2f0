#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/input.h"

namespace tensorlite::detail {

/// Splits UTF-8 text into records, holding one block of it at a time.
class CsvRecords {
 public:
  /// Starts after a byte order mark, and after `skipped_lines` whose quotes mean nothing.
  CsvRecords(ByteStream source, std::string file, char delimiter, std::int64_t skipped_lines);

  /// Moves to the next record; false at the end. A blank line is a record of one empty cell.
  bool next();
  /// Without their quotes and the spaces outside them. Valid until `next`.
  [[nodiscard]] const std::vector<std::string_view>& cells() const { return cells_; }
  /// The line on which the record starts, from 1.
  [[nodiscard]] std::int64_t line() const { return line_; }
  /// Whether the record is among the last few thousand bytes.
  [[nodiscard]] bool is_near_end() const { return has_last_block_ && end_ - next_ < tail_bytes; }
  /// The bytes of the source up to the record's end.
  [[nodiscard]] std::int64_t bytes_read() const { return offset_ - (end_ - next_); }

 private:
  static constexpr std::ptrdiff_t tail_bytes = 1 << 13;

  // These return where they stopped, or null if the block ends too soon to tell.
  const char* split_record();
  const char* take_plain_cell(const char* at);
  const char* take_quoted_cell(const char* at);

  [[nodiscard]] const char* skip_padding(const char* at) const;
  void skip_line();
  void refill();
  void check_lengths() const;
  void undouble_quotes();

  ByteStream source_;
  std::string file_;
  char delimiter_;
  std::array<bool, 256> ends_cell_{};
  std::array<bool, 256> is_padding_{};
  std::vector<char> block_;
  std::int64_t offset_ = 0;
  const char* next_ = nullptr;
  const char* end_ = nullptr;  // Holds a line feed, so that scans need no bounds check.
  bool has_last_block_ = false;
  bool exhausted_ = false;
  std::int64_t line_ = 0;
  std::int64_t inner_lines_ = 0;  // Line breaks inside the record's quotes.
  std::vector<std::string_view> cells_;
  std::vector<std::size_t> with_doubled_quotes_;
};

}  // namespace tensorlite::detail
