#pragma once

#include <tensorlite/data/table_stream.h>

#include <memory>
#include <string>
#include <vector>

#include "data/buffered_order.h"
#include "tables/files/block_cache.h"

namespace tensorlite::detail {

/// Some of the rows in a cache. Its parts are the cache's blocks, less the other rows.
struct StreamData {
  [[nodiscard]] static const StreamData& of(const TableStream& stream) { return *stream.data_; }
  [[nodiscard]] static TableStream with_all_rows(std::shared_ptr<const BlockCache> cache);

  /// With each part as `as_first_version` gives it.
  [[nodiscard]] TableStream in_first_version() const;
  /// Those of its own rows whose flag is `wanted`.
  [[nodiscard]] TableStream where(const std::vector<bool>& flags, bool wanted) const;
  /// For each of its rows, whether `TableStream::sample` takes it.
  [[nodiscard]] std::vector<bool> drawn(std::int64_t count, std::int64_t seed) const;
  /// With the columns that are `named`, or all of them.
  [[nodiscard]] Table part(std::size_t index, const std::vector<std::string>& named = {}) const;
  /// Those that have rows or, if none has, one without. It must not outlive the stream.
  [[nodiscard]] EachPart parts(std::vector<std::string> named = {}) const;
  /// How many rows take about `bytes` as a Table.
  [[nodiscard]] std::int64_t rows_in(std::int64_t bytes) const;
  [[nodiscard]] PartStarts part_starts() const;
  /// How many rows of `row_bytes` the shuffle buffer holds.
  [[nodiscard]] std::int64_t buffer_rows(std::int64_t row_bytes) const {
    return 1 + cache->memory_bytes() / 2 / std::max<std::int64_t>(row_bytes, 1);
  }

  std::shared_ptr<const BlockCache> cache;
  std::vector<bool> is_kept;  ///< For each of the cache's rows.
  std::vector<std::int64_t> part_rows{};
  std::int64_t rows = 0;
  bool is_first_version = false;
};

}  // namespace tensorlite::detail
