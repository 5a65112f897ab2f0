#include "core/fail.h"
#include "tables/parquet/module.h"

namespace tensorlite::detail {

const ParquetModule& parquet_module(const std::string& file) {
  fail(
      "{}: this build cannot read or write Parquet. Use CSV, or install libparquet and rebuild "
      "with -DTENSORLITE_WITH_PARQUET=ON, as scripts/build does.",
      file);
}

}  // namespace tensorlite::detail
