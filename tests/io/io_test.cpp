#include <gmock/gmock.h>
#include <tensorlite/tensorlite.h>

#include <cmath>
#include <thread>

#include "io/files.h"
#include "support/files.h"
#include "support/matchers.h"
#include "support/process.h"

namespace tensorlite::test {
namespace {

namespace fs = std::filesystem;

StateDict every_dtype() {
  return {{"f32", tensor({1.5, -2.0, 0.25, 8.0, -0.0, 3.0}, {2, 3})},
          {"f64", tensor(std::vector{0.1, 1e300})},
          {"bf16", tensor({1.0, -2.5, 256.0}).to(bfloat16)},
          {"i32", tensor({-7, 9}).to(int32)},
          {"i64", full({}, (std::int64_t{1} << 60) + 1, int64)},
          {"flags", tensor({true, false, true})},
          {"größe \"0\"", zeros({0, 4})}};
}

std::string file_of(const std::string& header, std::size_t data_bytes) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
         std::string(data_bytes, '\0');
}

class Files : public ::testing::Test {
 protected:
  [[nodiscard]] std::ptrdiff_t files_in_folder() const {
    return std::distance(fs::directory_iterator(folder.path()), {});
  }

  TempDir folder;
  fs::path path = folder / "weights";
};

using SafetensorsFile = Files;
using DurableWrite = Files;
using CheckpointFile = Files;

TEST_F(SafetensorsFile, KeepsEveryDtypeAndTheMetadata) {
  const Metadata metadata{{"note", "zwei\nZeilen ß"}, {"", ""}};
  save_safetensors(path, every_dtype(), metadata);
  const Safetensors loaded = load_safetensors(path);
  EXPECT_THAT(loaded.tensors, IsExactly(every_dtype()));
  EXPECT_EQ(loaded.metadata, metadata);

  save_safetensors(path, {});
  EXPECT_TRUE(load_safetensors(path).tensors.empty());
}

TEST_F(SafetensorsFile, SavesViewsAndParametersByValue) {
  const Tensor x = randn({4, 6}).set_requires_grad(true);
  const StateDict views{{"x", x}, {"t", x.t()}, {"row", x[2]}, {"wide", x[0].expand({3, 6})}};
  save_safetensors(path, views);
  EXPECT_THAT(load_safetensors(path).tensors, IsExactly(views));
}

TEST_F(SafetensorsFile, ReadsPythonsFileAndWidensItsNarrowDtypes) {
  const Safetensors file = load_safetensors(source_path("tests/io/golden/from-python.safetensors"));
  const StateDict expected{
      {"float32", tensor({1.5, -2.0, 3.0, 4.0}, {2, 2})},
      {"float64", full({}, 0.1, float64)},
      {"bfloat16", tensor({1.0, -2.5}).to(bfloat16)},
      {"float16", tensor<double>({-1.5, 65504.0, 0x1p-24, 0x1p-14, -0.0, INFINITY})},
      {"int64", tensor({-3, 4})},
      {"int32", tensor({-5}).to(int32)},
      {"int16", tensor({-32768, 32767}).to(int32)},
      {"int8", tensor({-128, 127}).to(int32)},
      {"uint8", tensor({0, 255}).to(int32)},
      {"uint16", tensor({65535}).to(int32)},
      {"uint32", tensor({4294967295})},
      {"bool", tensor({true, false})},
      {"empty", zeros({3, 0})}};
  EXPECT_THAT(file.tensors, IsExactly(expected));
  EXPECT_EQ(file.metadata, (Metadata{{"format", "pt"}}));
}

TEST_F(SafetensorsFile, IsRefusedWhereverItIsCut) {
  save_safetensors(path, every_dtype());
  for (std::uintmax_t size = fs::file_size(path); size-- > 0;) {
    fs::resize_file(path, size);
    EXPECT_ERROR(load_safetensors(path), path.string(), "truncated");
  }
}

TEST_F(SafetensorsFile, IsRefusedWhenMalformed) {
  const auto one = [](const std::string& dtype, const std::string& shape,
                      const std::string& range) {
    return R"({"a":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + range +
           "}}";
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"carat,cut,price\n0.2,Ideal,326\n", "it is text"},
      {file_of("{", 0), "not a JSON object"},
      {file_of(std::string(100'000, '[') + std::string(100'000, ']'), 0), "not a JSON object"},
      {file_of(R"({"a":3})", 0), "no dtype"},
      {file_of(R"({"__metadata__":{"a":1}})", 0), "map of strings"},
      {file_of(one("F8_E4M3", "[1]", "[0,1]"), 1), "F8_E4M3"},
      {file_of(one("F32", "[-1]", "[0,4]"), 4), "shape"},
      {file_of(one("F32", "[1.5]", "[0,4]"), 4), "shape"},
      {file_of(one("F32", "[1]", "[4]"), 4), "data_offsets"},
      {file_of(one("F32", "[1]", "[4,0]"), 4), "data_offsets"},
      {file_of(one("F32", "[2]", "[0,4]"), 4), "has 4 bytes"},
      {file_of(one("F32", "[4294967296,4294967296]", "[0,0]"), 0), "has 0 bytes"},
      {file_of(one("F32", "[0,4294967296,4294967296]", "[0,0]"), 0), "has 0 bytes"},
      {file_of(one("F32", "[1000000000000]", "[0,4000000000000]"), 4), "truncated"},
      {file_of(one("F32", "[1]", "[4,8]"), 8), "starts at byte 4"},
      {file_of(one("F32", "[1]", "[0,4]"), 6), "2 bytes follow"},
  };
  for (const auto& [bytes, words] : cases) {
    write_file(path, bytes);
    EXPECT_ERROR(load_safetensors(path), path.string(), words);
  }
  EXPECT_ERROR(load_safetensors(folder / "absent"), "absent", "does not exist");
  EXPECT_ERROR(load_safetensors(folder.path()), "not a regular file");
}

TEST_F(SafetensorsFile, RefusesWhatTheFormatCannotHold) {
  EXPECT_ERROR(save_safetensors(path, {{"w", Tensor()}}), "'w'", "undefined");
  EXPECT_ERROR(save_checkpoint(path, Checkpoint{{{"w", Tensor()}}}), "'w'", "undefined");
  EXPECT_ERROR(save_safetensors(path, {{"__metadata__", ones({1})}}), "reserves");
  EXPECT_ERROR(save_safetensors(path, {}, {{"note", "\xff"}}), "UTF-8");
  EXPECT_EQ(files_in_folder(), 0);
}

TEST_F(DurableWrite, ThatRunsOutOfSpaceKeepsTheOldFile) {
  save_safetensors(path, every_dtype());
  {
    const FileSizeLimit limit(10'000);
    EXPECT_ERROR(save_safetensors(path, {{"w", ones({10'000})}}), path.string(), "unchanged");
  }
  EXPECT_THAT(load_safetensors(path).tensors, IsExactly(every_dtype()));
  EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(DurableWrite, ThatIsKilledKeepsTheOldFileAndIsClearedUpByTheNext) {
  detail::write_durably(path, "old");
  const auto die_while_writing = [&] {
    detail::DurableFile file(path);
    file.write("never finished");
    return raise(SIGKILL) == 0;
  };
  ASSERT_EQ(run_in_child(die_while_writing), -SIGKILL);
  EXPECT_EQ(read_file(path), "old");

  detail::write_durably(path, "new");
  EXPECT_EQ(read_file(path), "new");
  EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(DurableWrite, FromManyThreadsIsAlwaysWhole) {
  std::vector<std::jthread> writers(4);
  for (int writer = 0; writer < std::ssize(writers); ++writer) {
    writers[writer] = std::jthread([this, writer] {
      for (int round = 0; round < 10; ++round) {
        save_checkpoint(path, Checkpoint{{{"w", full({1000 * (writer + 1)}, writer + 1)}}});
        const Tensor found = load_checkpoint(path).tensors.at("w");
        EXPECT_EQ(found.numel(), 1000 * found[0].item());
      }
    });
  }
}

TEST_F(DurableWrite, KeepsLinksAndPermissions) {
  write_file(path, "old");
  const fs::perms private_file = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, private_file);
  fs::create_symlink(path, folder / "latest");
  detail::write_durably(folder / "latest", "new");
  EXPECT_TRUE(fs::is_symlink(folder / "latest"));
  EXPECT_EQ(detail::read_whole_file(path), "new");
  EXPECT_EQ(fs::status(path).permissions(), private_file);
}

TEST_F(DurableWrite, NamesABadPlace) {
  EXPECT_ERROR(detail::write_durably(folder / "absent/file", ""), "folder does not exist");
  EXPECT_ERROR(detail::write_durably(folder.path(), ""), "not a regular file");
  EXPECT_ERROR(detail::write_durably("", ""), "not a regular file");
}

const Checkpoint& sample() {
  static const Checkpoint checkpoint{every_dtype(), R"({"step": 7})"};
  return checkpoint;
}

TEST_F(CheckpointFile, MatchesItsGoldenFile) {
  const fs::path golden = source_path("tests/io/golden/checkpoint-v1.safetensors");
  const Checkpoint loaded = load_checkpoint(golden);
  EXPECT_THAT(loaded.tensors, IsExactly(sample().tensors));
  EXPECT_EQ(loaded.payload, sample().payload);

  save_checkpoint(path, sample());
  EXPECT_EQ(read_file(path), read_file(golden));
}

TEST_F(CheckpointFile, IsRefusedWhicheverByteIsDamaged) {
  save_checkpoint(path, sample());
  const std::string whole = read_file(path);
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string damaged = whole;
    damaged[i] ^= 1;
    write_file(path, damaged);
    EXPECT_ERROR(load_checkpoint(path), path.string()) << "byte " << i;
  }
}

TEST_F(CheckpointFile, IsRefusedWhenNewerOrPlainSafetensors) {
  save_safetensors(path, {}, {{"tensorlite.checkpoint.version", "3"}});
  EXPECT_ERROR(load_checkpoint(path), "version 3", "newer", "Upgrade");
  save_safetensors(path, every_dtype());
  EXPECT_ERROR(load_checkpoint(path), "not a checkpoint", "load_safetensors");
}

}  // namespace
}  // namespace tensorlite::test
