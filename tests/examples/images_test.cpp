#include <tensorlite/tensorlite.h>
#include <zlib.h>

#include <csignal>
#include <random>
#include <thread>

#include "examples/running.h"
#include "images/fashion.h"
#include "images/idx.h"
#include "images/model.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

using examples::images::read_idx;
using examples::images::read_images;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string idx(const std::vector<std::uint32_t>& shape, const std::string& values) {
  std::string bytes{0, 0, 8, static_cast<char>(shape.size())};
  for (const std::uint32_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) {
      bytes += static_cast<char>(size >> shift);
    }
  }
  return bytes + values;
}

std::string gzipped(const std::string& bytes) {
  const TempDir folder;
  gzFile file = gzopen((folder / "file").c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return read_file(folder / "file");
}

std::string error_for(const std::string& bytes) {
  const TempDir folder;
  return error_of([&] { static_cast<void>(read_idx(folder.write("bad.idx", bytes), 3)); });
}

/// Noisy 8 x 8 images, with stripes across for the label 3 and down for the label 7.
void write_stripes(const TempDir& folder, const std::string& part, std::uint32_t count) {
  std::mt19937 random(count);
  std::string pixels;
  std::string labels;
  for (std::uint32_t image = 0; image < count; ++image) {
    labels += image % 2 == 0 ? '\3' : '\7';
    for (int i = 0; i < 64; ++i) {
      pixels += static_cast<char>((image % 2 == 0 ? i / 8 : i) % 2 * 150 + random() % 100);
    }
  }
  folder.write(part + "-images-idx3-ubyte.gz", gzipped(idx({count, 8, 8}, pixels)));
  folder.write(part + "-labels-idx1-ubyte.gz", gzipped(idx({count}, labels)));
}

TEST(Idx, ReadsPlainAndCompressedFiles) {
  const TempDir folder;
  const std::string bytes = idx({1, 300, 300}, std::string(89'999, '\2') + '\xFF');
  for (const std::string& content : {bytes, gzipped(bytes)}) {
    const auto array = read_idx(folder.write("file", content), 3);
    EXPECT_THAT(array.shape, ElementsAre(1, 300, 300));
    ASSERT_EQ(array.values.size(), 90'000);
    EXPECT_EQ(array.values.front(), 2);
    EXPECT_EQ(array.values.back(), 255);
  }
}

TEST(Idx, NamesTheFileAndItsDamage) {
  const std::string good = idx({2, 2, 2}, "12345678");
  EXPECT_THAT(error_for("<html>Not found"), AllOf(HasSubstr("bad.idx"), HasSubstr("not an IDX")));
  EXPECT_THAT(error_for(idx({8}, "12345678")), HasSubstr("1 axes, not 3"));
  EXPECT_THAT(error_for(good.substr(0, 9)), HasSubstr("header is cut short"));
  EXPECT_THAT(error_for(good + "9"), HasSubstr("promises 2 x 2 x 2 values, but 9 follow"));
  EXPECT_THAT(error_for(idx({1U << 31, 1U << 31, 4}, "")), HasSubstr("but 0 follow"));
  std::string packed = gzipped(good);
  packed[packed.size() - 6] ^= 1;  // In the checksum.
  EXPECT_THAT(error_for(packed), HasSubstr("gzip data is damaged"));
  const TempDir folder;
  EXPECT_THAT(error_of([&] { static_cast<void>(read_idx(folder / "none", 1)); }),
              HasSubstr("No such file"));
  EXPECT_THAT(error_of([&] { static_cast<void>(read_idx(folder.path(), 1)); }),
              HasSubstr("Is a directory"));
}

TEST(Idx, RefusesAFileThatIsCutAnywhere) {
  const std::string good = idx({2, 2, 2}, "12345678");
  for (const std::string& whole : {good, gzipped(good)}) {
    for (std::size_t size = 0; size < whole.size(); ++size) {
      EXPECT_THAT(error_for(whole.substr(0, size)), HasSubstr("bad.idx")) << size;
    }
  }
}

TEST(Images, AreScaledAndKeepTheirLabels) {
  const TempDir folder;
  folder.write("train-images-idx3-ubyte", idx({2, 1, 2}, {0, '\xFF', 51, 0}));
  folder.write("train-labels-idx1-ubyte", idx({2}, {9, 0}));
  const Batch batch = read_images(folder.path(), "train").batch(2).epoch(0).next().value();
  EXPECT_EQ(batch[0].dtype(), uint8);
  EXPECT_THAT(examples::images::scaled(batch[0]),
              IsCloseTo(tensor({-1., 1., -0.6, -1.}, {2, 1, 1, 2})));
  EXPECT_THAT(batch[1], IsExactly(tensor({9, 0})));
}

TEST(Images, MustMatchTheirLabels) {
  const auto error = [](const std::string& images, const std::string& labels) {
    const TempDir folder;
    folder.write("train-images-idx3-ubyte", images);
    folder.write("train-labels-idx1-ubyte", labels);
    return error_of([&] { static_cast<void>(read_images(folder.path(), "train")); });
  };
  EXPECT_THAT(error(idx({2, 1, 1}, "ab"), idx({1}, {1})),
              AllOf(HasSubstr("2 images"), HasSubstr("1 labels")));
  EXPECT_THAT(error(idx({2, 1, 1}, "ab"), idx({2}, {1, 10})), HasSubstr("the label 10"));
  EXPECT_THAT(error(idx({0, 8, 8}, ""), idx({0}, "")), HasSubstr("no pixels"));
}

TEST(ImagesProgram, LearnsUnderEachStrategyAndResumes) {
  const TempDir folder;
  write_stripes(folder, "train", 44);
  write_stripes(folder, "t10k", 10);
  const std::string flags = "--data_dir . --batch_size 8 --steps 40 ";
  for (const char* more : {"--strategy single", "--strategy mirrored --checkpoint saved"}) {
    const Outcome outcome = run_example(folder, flags + more);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("step 1/40"), HasSubstr("step 40/40")));
    EXPECT_EQ(outcome.out, "test accuracy 100.00% on 10 images\n");
  }
  const Outcome resumed = run_example(folder, flags + "--checkpoint saved");
  EXPECT_THAT(resumed.err, HasSubstr("resumed after step 40"));
  EXPECT_EQ(resumed.out, "test accuracy 100.00% on 10 images\n");
}

TEST(ImagesProgram, WritesItsCheckpointWhenItIsAskedToStop) {
  const TempDir folder;
  write_stripes(folder, "train", 32);
  write_stripes(folder, "t10k", 10);
  const std::string flags = "--data_dir . --batch_size 1 --checkpoint saved --steps ";
  Command endless(folder.path(), "'" EXAMPLE "' " + flags + "1000000");
  for (int waited = 0; waited < 60'000 && !std::filesystem::exists(folder / "saved"); ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  endless.send(SIGTERM);
  const Outcome stopped = endless.wait();
  ASSERT_EQ(stopped.status, 1);
  const std::string step =
      std::to_string(std::stol(stopped.err.substr(stopped.err.rfind("at step ") + 8)));
  EXPECT_THAT(run_example(folder, flags + step).err,
              HasSubstr("resumed after step " + step + '\n'));
}

TEST(ImagesProgram, SaysHowToGetItsData) {
  const Outcome outcome = run_example(TempDir(), "--data_dir missing");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("apt-get install dataset-fashion-mnist"));
}

TEST(ImagesProgram, RefusesBadFlags) {
  for (const char* flags : {"--steps 0", "--batch_size=-1", "--batch_size x", "--strategy fastest",
                            "--steps 1 --epochs 1", "--threads=-1", "--unknown"}) {
    const Outcome outcome = run_example(TempDir(), std::string("--data_dir missing ") + flags);
    EXPECT_EQ(outcome.status, 2) << flags;
    EXPECT_NE(outcome.err, "") << flags;
  }
}

}  // namespace
}  // namespace tensorlite::test
