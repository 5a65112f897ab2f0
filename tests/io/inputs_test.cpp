// Files as other tools write them.

#include <fcntl.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/data/csv.h>
#include <tensorlite/io/npy.h>
#include <tensorlite/io/safetensors.h>
#include <tensorlite/io/tfrecord.h>

#include "support/files.h"
#include "support/matchers.h"
#include "support/process.h"

namespace tensorlite::test {
namespace {

TEST(SafetensorsIndex, GivesTheTensorsOfAllItsFiles) {
  const TempDir folder;
  const StateDict all{{"a", arange(3)}, {"b", ones({2})}, {"c", zeros({})}};
  save_safetensors(folder / "1.safetensors", {{"a", all.at("a")}, {"c", all.at("c")}},
                   {{"format", "pt"}});
  save_safetensors(folder / "2.safetensors", {{"b", all.at("b")}});
  const auto load = [&](const std::string& file_of_b) {
    return load_safetensors(folder.write(
        "model.safetensors.index.json",
        "{\n  \"metadata\": {\"total_size\": 36},\n  \"weight_map\": {\"a\": \"1.safetensors\", "
        "\"c\": \"1.safetensors\", \"b\": \"" +
            file_of_b + "\"}\n}\n"));
  };
  EXPECT_THAT(load("2.safetensors").tensors, IsExactly(all));
  EXPECT_EQ(load("2.safetensors").metadata.at("format"), "pt");
  EXPECT_ERROR(load("1.safetensors"), "1.safetensors", "lacks 'b'");
  EXPECT_ERROR(load("3.safetensors"), "3.safetensors", "does not exist");
  EXPECT_ERROR(load("../2.safetensors"), "index's folder");
  EXPECT_ERROR(load("model.safetensors.index.json"), "it is text");
  EXPECT_ERROR(load_safetensors(folder.write("config.json", R"({"layers": 2})")), "weight_map");
  for (const std::string start : {R"({"weight_map": {"a": )", R"({"weight_map": {}, "more": )"}) {
    const std::string nested = start + std::string(40, '[') + std::string(40, ']');
    EXPECT_ERROR(load_safetensors(folder.write("config.json", nested + '}')), "weight_map");
  }
  std::filesystem::resize_file(folder / "config.json", (64 << 20) + 1);
  EXPECT_ERROR(load_safetensors(folder / "config.json"), "64 MiB");
}

TEST(OtherFiles, AreNamedForWhatTheyAre) {
  const TempDir folder;
  const std::string pointer = folder.write(
      "large", "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a2146\nsize 12345\n");
  EXPECT_ERROR(load_safetensors(pointer), "large", "git lfs pull");
  EXPECT_ERROR(read_csv(pointer), "large", "git lfs pull");
  EXPECT_ERROR(load_npy(pointer), "git lfs pull");
  EXPECT_ERROR(TFRecords({pointer}), "git lfs pull");
  EXPECT_ERROR(load_safetensors(folder.write("m.pt", "PK\x03\x04 and the rest")), "torch.save");
}

TEST(StandardInput, IsReadFromWhereItStands) {
  const TempDir folder;
  const std::string path = folder.write("t.csv", "x,y\n1,2\n3,4\na,b\n5,6\n");
  const auto reads_the_rest = [&] {
    dup2(open(path.c_str(), O_RDONLY), STDIN_FILENO);
    lseek(STDIN_FILENO, 12, SEEK_SET);
    const Table table = read_csv("-");
    return table.rows() == 1 && table.column("b").numbers()[0] == 6;
  };
  EXPECT_EQ(run_in_child(reads_the_rest), 0);
}

TEST(EmptyShard, AddsNoRows) {
  const TempDir folder;
  const std::string empty = folder.write("empty.tfrecord", "");
  const std::string rows = source_path("tests/data/golden/rows.tfrecord");
  EXPECT_EQ(read_table({empty, rows, empty}).rows(), 3);
  EXPECT_EQ(TFRecords({empty, rows, empty}).size(), 3);
  EXPECT_ERROR(read_csv(empty), "empty.tfrecord");
}

}  // namespace
}  // namespace tensorlite::test
