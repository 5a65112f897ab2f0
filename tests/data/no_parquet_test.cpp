#include <tensorlite/data/csv.h>
#include <tensorlite/data/parquet.h>

#include "support/files.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

TEST(NoParquet, NamesTheOption) {
  const TempDir folder;
  const std::string path = folder.write("t.parquet", "PAR1\x15\x04");
  EXPECT_ERROR(read_table({path}), path, "-DTENSORLITE_WITH_PARQUET=ON");
  EXPECT_ERROR(ParquetWriter{path}, path, "-DTENSORLITE_WITH_PARQUET=ON");
}

}  // namespace
}  // namespace tensorlite::test
