#pragma once

// Each gives a file's rows to `blocks`, until that has `limit` in all.

#include "tables/files/csv_layout.h"
#include "tables/files/raw_blocks.h"
#include "tables/files/totals.h"

namespace tensorlite::detail {

/// Returns the bytes that it has read. The first pass over all of a file sets its `totals`, which
/// later ones skip.
std::int64_t read_csv_rows(const Input& input, const CsvLayout& layout, std::int64_t limit,
                           std::optional<FoundTotals>& totals, RawBlocks& blocks);
/// A feature with several values is the columns `name`, `name_2`, `name_3` and so on.
void read_tfrecord_rows(const Input& input, std::int64_t limit, RawBlocks& blocks);
/// Each element of a row is a column.
void read_npy_rows(const Input& input, std::int64_t limit, RawBlocks& blocks);
/// Reads only the columns that the blocks want. `folder` is for a Scratch.
void read_parquet_rows(const Input::Places& bytes, const std::string& folder, std::int64_t limit,
                       RawBlocks& blocks);

}  // namespace tensorlite::detail
