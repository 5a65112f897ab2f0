// Files that the library writes itself. pyarrow_files.py has those of another writer.

#include <tensorlite/data/parquet.h>
#include <tensorlite/data/table_stream.h>

#include "support/files.h"
#include "support/matchers.h"
#include "support/tables.h"

namespace tensorlite::test {
namespace {

class Parquet : public ::testing::Test {
 protected:
  void write(const Table& part, int times = 1) const {
    ParquetWriter writer(path);
    for (int i = 0; i < times; ++i) {
      writer.write(part);
    }
    writer.finish();
  }

  TempDir folder;
  std::string path = folder / "t.parquet";
  Table table = parse_csv(
      "size,zip,day,at,opens\n"
      "0.1,007,2024-01-31,2024-07-01T12:30:00.25+02:00,8:05\n"
      ",,,,1:00\n"
      "-inf,12,1901-02-03,2024-01-01T00:00:00+01:00,\n");
};

TEST_F(Parquet, EveryKindComesBack) {
  write(table);
  const Table read = read_table({path});
  EXPECT_EQ(cells(read), cells(table));
  for (const Column& column : table.columns()) {
    EXPECT_EQ(read.column(column.name()).kind(), column.kind()) << column.name();
  }
}

TEST_F(Parquet, IsStreamedAsItIsRead) {
  write(table, 2000);
  const TableStream stream = stream_table({path}, {}, {.memory_bytes = 1 << 14});
  EXPECT_FALSE(stream.fits_in_memory());
  EXPECT_EQ(stream.rows(), 6000);
  EXPECT_EQ(cells(stream.load()), cells(read_table({path})));
}

TEST_F(Parquet, JoinsFilesOfOtherFormats) {
  write(Table{{"zip", std::vector<std::string>{"12"}}, {"size", std::vector{1.125}}});
  const std::string csv = folder.write("t.csv", "size;zip\n2,5;34\n");
  const Table both = read_table({csv, path});
  EXPECT_EQ(csv_text(both), "size,zip\n2.5,34\n1.125,12\n");
  EXPECT_EQ(both.column("zip").kind(), ColumnKind::categorical);
}

TEST_F(Parquet, AChangedBitIsRefusedByNameOrKeepsTheRows) {
  write(table);
  const std::string whole = read_file(path);
  int refused = 0;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] = static_cast<char>(damaged[at] ^ (1 << at % 8));
    write_file(path, damaged);
    try {
      EXPECT_EQ(read_table({path}).rows(), table.rows()) << at;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::StartsWith(path)) << at;
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

TEST_F(Parquet, ReplacesItsFileOnlyWhenFinished) {
  write_file(path, "old");
  {
    ParquetWriter writer(path);
    writer.write(table);
    EXPECT_ERROR(writer.write(parse_csv("size\n1\n")), path, "other columns than the first");
    EXPECT_ERROR(writer.finish(), "finished or failed");
  }
  EXPECT_ERROR(ParquetWriter(path).finish(), "no part was written");
  EXPECT_ERROR(ParquetWriter(path, {"one"}).write(table), "5 columns, and 1 names");
  EXPECT_ERROR(write(parse_csv("lap,n\n36:00:00,1\n")), "line 2", "beyond a day");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_FALSE(std::filesystem::exists(path + ".partial"));
}

TEST_F(Parquet, TextMayStartWithItsMark) {
  EXPECT_EQ(csv_text(parse_csv("PAR1,PARENT\n1,2\n")), "PAR1,PARENT\n1,2\n");
}

}  // namespace
}  // namespace tensorlite::test
