#include <gmock/gmock.h>
#include <tensorlite/tensorlite.h>

#include <cstring>
#include <set>

#include "support/files.h"
#include "train/estimator_support.h"

namespace tensorlite::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;
using ::testing::ThrowsMessage;

// A reader that shares no code with the writer.

template <class T>
T number_in(const std::string& bytes, std::size_t position = 0) {
  T value{};
  const std::string own = bytes.substr(position, sizeof(T));
  std::memcpy(&value, own.data(), own.size());
  return value;
}

std::uint32_t checksum(const std::string& bytes) {
  std::uint32_t crc = 0xFFFFFFFF;
  for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    crc = (crc >> 1) ^ (((crc ^ (bytes[bit / 8] >> bit % 8)) & 1) * 0x82F63B78);
  }
  return (~crc >> 15 | ~crc << 17) + 0xA282EAD8;
}

std::vector<std::string> records(const fs::path& path) {
  const std::string bytes = read_file(path);
  std::vector<std::string> list;
  for (std::size_t at = 0; at < bytes.size(); at += 16 + list.back().size()) {
    list.push_back(bytes.substr(at + 12, number_in<std::uint64_t>(bytes, at)));
    EXPECT_EQ(number_in<std::uint32_t>(bytes, at + 8), checksum(bytes.substr(at, 8)));
    EXPECT_EQ(number_in<std::uint32_t>(bytes, at + 12 + list.back().size()), checksum(list.back()));
  }
  return list;
}

/// A whole number is given as its eight bytes.
std::map<int, std::string> fields(const std::string& message) {
  std::size_t at = 0;
  const auto varint = [&] {
    std::uint64_t value = 0;
    for (int shift = 0; shift == 0 || (message.at(at - 1) & 0x80) != 0; shift += 7) {
      value |= static_cast<std::uint64_t>(message.at(at++) & 0x7F) << shift;
    }
    return value;
  };
  std::map<int, std::string> found;
  while (at < message.size()) {
    const std::uint64_t key = varint();
    const std::uint64_t size = key % 8 == 1 ? 8 : key % 8 == 5 ? 4 : varint();
    found[key / 8] = key % 8 == 0 ? std::string(reinterpret_cast<const char*>(&size), 8)
                                  : message.substr(std::exchange(at, at + size), size);
  }
  return found;
}

using Curve = std::map<std::int64_t, float>;

/// What TensorBoard shows: the start of a session drops the points from its step on.
std::map<std::string, Curve> curves(const fs::path& folder) {
  std::map<std::string, Curve> found;
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(folder), {})) {
    for (const std::string& record : records(file)) {
      std::map<int, std::string> event = fields(record);
      const auto step = number_in<std::int64_t>(event[2]);
      if (event.contains(5)) {
        std::map<int, std::string> value = fields(fields(event[5])[1]);
        EXPECT_TRUE(found[value[1]].emplace(step, number_in<float>(value[2])).second) << step;
      }
      for (auto& [tag, curve] : found) {
        curve.erase(event.contains(7) ? curve.lower_bound(step) : curve.end(), curve.end());
      }
    }
  }
  found.erase("examples_per_s");  // It comes by the clock.
  return found;
}

Curve curve_of(const std::vector<LossPoint>& points) {
  Curve curve;
  for (const LossPoint& point : points) {
    curve[point.step] = static_cast<float>(point.loss);
  }
  return curve;
}

TEST(EventWriter, WritesWhatTensorBoardsOwnWriterDoes) {
  const TempDir folder;
  EventWriter writer(folder / "new/logs", 7);
  writer.scalar("loss/train", 0.25, 7);
  writer.scalar("größe", -1e30, 300);
  writer.scalar(std::string(200, 'x'), INFINITY, 1LL << 40);

  const fs::path path = *fs::directory_iterator(folder / "new/logs");
  EXPECT_THAT(path.filename().string(), ::testing::StartsWith("events.out.tfevents."));
  const std::vector<std::string> ours = records(path);
  const std::vector<std::string> golden =
      records(source_path("tests/pictures/golden/events-v2.tfevents"));
  ASSERT_EQ(ours.size(), golden.size());
  for (std::size_t index = 0; index < ours.size(); ++index) {
    std::map<int, std::string> event = fields(ours[index]);
    std::map<int, std::string> expected = fields(golden[index]);
    EXPECT_GT(number_in<double>(event[1]), number_in<double>(expected[1]));  // The wall time.
    event[1] = expected[1];
    expected.try_emplace(2, 8, '\0');  // A step of 0 may be left out.
    EXPECT_EQ(event, expected);
  }
}

TEST(EventWriter, KeepsTagsValidText) {
  const TempDir folder;
  EventWriter(folder.path()).scalar("a\xFF\n", 1, 1);
  EXPECT_THAT(curves(folder.path()), ElementsAre(Key("a\\xff\\x0a")));
}

TEST(Events, OfAnEstimatorAreItsLossesAndCanBeReadWhileItRuns) {
  const TempDir folder;
  std::map<std::int64_t, double> losses;
  const auto watch = [&](const TrainProgress& progress) {
    losses[progress.step] = progress.loss;
    if (progress.step == 5) {
      EXPECT_EQ(curves(folder.path())["loss/train"].size(), 5);
    }
    return progress.step < 400;
  };
  const TrainResult result =
      DNNRegressor(price_options())
          .train(houses(300), {.on_progress = watch, .tensorboard = folder.path()});
  ASSERT_EQ(result.training_losses.size(), losses.size());
  for (const LossPoint& point : result.training_losses) {
    EXPECT_EQ(point.loss, losses.at(point.step));
  }
  ASSERT_FALSE(result.validation_losses.empty());
  std::map<std::string, Curve> shown = curves(folder.path());
  EXPECT_EQ(shown["loss/train"], curve_of(result.training_losses));
  EXPECT_EQ(shown["loss/validation"], curve_of(result.validation_losses));
}

TEST(Events, OfAResumedRunAreThoseOfAnUnbrokenOne) {
  const TempDir folder;
  const auto run = [&](const std::string& name, std::int64_t crash) {
    manual_seed(1);
    const Dataset data = Dataset::from_tensors({randn({40, 3}), randn({40, 1})}).batch(8);
    Trainer trainer(nn::Linear(3, 1), [](const nn::Linear& net, const Batch& batch) {
      return mse_loss(net(batch[0]), batch[1]);
    });
    fit(trainer, data,
        {.steps = 30,
         .progress =
             [=](const FitProgress& now) {
               return now.steps != crash ? true : throw Error("crash");
             },
         .checkpoint = folder / (name + ".ckpt"),
         .checkpoint_every = 10,
         .resume = true,
         .tensorboard = folder / name});
  };
  run("whole", 0);
  EXPECT_THROW(run("broken", 17), Error);
  EXPECT_EQ(curves(folder / "broken")["loss/train"].size(), 17);
  run("broken", 0);
  run("broken", 0);
  EXPECT_EQ(curves(folder / "whole")["loss/train"].size(), 30);
  EXPECT_EQ(curves(folder / "broken"), curves(folder / "whole"));
}

TEST(Events, InAFolderThatWillNotDoAreRefusedBeforeAnyStep) {
  const TempDir folder;
  const auto train = [&](const fs::path& logs) {
    DNNRegressor(price_options())
        .train(houses(50),
               {.model_dir = folder / "model",
                .on_progress = [](const TrainProgress&) -> bool { throw Error("a step"); },
                .tensorboard = logs});
  };
  EXPECT_THAT([&] { train(folder.write("file", "") / "logs"); },
              ThrowsMessage<Error>(HasSubstr("cannot create the folder")));
  EXPECT_THAT([&] { train(folder / "model/logs"); },
              ThrowsMessage<Error>(HasSubstr("may hold only the model")));
}

TEST(LossLog, StaysSmallAndKeepsTheMeansOfEachNetwork) {
  constexpr std::int64_t steps = 100'001;
  LossLog log;
  for (std::int64_t step = 1; step <= steps; ++step) {
    const std::int64_t network = step / 30'001;
    log.add_training({step, network, network + (step % 2 == 0 ? 0.001 : -0.001)}, step);
  }
  log.flush();
  EXPECT_GT(log.training().size(), 1000);
  EXPECT_LE(log.training().size(), 2048);
  EXPECT_EQ(log.training().back().step, steps);
  for (const LossPoint& point : log.training()) {
    EXPECT_EQ(point.network, point.step / 30'001);
    EXPECT_NEAR(point.loss, point.network, 0.0011) << point.step;
  }
  EXPECT_NEAR(log.training()[0].loss, 0, 1e-12);
}

}  // namespace
}  // namespace tensorlite::test
