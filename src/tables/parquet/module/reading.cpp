#include <arrow/array/array_base.h>
#include <arrow/c/bridge.h>
#include <arrow/c/helpers.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "tables/parquet/module/adapters.h"
#include "tables/parquet/module/entry.h"

namespace tensorlite::detail {
namespace {

using Batch = std::shared_ptr<arrow::RecordBatch>;
using Batches = std::shared_ptr<arrow::RecordBatchReader>;

/// An open column holds its dictionary and a page, packed and unpacked: by most writers' defaults
/// up to 3 MB. So only columns of this much are open at once.
constexpr std::int64_t most_open_bytes = 96 << 20;
constexpr std::int64_t open_column_bytes = 3 << 20;
constexpr std::int64_t batch_cells = 1 << 18;

/// Some of a row group's columns, and the rows of their last batch that are still to be given.
struct Strip {
  Batches batches;
  Batch rest{};

  std::int64_t rows_at_hand() {
    while (!rest || rest->num_rows() == 0) {
      check(batches->ReadNext(&rest));
      if (!rest) {
        throw ParquetFailure("A row group has fewer rows than it says");
      }
      check(rest->Validate());
    }
    return rest->num_rows();
  }
};

class FileReading {
 public:
  FileReading(const ParquetReading& reading, Relay& relay) : reading_(reading), relay_(relay) {
    parquet::ReaderProperties properties(pool());
    properties.enable_buffered_stream();  // Or it would hold all of a column's row group.
    properties.set_buffer_size(1 << 16);
    properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrow_properties(/*use_threads=*/false);
    arrow_properties.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.Open(std::make_shared<Source>(reading.read, reading.bytes, relay), properties));
    file_ = checked(builder.memory_pool(pool())->properties(arrow_properties)->Build());
    metadata_ = file_->parquet_reader()->metadata();
    choose_columns();
  }

  void run() {
    std::int64_t done = 0;
    for (int group = 0; group < file_->num_row_groups() && done < reading_.most_rows; ++group) {
      const std::int64_t rows =
          std::min(metadata_->RowGroup(group)->num_rows(), reading_.most_rows - done);
      if (rows > 0) {
        give(open_strips(group, rows), rows);
        done += rows;
      }
    }
    if (done < reading_.most_rows && done != metadata_->num_rows()) {
      throw ParquetFailure("Its row groups do not have the number of rows that it says");
    }
  }

 private:
  void choose_columns() {
    std::shared_ptr<arrow::Schema> all;
    check(file_->GetSchema(&all));
    ArrowSchema exported{};
    check(arrow::ExportSchema(*all, &exported));
    std::vector<int> chosen;
    const arrow::Status status = relay_.call_library([&] { chosen = reading_.choose(exported); });
    ArrowSchemaRelease(&exported);
    check(status);
    arrow::FieldVector fields;
    for (const int position : chosen) {
      fields.push_back(all->field(position));
      leaves_.push_back(file_->manifest().schema_fields.at(position).column_index);
    }
    schema_ = arrow::schema(std::move(fields));
  }

  /// All but the last strip of a wide table wait on disk.
  std::vector<Strip> open_strips(int group, std::int64_t rows) {
    const auto chunks = metadata_->RowGroup(group);
    const std::int64_t row_bytes = chunks->total_byte_size() / chunks->num_rows();
    const std::int64_t row_cells = std::max({std::ssize(leaves_), row_bytes / 8, std::int64_t{1}});
    file_->set_batch_size(std::clamp<std::int64_t>(batch_cells / row_cells, 1, 4096));
    std::vector<Strip> strips;
    std::vector<int> open;
    std::int64_t bytes = 0;
    for (const int leaf : leaves_) {
      if (bytes >= most_open_bytes) {
        strips.push_back({set_aside(*batches_of(group, std::exchange(open, {})), rows)});
        bytes = 0;
      }
      open.push_back(leaf);
      const std::int64_t chunk_bytes = chunks->ColumnChunk(leaf)->total_uncompressed_size();
      bytes += 3 * std::clamp<std::int64_t>(chunk_bytes, 0, open_column_bytes / 3);
    }
    if (!open.empty()) {
      strips.push_back({batches_of(group, open)});
    }
    return strips;
  }

  Batches batches_of(int group, const std::vector<int>& leaves) {
    return checked(file_->GetRecordBatchReader({group}, leaves));
  }

  Batches set_aside(arrow::RecordBatchReader& batches, std::int64_t rows) {
    const ParquetScratch scratch = reading_.make_scratch();
    const auto sink = std::make_shared<Sink>(scratch.append, relay_);
    const auto writer = checked(arrow::ipc::MakeStreamWriter(sink, batches.schema()));
    for (Batch batch; rows > 0 && (batch = checked(batches.Next())); rows -= batch->num_rows()) {
      check(batch->Validate());
      check(writer->WriteRecordBatch(*batch));
    }
    check(writer->Close());
    arrow::ipc::IpcReadOptions options;
    options.memory_pool = pool();
    options.use_threads = false;
    return checked(arrow::ipc::RecordBatchStreamReader::Open(
        std::make_shared<Source>(scratch.read, checked(sink->Tell()), relay_), options));
  }

  void give(std::vector<Strip> strips, std::int64_t rows) {
    while (rows > 0) {
      std::int64_t count = rows;
      for (Strip& strip : strips) {
        count = std::min(count, strip.rows_at_hand());
      }
      arrow::ArrayVector columns;
      for (Strip& strip : strips) {
        const Batch first = strip.rest->Slice(0, count);
        columns.insert(columns.end(), first->columns().begin(), first->columns().end());
        strip.rest = strip.rest->Slice(count);
      }
      const Batch batch = arrow::RecordBatch::Make(schema_, count, std::move(columns));
      check(batch->Validate());
      ArrowArray exported{};
      check(arrow::ExportRecordBatch(*batch, &exported));
      const arrow::Status status = relay_.call_library([&] { reading_.take(exported); });
      ArrowArrayRelease(&exported);
      check(status);
      rows -= count;
    }
  }

  const ParquetReading& reading_;
  Relay& relay_;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::shared_ptr<arrow::Schema> schema_;  // Of the columns that are read.
  std::vector<int> leaves_;
};

}  // namespace

void read_parquet(const ParquetReading& reading) {
  Relay relay;
  relay.call_arrow([&] { FileReading(reading, relay).run(); });
}

}  // namespace tensorlite::detail
