#include <dlfcn.h>

#include "core/fail.h"
#include "tables/parquet/module.h"

namespace tensorlite::detail {

const ParquetModule& parquet_module(const std::string& file) {
  // It is never closed, and opening it again only finds it.
  void* const handle = dlopen(TENSORLITE_PARQUET_MODULE, RTLD_NOW | RTLD_LOCAL);
  const void* const found = handle == nullptr ? nullptr : dlsym(handle, "tensorlite_parquet");
  if (found == nullptr) {
    fail(
        "{}: Parquet needs a module that could not be loaded: {}. Keep the folder lib/tensorlite "
        "where it was installed, or name it in LD_LIBRARY_PATH.",
        file, std::string_view(dlerror()));
  }
  return *static_cast<const ParquetModule*>(found);
}

}  // namespace tensorlite::detail
