// The one symbol that the module exports.

#include "tables/parquet/module/entry.h"

extern "C"
    [[gnu::visibility("default")]] const tensorlite::detail::ParquetModule tensorlite_parquet{
        tensorlite::detail::read_parquet, tensorlite::detail::create_parquet};
