// A block is lists, each its length in bytes and then those: the origin's runs, and for each column
// its numbers, or its codes, its texts' ends and its texts.

#include "tables/files/block_cache.h"

#include <algorithm>
#include <cstring>

#include "io/records.h"
#include "tables/cells/cells.h"

namespace tensorlite::detail {
namespace {

void append_list(Scratch& into, std::string_view bytes) {
  const std::uint64_t length = bytes.size();
  into.append(bytes_of(std::span(&length, 1)));
  into.append(bytes);
}

std::string_view take_list(std::string_view& rest) {
  const std::string_view list = rest.substr(8, little_endian<std::uint64_t>(rest));
  rest.remove_prefix(8 + list.size());
  return list;
}

template <class T>
std::vector<T> values_in(std::string_view list) {
  std::vector<T> values(list.size() / sizeof(T));
  list.copy(reinterpret_cast<char*>(values.data()), list.size());
  return values;
}

}  // namespace

void BlockCache::add(const Table& raw) {
  files_ = TableAccess::origin(raw).files();
  append_list(bytes_, bytes_of<Origin::Run>(TableAccess::origin(raw).runs()));
  for (const Column& column : raw.columns()) {
    if (blocks() == 0) {
      names_.add(column.name());
      is_text_.push_back(column.kind() == ColumnKind::categorical);
    }
    if (column.kind() != ColumnKind::categorical) {
      append_list(bytes_, bytes_of(column.numbers()));
      continue;
    }
    std::string texts;
    std::vector<std::uint32_t> ends;
    for (const std::string& category : column.categories()) {
      ends.push_back(static_cast<std::uint32_t>(texts.append(category).size()));
    }
    append_list(bytes_, bytes_of(column.codes()));
    append_list(bytes_, bytes_of<std::uint32_t>(ends));
    append_list(bytes_, texts);
  }
  offsets_.push_back(bytes_.size());
  first_rows_.push_back(first_rows_.back() + raw.rows());
}

Table BlockCache::load(std::size_t block, const std::vector<std::string>& named) const {
  std::string bytes(offsets_[block + 1] - offsets_[block], '\0');
  bytes_.read_at(offsets_[block], bytes);
  std::string_view rest = bytes;
  Origin origin(files_, values_in<Origin::Run>(take_list(rest)));
  std::vector<bool> is_wanted(names_.size(), named.empty());
  for (const std::string& name : named) {
    if (names_.find(name) < 0) {
      fail_unknown_column(origin.name(), name, names_.texts());
    }
    is_wanted[names_.find(name)] = true;
  }
  std::vector<Column> columns;
  Readings readings;
  for (std::size_t c = 0; c < is_text_.size(); ++c) {
    const std::string_view cells = take_list(rest);
    const std::string_view ends = is_text_[c] ? take_list(rest) : "";
    const std::string_view texts = is_text_[c] ? take_list(rest) : "";
    if (!is_wanted[c]) {
      continue;
    }
    ColumnData raw{.name = names_.texts()[c]};
    if (is_text_[c]) {
      raw.kind = ColumnKind::categorical;
      raw.codes = values_in<std::int32_t>(cells);
    } else {
      raw.numbers = values_in<double>(cells);
    }
    std::uint32_t first = 0;
    for (const std::uint32_t end : values_in<std::uint32_t>(ends)) {
      raw.categories.emplace_back(texts.substr(first, end - first));
      first = end;
    }
    columns.push_back(TableAccess::make_column(std::move(raw)));
    readings.push_back(readings_[c]);
  }
  const std::int64_t rows = first_row(block + 1) - first_row(block);
  return interpreted(TableAccess::make_table(std::move(columns), rows, std::move(origin)),
                     readings);
}

}  // namespace tensorlite::detail
