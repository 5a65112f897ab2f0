// The data sets that are made of tables.

#include <tensorlite/core/creation.h>
#include <tensorlite/data/dataset.h>

#include <cstring>
#include <mutex>

#include "core/raw_bytes.h"
#include "tables/stream_data.h"
#include "tables/table_tensors.h"

namespace tensorlite {
namespace {

using Indices = std::vector<std::int64_t>;

/// The rows of a TableStream as tensors, for any number of streams to take turns on.
class StreamedTensors {
 public:
  StreamedTensors(const TableStream& table, const std::function<Batch(const Table&)>& convert)
      : none_(convert(table.sample(0))),
        buffer_rows_(detail::StreamData::of(table).buffer_rows(row_bytes())),
        parts_(detail::StreamData::of(table).part_starts(), buffer_rows_,
               [table, convert](std::size_t index) {
                 return convert(detail::StreamData::of(table).part(index));
               }) {}

  [[nodiscard]] std::int64_t buffer_rows() const { return buffer_rows_; }

  Batch gather(const Indices& rows) {
    const std::lock_guard lock(mutex_);
    Batch batch;
    std::vector<std::span<std::byte>> targets;
    for (const Tensor& like : none_) {
      Shape shape = like.shape();
      shape[0] = std::ssize(rows);
      batch.push_back(empty(shape, like.dtype()));
      targets.push_back(detail::bytes_to_write(batch[batch.size() - 1]));
    }
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const auto place = parts_.find(rows[i]);
      for (std::size_t k = 0; k < targets.size(); ++k) {
        const std::size_t bytes = targets[k].size() / rows.size();
        std::memcpy(targets[k].data() + i * bytes,
                    detail::bytes_to_read(place.part[k]).data() + place.row * bytes, bytes);
      }
    }
    return batch;
  }

 private:
  [[nodiscard]] std::int64_t row_bytes() const {
    std::int64_t bytes = 0;
    for (const Tensor& like : none_) {
      bytes += like.dim() == 1 ? 8 : 4 * like.size(1);
    }
    return bytes;
  }

  Batch none_;  // Of no rows.
  std::int64_t buffer_rows_;
  std::mutex mutex_;
  detail::PartCache<Batch> parts_;
};

}  // namespace

Dataset Dataset::from_table(const Table& table,
                            const std::vector<std::vector<std::string>>& columns) {
  return from_table(table, columns, Table());
}

Dataset Dataset::from_table(const Table& table,
                            const std::vector<std::vector<std::string>>& columns,
                            const Table& vocabulary) {
  return from_tensors(detail::TableTensors(columns, vocabulary)(table));
}

Dataset Dataset::from_stream(const TableStream& table,
                             const std::vector<std::vector<std::string>>& columns,
                             const Table& vocabulary) {
  const auto tensors =
      std::make_shared<StreamedTensors>(table, detail::TableTensors(columns, vocabulary));
  return from_function(table.rows(),
                       [tensors](const Indices& rows) { return tensors->gather(rows); },
                       {.part_starts = detail::StreamData::of(table).part_starts(),
                        .buffer_rows = tensors->buffer_rows()});
}

}  // namespace tensorlite
