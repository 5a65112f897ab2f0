#pragma once

#include <tensorlite/data/table_stream.h>

#include <string>
#include <vector>

#include "io/scratch.h"
#include "tables/files/reading.h"
#include "tables/table_data.h"

namespace tensorlite::detail {

/// The raw blocks of a table, as bytes that only this process reads.
class BlockCache {
 public:
  explicit BlockCache(const CacheOptions& options)
      : memory_bytes_(options.memory_bytes), bytes_(options.folder, options.memory_bytes) {}

  void add(const Table& raw);
  /// After the last block.
  void set_readings(Readings readings) { readings_ = std::move(readings); }

  [[nodiscard]] std::size_t blocks() const { return offsets_.size() - 1; }
  /// Also for `blocks()`, where it is the number of rows.
  [[nodiscard]] std::int64_t first_row(std::size_t block) const { return first_rows_[block]; }
  [[nodiscard]] std::int64_t memory_bytes() const { return memory_bytes_; }
  [[nodiscard]] std::int64_t bytes() const { return bytes_.size(); }
  [[nodiscard]] bool is_in_memory() const { return bytes_.is_in_memory(); }

  /// With the columns that are `named`, or all of them. Throws Error for an unknown name.
  [[nodiscard]] Table load(std::size_t block, const std::vector<std::string>& named = {}) const;

 private:
  std::int64_t memory_bytes_;
  Scratch bytes_;
  std::vector<std::int64_t> offsets_{0};
  std::vector<std::int64_t> first_rows_{0};
  Dictionary names_;
  std::vector<bool> is_text_;
  Readings readings_;
  Origin::Files files_;
};

}  // namespace tensorlite::detail
