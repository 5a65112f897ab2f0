#include "core/fail.h"
#include "io/scratch.h"
#include "tables/arrow/arrow_rows.h"
#include "tables/files/file_rows.h"
#include "tables/parquet/module.h"

namespace tensorlite::detail {

void read_parquet_rows(const Input::Places& bytes, const std::string& folder, std::int64_t limit,
                       RawBlocks& blocks) {
  const auto make_scratch = [&] {
    const auto scratch = std::make_shared<Scratch>(folder, 1 << 18);
    return ParquetScratch{
        [scratch](std::string_view more) { scratch->append(more); },
        [scratch](std::int64_t offset, std::span<char> into) { scratch->read_at(offset, into); }};
  };
  std::optional<ArrowRows> rows;
  try {
    parquet_module(blocks.file())
        .read({.read = bytes.read,
               .bytes = bytes.size,
               .most_rows = limit - blocks.rows(),
               .choose =
                   [&](const ArrowSchema& schema) { return rows.emplace(schema, blocks).wanted(); },
               .take = [&](const ArrowArray& batch) { rows->add(batch, limit); },
               .make_scratch = make_scratch});
  } catch (const ParquetFailure& failure) {
    constexpr std::size_t longest_reason = 300;
    const std::string_view reason = failure.what();
    fail(
        "{}: the Parquet file is damaged, cut short or encrypted. Copy or write it again. "
        "libparquet says: {}",
        blocks.file(), escaped(reason.substr(0, reason.find('\n')), longest_reason));
  }
  rows->finish();
}

}  // namespace tensorlite::detail
