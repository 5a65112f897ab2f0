#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "pictures/profiling.h"
#include "support/files.h"

namespace tensorlite::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;
using Json = nlohmann::json;

Strategy two_replicas() { return MirroredStrategy({.devices = {"cpu:0", "cpu:1"}}); }

/// The trace's complete events by their thread's name, which have to nest as the format demands.
std::map<std::string, std::vector<Json>> tracks_of(const Profiler& profiler) {
  const TempDir folder;
  profiler.save_trace(folder / "trace.json");
  const std::string text = read_file(folder / "trace.json");
  EXPECT_THAT(text, Not(HasSubstr("<")));
  const Json trace = Json::parse(text);
  std::map<int, std::string> names;
  std::map<int, std::vector<std::int64_t>> open_until;
  std::map<std::string, std::vector<Json>> tracks;
  for (const Json& event : trace.at("traceEvents")) {
    EXPECT_EQ(event.at("pid"), 1);
    if (event.at("name") == "thread_name") {
      names[event.at("tid")] = event.at("args").at("name");
    } else if (event.at("ph") != "M") {
      EXPECT_EQ(event.at("ph"), "X");
      const std::int64_t start = std::llround(event.at("ts").get<double>() * 1000);
      const std::int64_t end = start + std::llround(event.at("dur").get<double>() * 1000);
      std::vector<std::int64_t>& open = open_until[event.at("tid")];
      std::erase_if(open, [=](std::int64_t until) { return until <= start; });
      EXPECT_TRUE(start <= end && (open.empty() || end <= open.back())) << event;
      open.push_back(end);
      tracks[names.at(event.at("tid"))].push_back(event);
    }
  }
  return tracks;
}

TEST(Profiler, CountsTheFusedKernelsOfEachReplicaAndTileAndChangesNothing) {
  constexpr std::int64_t rows = 3001;
  for (const Strategy& strategy : {Strategy(OneDeviceStrategy()), two_replicas()}) {
    const std::vector<float> plain = trained(strategy, {20, 100, 3}, rows);
    const Profiler profiler(3);
    EXPECT_EQ(trained(strategy, {20, 100, 3}, rows), plain);
    EXPECT_EQ(profiler.steps(), 3);
    const OpProfile first_layer = total_of(profiler, "linear+relu");
    EXPECT_EQ(first_layer.shapes, "3001x20, 100x20, 100 -> 3001x100");
    EXPECT_NEAR(first_layer.flops, rows * (2.0 * 20 + 1) * 100, 1);
    EXPECT_NEAR(total_of(profiler, "outer_sum").flops, 2.0 * rows * (20 * 100 + 100 * 3), 1);
    EXPECT_EQ(total_of(profiler, "(optimizer)").calls, 1);
    EXPECT_NEAR(total_of(profiler).share, 1, 1e-9);
    EXPECT_THAT(profiler.table(), HasSubstr(first_layer.shapes));
  }
}

TEST(Profiler, TracesEveryRowOnce) {
  const Profiler profiler(1);
  trained(two_replicas(), {20, 100, 3}, 3001);
  std::map<std::string, std::vector<Json>> tracks = tracks_of(profiler);
  EXPECT_EQ(tracks.size(), 3);
  EXPECT_EQ(tracks["host"].at(0).at("args").at("step"), 2);  // The first built the program.
  std::int64_t next_row = 0;
  for (const char* replica : {"replica 0", "replica 1"}) {
    for (const Json& event : tracks[replica]) {
      if (event.at("name") == "linear+relu") {
        EXPECT_EQ(event.at("args").at("first_row"), next_row);
        next_row += event.at("args").at("rows").get<int>();
      }
    }
  }
  EXPECT_EQ(next_row, 3001);
  EXPECT_GT(total_of(profiler, "linear+relu").calls, 2);
}

TEST(Profiler, KeepsAnOpsNameAsTextAndGivesItItsTime) {
  const HostOp slow{.name = "</script>\"\\\x1b\xFF",
                    .kernel = [](const std::vector<Tensor>& inputs, const Tensor& output) {
                      std::this_thread::sleep_for(std::chrono::milliseconds(2));
                      output.copy_(inputs[0]);
                    }};
  Trainer trainer(perceptron({2, 1}), [&](const nn::Sequential& net, const Batch& batch) {
    return mse_loss(net(slow({batch[0]})), batch[1]);
  });
  const Profiler profiler;
  for (int step = 0; step < 3; ++step) {
    trainer.step({ones({4, 2}), ones({4, 1})});
  }
  EXPECT_GE(total_of(profiler, slow.name).seconds, 0.002);
  const std::string shown = R"(</script>"\\x1b\xff)";
  EXPECT_THAT(profiler.table(), HasSubstr(shown));
  const std::vector<Json> events = tracks_of(profiler)["replica 0"];
  EXPECT_EQ(std::count_if(events.begin(), events.end(),
                          [&](const Json& event) { return event.at("name") == shown; }),
            2);
}

TEST(Profiler, LeavesOutFailedStepsAndRefusesASecond) {
  Trainer trainer(perceptron({2, 1}), squared_error);
  trainer.step({ones({4, 2}), ones({4, 1})});
  const Profiler profiler(1);
  EXPECT_THROW(trainer.step({ones({4, 2}) * NAN, ones({4, 1})}), Error);
  EXPECT_THAT(profiler.table(), HasSubstr("No step was timed"));
  EXPECT_TRUE(tracks_of(profiler).empty());
  EXPECT_THAT([] { const Profiler second; },
              ThrowsMessage<Error>(HasSubstr("another is still timing")));
  trainer.step({ones({4, 2}), ones({4, 1})});
  EXPECT_EQ(profiler.steps(), 1);
  EXPECT_EQ(Profiler().steps(), 0);
  EXPECT_THAT([] { const Profiler none(0); }, ThrowsMessage<Error>(HasSubstr("Give 1 or more")));
}

}  // namespace
}  // namespace tensorlite::test
