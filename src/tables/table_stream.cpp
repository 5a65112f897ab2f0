#include <tensorlite/data/table_stream.h>

#include <algorithm>

#include "core/fail.h"
#include "tables/files/reader.h"
#include "tables/split.h"
#include "tables/stream_data.h"

namespace tensorlite {

using detail::StreamData;

namespace detail {

TableStream StreamData::with_all_rows(std::shared_ptr<const BlockCache> cache) {
  const std::int64_t rows = cache->first_row(cache->blocks());
  StreamData data{
      .cache = std::move(cache), .is_kept = std::vector<bool>(rows, true), .rows = rows};
  for (std::size_t block = 0; block < data.cache->blocks(); ++block) {
    data.part_rows.push_back(data.cache->first_row(block + 1) - data.cache->first_row(block));
  }
  return TableStream(std::make_shared<const StreamData>(std::move(data)));
}

TableStream StreamData::in_first_version() const {
  StreamData data = *this;
  data.is_first_version = true;
  return TableStream(std::make_shared<const StreamData>(std::move(data)));
}

TableStream StreamData::where(const std::vector<bool>& flags, bool wanted) const {
  StreamData data = *this;
  auto flag = flags.begin();
  for (std::size_t block = 0; block < cache->blocks(); ++block) {
    for (auto row = cache->first_row(block); row < cache->first_row(block + 1); ++row) {
      if (is_kept[row] && *flag++ != wanted) {
        data.is_kept[row] = false;
        --data.part_rows[block];
        --data.rows;
      }
    }
  }
  return TableStream(std::make_shared<const StreamData>(std::move(data)));
}

std::vector<bool> StreamData::drawn(std::int64_t count, std::int64_t seed) const {
  const Permutation order(rows, mix(seed, hash_text("sample")));
  std::vector<bool> is_drawn(rows);
  for (std::int64_t i = 0; i < std::min(count, rows); ++i) {
    is_drawn[order(i)] = true;
  }
  return is_drawn;
}

Table StreamData::part(std::size_t index, const std::vector<std::string>& named) const {
  Table block = cache->load(index, named);
  block = is_first_version ? as_first_version(block) : block;
  if (part_rows[index] == block.rows()) {
    return block;
  }
  std::vector<std::int64_t> kept;
  kept.reserve(part_rows[index]);
  for (std::int64_t row = 0, end = block.rows(); row < end; ++row) {
    if (is_kept[cache->first_row(index) + row]) {
      kept.push_back(row);
    }
  }
  return block.take(kept);
}

EachPart StreamData::parts(std::vector<std::string> named) const {
  return [this, named = std::move(named)](const auto& visit) {
    for (std::size_t index = 0; index < part_rows.size(); ++index) {
      if (part_rows[index] > 0 || (rows == 0 && index == 0)) {
        visit(part(index, named));
      }
    }
  };
}

PartStarts StreamData::part_starts() const {
  PartStarts starts(part_rows.size() + 1);
  std::partial_sum(part_rows.begin(), part_rows.end(), starts.begin() + 1);
  return starts;
}

std::int64_t StreamData::rows_in(std::int64_t bytes) const {
  return bytes / (1 + cache->bytes() / (1 + std::ssize(is_kept)));
}

}  // namespace detail

std::int64_t TableStream::rows() const { return data_->rows; }

bool TableStream::fits_in_memory() const { return data_->cache->is_in_memory(); }

void TableStream::for_each(const std::function<void(const Table&)>& visit) const {
  if (rows() > 0) {
    data_->parts()(visit);
  }
}

Table TableStream::load() const { return detail::joined(data_->parts(), rows()); }

Table TableStream::sample(std::int64_t count, std::int64_t seed) const {
  return count >= rows() ? load() : data_->where(data_->drawn(count, seed), true).load();
}

TableStreamSplit TableStream::split(const SplitOptions& options) const {
  const detail::Sides sides =
      detail::sides_of(data_->parts({detail::split_column(options.by)}), rows(), options);
  return {data_->where(sides.train, true), data_->where(sides.test, true)};
}

TableStream stream_table(const std::vector<std::string>& paths, const CsvOptions& options,
                         const CacheOptions& cache) {
  if (cache.memory_bytes < 0) {
    detail::fail("CacheOptions: memory_bytes is {}. Give 0 or more.", cache.memory_bytes);
  }
  // A shuffle buffer should hold blocks from all over the table.
  const std::int64_t block_bytes = std::min<std::int64_t>(cache.memory_bytes / 256, 1 << 18);
  std::shared_ptr<detail::BlockCache> blocks;
  detail::Readings readings =
      detail::read_blocks(detail::open_inputs(paths, cache.folder), options, block_bytes, [&] {
        blocks = std::make_shared<detail::BlockCache>(cache);
        return [&](const Table& block) { blocks->add(block); };
      });
  blocks->set_readings(std::move(readings));
  TableStream stream = StreamData::with_all_rows(std::move(blocks));
  const Table none = stream.sample(0);
  std::vector<std::string> checked;
  for (const Column& column : none.columns()) {
    if (column.kind() == ColumnKind::numeric &&
        (options.require_finite || std::ranges::count(options.targets, column.name()) > 0)) {
      checked.push_back(column.name());
    }
  }
  if (!checked.empty()) {
    StreamData::of(stream).parts(checked)(
        [&](const Table& part) { detail::require_finite(part, options); });
  }
  return stream;
}

}  // namespace tensorlite
