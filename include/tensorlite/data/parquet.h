#pragma once

#include <tensorlite/data/table.h>

#include <memory>
#include <string>
#include <vector>

namespace tensorlite {

/// Writes a table as a Parquet file, a part at a time. `read_table` reads such a file.
///
///     ParquetWriter writer("houses.parquet");
///     stream.for_each([&](const Table& part) { writer.write(part); });
///     writer.finish();
///
/// Numbers become doubles, categories strings, dates timestamps, and missing cells nulls. A column
/// of `CsvOptions::as_written` gets the type that it had in a Parquet file or an Arrow stream.
class ParquetWriter {
 public:
  /// `names`, if given, replace those of the columns. Throws Error if the file cannot be written,
  /// and in a build without TENSORLITE_WITH_PARQUET.
  explicit ParquetWriter(const std::string& path, std::vector<std::string> names = {});
  ParquetWriter(const ParquetWriter&) = delete;
  ParquetWriter& operator=(const ParquetWriter&) = delete;
  ~ParquetWriter();

  /// Every part has the columns of the first, which may have no rows. After an Error the writer
  /// takes nothing more.
  void write(const Table& part);
  /// Replaces the file at `path`. Until then, and if this is never called, it stays as it was.
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensorlite
