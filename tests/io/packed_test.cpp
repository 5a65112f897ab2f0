#include <tensorlite/data/csv.h>
#include <tensorlite/io/npy.h>
#include <tensorlite/io/tfrecord.h>
#include <zlib.h>

#include "support/files.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

constexpr int gzip_window = MAX_WBITS + 16;

std::string packed(std::string bytes, int level, int window) {
  z_stream stream{};
  EXPECT_EQ(deflateInit2(&stream, level, Z_DEFLATED, window, 8, Z_DEFAULT_STRATEGY), Z_OK);
  std::string result(deflateBound(&stream, bytes.size()) + 64, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(result.data());
  stream.avail_out = result.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  result.resize(stream.total_out);
  deflateEnd(&stream);
  return result;
}

std::string squares(int rows) {
  std::string text = "x,y\n";
  for (int row = 0; row < rows; ++row) {
    text += std::to_string(row) + ',' + std::to_string(row * row) + '\n';
  }
  return text;
}

TEST(Zlib, IsReadAtEveryLevelAndWindow) {
  const TempDir folder;
  const std::string records = read_file(source_path("tests/data/golden/rows.tfrecord"));
  for (int level = 0; level <= 9; ++level) {
    for (const int window : {9, 12, 15}) {
      SCOPED_TRACE(100 * level + window);
      EXPECT_EQ(parse_csv(packed(squares(2), level, window)).rows(), 2);
      EXPECT_EQ(parse_csv(packed(squares(500), level, window)).rows(), 500);
      const std::string empty = folder.write("empty", packed("", level, window));
      const std::string path = folder.write("t", packed(records, level, window));
      EXPECT_EQ(TFRecords({path, empty}).size(), 3);
      EXPECT_EQ(read_table({path, empty}).rows(), 3);
    }
  }
}

TEST(Zlib, IsNotSeenInTextThatStartsAlike) {
  for (const std::string name : {"x^2", "HK", "(S)", "8O"}) {
    for (const int rows : {1, 500}) {
      EXPECT_EQ(parse_csv(name + squares(rows).substr(1)).column(name).size(), rows);
    }
  }
}

TEST(Gzip, DamageIsBlamedOnItAndNotOnARow) {
  // Level 0 stores the text as it is, so only the checksum at the end shows a change.
  const std::string whole = packed(squares(20'000), 0, gzip_window);
  for (const char damage : {',', '"', '\0', '7'}) {
    std::string damaged = whole;
    damaged[whole.find("\n12,144") + 1] = damage;
    EXPECT_ERROR(parse_csv(damaged), "gzip data is damaged");
  }
  EXPECT_ERROR(parse_csv(packed(squares(5) + "1,2,3\n" + squares(20'000), 6, gzip_window)),
               "line 7");
}

TEST(Gzip, DamageIsBlamedOnItInBinaryFilesToo) {
  const TempDir folder;
  for (const char* name : {"rows.tfrecord", "f4.npy"}) {
    const std::string bytes = read_file(source_path("tests/data/golden") / name);
    const std::string whole = packed(bytes + std::string(100'000, ' '), 0, gzip_window);
    for (const std::size_t at : {2, 14, 30}) {
      std::string damaged = whole;
      damaged[whole.find(bytes) + at] ^= 1;
      const std::string path = folder.write("t", damaged);
      EXPECT_ERROR(read_csv(path), "gzip data is damaged");
      if (name[0] == 'r') {
        EXPECT_ERROR(TFRecords({path}), "gzip data is damaged");
      } else {
        EXPECT_ERROR(load_npy(path), "gzip data is damaged");
      }
    }
  }
}

TEST(Gzip, MayNotUnpackWithoutEnd) {
  const TempDir folder;
  std::string bomb = packed(read_file(source_path("tests/data/golden/f4.npy")), 9, gzip_window);
  const std::string member = packed(std::string(1 << 20, '\0'), 9, gzip_window);
  for (int mebibytes = 0; mebibytes < 1000; ++mebibytes) {
    bomb += member;
  }
  EXPECT_ERROR(load_npy(folder.write("bomb.gz", bomb)), "bomb.gz", "64 MiB and 200 times");
}

}  // namespace
}  // namespace tensorlite::test
