#pragma once

// All that the library knows of libparquet, which only a module of its own links. libparquet starts
// a thread and exports its own copies of OpenSSL and protobuf, which would displace those of gRPC
// or of the application. So the module is loaded on first use, and its symbols stay private.
//
// The module calls nothing of the library but the functions that it is handed, and passes on what
// they throw. What libparquet objects to, it throws as ParquetFailure.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

struct ArrowArray;
struct ArrowSchema;

namespace tensorlite::detail {

struct [[gnu::visibility("default")]] ParquetFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using ReadBytes = std::function<void(std::int64_t offset, std::span<char> into)>;
using WriteBytes = std::function<void(std::string_view bytes)>;

/// Bytes on disk, which are written once and then read.
struct ParquetScratch {
  WriteBytes append;
  ReadBytes read;
};

struct ParquetReading {
  ReadBytes read;
  std::int64_t bytes;
  std::int64_t most_rows;  ///< It may give some more.
  /// Gets the file's schema, and returns the positions of the columns to read. None is nested.
  std::function<std::vector<int>(const ArrowSchema&)> choose;
  std::function<void(const ArrowArray& batch)> take;
  std::function<ParquetScratch()> make_scratch;
};

struct ParquetField {
  std::string name;
  std::string format;  ///< As in Arrow's C data interface.

  bool operator==(const ParquetField&) const = default;
};

/// Texts, which are parsed if their field has another type; or numbers, with NaN for null. Those
/// of a timestamp or a time are seconds, and their field counts microseconds.
struct ParquetCells {
  std::span<const double> numbers{};
  std::span<const std::int32_t> codes{};  ///< -1 for null.
  std::span<const std::string> texts{};
};

class ParquetOutput {
 public:
  virtual ~ParquetOutput() = default;
  virtual void write(const std::vector<ParquetCells>& columns, std::int64_t rows) = 0;
  virtual void finish() = 0;
};

struct ParquetModule {
  void (*read)(const ParquetReading& reading);
  std::unique_ptr<ParquetOutput> (*create)(const std::vector<ParquetField>& fields,
                                           WriteBytes write);
};

/// Throws Error, naming `file`, if this build has none or it cannot be loaded.
[[nodiscard]] const ParquetModule& parquet_module(const std::string& file);

}  // namespace tensorlite::detail
