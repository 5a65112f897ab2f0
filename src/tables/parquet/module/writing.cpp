#include <arrow/array/builder_base.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_decimal.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/compression.h>
#include <arrow/util/decimal.h>
#include <parquet/arrow/writer.h>

#include <cmath>

#include "tables/parquet/module/adapters.h"
#include "tables/parquet/module/entry.h"

namespace tensorlite::detail {
namespace {

/// A row group is held in memory until it is whole.
constexpr std::int64_t group_cells = 1 << 22;

std::shared_ptr<arrow::DataType> type_of(const std::string& format) {
  ArrowSchema schema{};
  schema.format = format.c_str();
  schema.release = [](ArrowSchema* own) { own->release = nullptr; };
  return checked(arrow::ImportType(&schema));
}

template <class Builder, class Convert>
void append_numbers(arrow::ArrayBuilder& any, std::span<const double> numbers, Convert convert) {
  auto& builder = static_cast<Builder&>(any);
  for (const double number : numbers) {
    check(std::isnan(number) ? builder.AppendNull() : builder.Append(convert(number)));
  }
}

/// The text has just the decimal places of the type, so its digits are the value.
template <class Builder>
arrow::Status append_decimal(arrow::ArrayBuilder& builder, const std::string& text) {
  return static_cast<Builder&>(builder).Append(checked(Builder::ValueType::FromString(text)));
}

arrow::Status append_text(arrow::ArrayBuilder& builder,
                          const std::shared_ptr<arrow::DataType>& type, const std::string& text) {
  switch (type->id()) {
    case arrow::Type::STRING:
      return static_cast<arrow::StringBuilder&>(builder).Append(text);
    case arrow::Type::DECIMAL32:
      return append_decimal<arrow::Decimal32Builder>(builder, text);
    case arrow::Type::DECIMAL64:
      return append_decimal<arrow::Decimal64Builder>(builder, text);
    case arrow::Type::DECIMAL128:
      return append_decimal<arrow::Decimal128Builder>(builder, text);
    case arrow::Type::DECIMAL256:
      return append_decimal<arrow::Decimal256Builder>(builder, text);
    default:
      return builder.AppendScalar(*checked(arrow::Scalar::Parse(type, text)));
  }
}

std::shared_ptr<arrow::Array> array_of(const ParquetCells& cells,
                                       const std::shared_ptr<arrow::DataType>& type) {
  const auto micros = [](double seconds) { return std::llround(seconds * 1e6); };
  const auto builder = checked(arrow::MakeBuilder(type, pool()));
  if (cells.numbers.empty()) {
    for (const std::int32_t code : cells.codes) {
      check(code < 0 ? builder->AppendNull() : append_text(*builder, type, cells.texts[code]));
    }
  } else if (type->id() == arrow::Type::TIMESTAMP) {
    append_numbers<arrow::TimestampBuilder>(*builder, cells.numbers, micros);
  } else if (type->id() == arrow::Type::TIME64) {
    append_numbers<arrow::Time64Builder>(*builder, cells.numbers, micros);
  } else {
    append_numbers<arrow::DoubleBuilder>(*builder, cells.numbers, std::identity());
  }
  return checked(builder->Finish());
}

class FileWriting final : public ParquetOutput {
 public:
  FileWriting(const std::vector<ParquetField>& fields, WriteBytes write) {
    relay_.call_arrow([&] {
      parquet::WriterProperties::Builder properties;
      properties.memory_pool(pool())->enable_page_checksum()->max_row_group_length(
          std::max<std::int64_t>(group_cells / std::ssize(fields), 1024));
      if (arrow::util::Codec::IsAvailable(arrow::Compression::SNAPPY)) {
        properties.compression(arrow::Compression::SNAPPY);
      }
      arrow::FieldVector typed;
      for (const ParquetField& field : fields) {
        typed.push_back(arrow::field(field.name, type_of(field.format)));
        if (field.format == "g") {
          properties.disable_dictionary(field.name);  // Predictions seldom repeat.
        }
      }
      schema_ = arrow::schema(std::move(typed));
      writer_ = checked(parquet::arrow::FileWriter::Open(
          *schema_, pool(), std::make_shared<Sink>(std::move(write), relay_), properties.build(),
          parquet::ArrowWriterProperties::Builder().store_schema()->build()));
    });
  }

  void write(const std::vector<ParquetCells>& columns, std::int64_t rows) override {
    relay_.call_arrow([&] {
      arrow::ArrayVector arrays;
      for (int c = 0; c < schema_->num_fields(); ++c) {
        arrays.push_back(array_of(columns[c], schema_->field(c)->type()));
      }
      check(writer_->WriteRecordBatch(*arrow::RecordBatch::Make(schema_, rows, arrays)));
    });
  }

  void finish() override {
    relay_.call_arrow([&] { check(writer_->Close()); });
  }

 private:
  Relay relay_;
  std::shared_ptr<arrow::Schema> schema_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace

std::unique_ptr<ParquetOutput> create_parquet(const std::vector<ParquetField>& fields,
                                              WriteBytes write) {
  return std::make_unique<FileWriting>(fields, std::move(write));
}

}  // namespace tensorlite::detail
