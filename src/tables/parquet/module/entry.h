#pragma once

#include "tables/parquet/module.h"

namespace tensorlite::detail {

void read_parquet(const ParquetReading& reading);
[[nodiscard]] std::unique_ptr<ParquetOutput> create_parquet(const std::vector<ParquetField>& fields,
                                                            WriteBytes write);

}  // namespace tensorlite::detail
