#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/input.h"
#include "tables/files/raw_blocks.h"
#include "tables/files/reading.h"

namespace tensorlite::detail {

/// Rows that can be read any number of times.
struct RowSource {
  Origin::File file;
  /// Gives rows to the blocks until they have `limit`. Returns the bytes read, or 0 if unknown.
  std::function<std::int64_t(std::int64_t limit, RawBlocks& blocks)> read;
  char delimiter = '\0';                ///< Of CSV.
  std::optional<std::int64_t> bytes{};  ///< Of CSV that is not packed.
};

[[nodiscard]] Table read_whole(const std::vector<RowSource>& sources, const CsvOptions& options);

[[nodiscard]] std::vector<Input> open_inputs(const std::vector<std::string>& paths,
                                             const std::string& folder = {});

/// Reads the files into raw blocks, and returns what each of their columns means. A late cell may
/// change a column, so there may be several passes: each calls `begin` for a sink for its blocks.
[[nodiscard]] Readings read_blocks(const std::vector<Input>& inputs, const CsvOptions& options,
                                   std::optional<std::int64_t> block_bytes,
                                   const std::function<RawBlocks::Sink()>& begin);

/// Throws Error at a number that no model can compute with, in the columns where `options` do not
/// allow one.
void require_finite(const Table& table, const CsvOptions& options);

}  // namespace tensorlite::detail
