#pragma once

// Tables from any library that exports Arrow's C stream interface, as pyarrow, Polars and DuckDB
// do. It needs no Arrow library, and may be included before or after Arrow's own `abi.h`.

#include <tensorlite/data/csv.h>

#include <cstdint>

/// @cond
// Arrow's specification fixes these layouts and their guards.
extern "C" {

#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  std::int64_t flags;
  std::int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  std::int64_t length;
  std::int64_t null_count;
  std::int64_t offset;
  std::int64_t n_buffers;
  std::int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema* out);
  int (*get_next)(ArrowArrayStream*, ArrowArray* out);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

#endif
}
/// @endcond

namespace tensorlite {

/// Copies all of a stream's batches into a table. A column's kind follows from its type, unless
/// `options` name it. The options about a text file's layout and encoding play no part.
/// Errors and warnings call the table by its `name`.
///
/// It releases the stream, also when it throws. Throws Error if the stream fails, and for a nested
/// or binary column that `options` do not leave out.
[[nodiscard]] Table from_arrow(ArrowArrayStream* stream, const CsvOptions& options = {},
                               std::string_view name = "Arrow stream");

}  // namespace tensorlite
