// What a run has done is not lost: not to another run, to its folder or to a damaged file.

#include <tensorlite/core/ops.h>
#include <tensorlite/io/safetensors.h>
#include <tensorlite/train/profiler.h>
#include <tensorlite/train/report_page.h>

#include <nlohmann/json.hpp>

#include "estimator_support.h"
#include "support/files.h"
#include "support/matchers.h"
#include "support/process.h"
#include "support/tables.h"
#include "train/rows_in_all.h"

namespace tensorlite::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

constexpr fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
  }
  return names;
}

class KeptWork : public ::testing::Test {
 protected:
  TrainResult train(TrainOptions options = {}) {
    options.steps = options.steps.value_or(10);
    options.model_dir = folder;
    return model.train(houses(120), options);
  }

  /// Does `action` in the middle of a run.
  static TrainOptions meanwhile(std::function<void()> action) {
    return {.on_progress = [action = std::move(action)](const TrainProgress& now) {
      if (now.step == 5) {
        action();
      }
      return true;
    }};
  }

  void expect_saved_in(const fs::path& place) const {
    EXPECT_THAT(DNNRegressor::load(place).predict(houses(9)), IsExactly(model.predict(houses(9))));
  }

  static bool stop_at_4(const TrainProgress& now) { return now.step < 4; }

  TempDir root;
  fs::path folder = root / "m";
  DNNRegressor model{price_options()};
};

TEST_F(KeptWork, AnUnfinishedCheckpointIsReplacedOnlyOnRequest) {
  for (const bool has_model : {false, true}) {
    SCOPED_TRACE(has_model);
    ASSERT_TRUE(train({.seed = has_model ? 1 : 0, .on_progress = stop_at_4}).stopped);
    const std::string checkpoint = read_file(folder / "checkpoint.ckpt");
    EXPECT_ERROR(train({.on_progress = stop_at_4}), "has not finished", "--resume", "--overwrite");
    EXPECT_ERROR(train(), "has not finished");
    EXPECT_TRUE(read_file(folder / "checkpoint.ckpt") == checkpoint);
    EXPECT_THAT(train({.overwrite = true}).rows_per_replica, AreInAll(600));
    EXPECT_THAT(names_in(folder), UnorderedElementsAre("model.json", "model.safetensors"));
  }
  EXPECT_ERROR(train({.resume = true, .overwrite = true}), "Give one");
  write_file(folder / "checkpoint.ckpt", "of a later version, for all we know");
  EXPECT_ERROR(train(), "--overwrite");
}

TEST_F(KeptWork, TheCheckpointOfAFinishedRunIsInNobodysWay) {
  train({.checkpoint_every = 5});
  EXPECT_TRUE(fs::exists(folder / "checkpoint.ckpt"));
  train({.seed = 1, .checkpoint_every = 5});
  // Once it goes further, it holds what the model lacks.
  const auto stop = [](const TrainProgress& now) { return now.step < 12; };
  train({.steps = 20, .seed = 1, .resume = true, .on_progress = stop});
  EXPECT_ERROR(train(), "has not finished");
}

TEST_F(KeptWork, TheCheckpointOfAFinishedRunGoesWithItsModel) {
  DNNRegressor other(price_options());
  other.train(houses(120), {.steps = 10, .seed = 1});
  train({.checkpoint_every = 5});
  DNNRegressor::load(folder).save(folder);
  EXPECT_TRUE(fs::exists(folder / "checkpoint.ckpt"));
  other.save(folder);
  EXPECT_THAT(names_in(folder), UnorderedElementsAre("model.json", "model.safetensors"));

  ASSERT_TRUE(train({.on_progress = stop_at_4}).stopped);
  other.save(folder);
  EXPECT_THAT(train({.resume = true}).rows_per_replica, AreInAll(360));
}

TEST_F(KeptWork, AWorkingFolderThatIsGoneIsNamedAsTheCause) {
  train();
  const fs::path before = fs::current_path();
  fs::create_directory(root / "gone");
  fs::current_path(root / "gone");
  fs::remove(root / "gone");
  EXPECT_ERROR(model.save("m"), "the working folder is gone");
  fs::current_path(before);
}

TEST_F(KeptWork, APredictionCanBeEndedBetweenItsBlocks) {
  model.train(houses(120));
  const Table many = houses(20000);
  int blocks = 0;
  const PredictOptions ending{.on_block = [&] { throw Error(std::to_string(++blocks) + " done"); }};
  EXPECT_ERROR(model.predict(many, ending), "1 done");
  EXPECT_ERROR(model.predict_interval(many, 0.9, ending), "2 done");
  static_cast<void>(model.predict_interval(many, 0.9, {.on_block = [&] { ++blocks; }}));
  EXPECT_EQ(blocks, 5);
}

TEST_F(KeptWork, AStoppedRunNeedNotMakeAModel) {
  EXPECT_TRUE(train({.on_progress = stop_at_4, .keep_stopped_model = false}).stopped);
  EXPECT_FALSE(model.is_trained());
  EXPECT_THAT(train({.resume = true}).rows_per_replica, AreInAll(360));
}

TEST_F(KeptWork, NamesThatAppearDuringTrainingDoNotStopTheSave) {
  train(meanwhile([&] {
    fs::create_directory(folder / ".ipynb_checkpoints");
    write_file(folder / ".nfs0000001", "");
    write_file(folder / "notes.txt", "mine");
  }));
  expect_saved_in(folder);
  EXPECT_ERROR(train(), "notes.txt");
  fs::remove(folder / "notes.txt");
  train({.seed = 1, .on_progress = stop_at_4});
  write_file(folder / "notes.txt", "mine");
  train({.seed = 1, .resume = true});
  expect_saved_in(folder);
  EXPECT_EQ(read_file(folder / "notes.txt"), "mine");
}

TEST_F(KeptWork, AFolderThatIsRemovedDuringTrainingIsMadeAgain) {
  train(meanwhile([&] { fs::remove_all(folder); }));
  expect_saved_in(folder);
}

TEST_F(KeptWork, AModelThatCannotBeSavedInItsFolderIsSavedBeside) {
  EXPECT_ERROR(train(meanwhile([&] { write_file(folder / "model.json", "mine"); })), "model.json",
               "m.rescued-");
  EXPECT_EQ(read_file(folder / "model.json"), "mine");
  fs::remove(folder / "model.json");
  EXPECT_EQ(train({.resume = true}).examples_per_s, 0);  // The checkpoint came first.
  ASSERT_EQ(names_in(root.path()).size(), 2);
  expect_saved_in(root / std::ranges::max(names_in(root.path())));
}

TEST_F(KeptWork, AModelIsSavedThoughThereIsNoRoomForItsCheckpoint) {
  model = DNNRegressor({.target = "price", .hidden_units = {128, 128}});
  train();
  const FileSizeLimit limit(2 * fs::file_size(folder / "model.safetensors"));
  std::string warning;
  train(
      {.seed = 1, .resume = true, .on_warning = [&](const std::string& said) { warning = said; }});
  expect_saved_in(folder);
  EXPECT_THAT(warning, ::testing::HasSubstr("not its last checkpoint"));
}

TEST_F(KeptWork, OneRunAtATimeHoldsAFolder) {
  DNNRegressor other(price_options());
  other.train(houses(50), {.steps = 1});
  train(meanwhile([&] {
    EXPECT_ERROR(other.train(houses(50), {.steps = 1, .model_dir = root / "m/../m/"}),
                 "another run");
    EXPECT_ERROR(other.save(folder), "another run");
  }));
  expect_saved_in(folder);
  write_file(folder / ".run.lock", "");  // As a killed run leaves it.
  train({.seed = 1});
  EXPECT_THAT(names_in(folder), UnorderedElementsAre("model.json", "model.safetensors"));
}

TEST_F(KeptWork, ARunThatFailsLeavesNoFolderBehind) {
  folder /= "a/b";
  EXPECT_ERROR(train({.learning_rate = 1e30}), "learning rate");
  EXPECT_THAT(names_in(root.path()), ElementsAre());
}

TEST_F(KeptWork, SavingAgainKeepsModesAndLinks) {
  train();
  fs::create_directory(root / "store");
  for (const char* name : {"model.json", "model.safetensors"}) {
    fs::rename(folder / name, root / "store" / name);
    fs::create_symlink(fs::path("../store") / name, folder / name);
    fs::permissions(folder / name, owner_only);
  }
  train({.seed = 1, .checkpoint_every = 5});
  expect_saved_in(root / "store");
  EXPECT_THAT(names_in(root / "store"), UnorderedElementsAre("model.json", "model.safetensors"));
  for (const char* name : {"model.json", "model.safetensors", "checkpoint.ckpt"}) {
    EXPECT_EQ(fs::status(folder / name).permissions(), owner_only) << name;
  }
  EXPECT_TRUE(fs::is_symlink(folder / "model.json") &&
              fs::is_symlink(folder / "model.safetensors"));

  fs::permissions(root / "store/model.safetensors", fs::perms::owner_read);
  model.save(root / "store");
  EXPECT_EQ(fs::status(root / "store/model.safetensors").permissions(), fs::perms::owner_read);
  fs::create_symlink("store/new", root / "dangling");
  save_safetensors(root / "dangling", {});
  EXPECT_TRUE(fs::is_symlink(root / "dangling") && fs::exists(root / "store/new"));
}

TEST_F(KeptWork, NoOutputReplacesAFileOfAnotherKind) {
  const TrainResult result = train();
  const Profiler profiler;
  const std::vector<std::function<void(const std::string&)>> writers = {
      [&](const std::string& path) { model.export_onnx(path); },
      [&](const std::string& path) { save_report(path, model, result); },
      [&](const std::string& path) { profiler.save_trace(path); },
      [&](const std::string& path) { save_safetensors(path, {}); }};
  for (std::size_t index = 0; index < writers.size(); ++index) {
    SCOPED_TRACE(index);
    for (const char* name : {"data.csv", "data", "data.json"}) {
      EXPECT_ERROR(writers[index](root.write(name, "x,y\n1,2\n")), name, "left as it is");
      EXPECT_EQ(read_file(root / name), "x,y\n1,2\n");
    }
    if (index > 0) {
      EXPECT_ERROR(writers[index](root / "own"), "left as it is");
    }
    writers[index](root.write("own", ""));
    writers[index](root / "own");
  }
}

TEST_F(KeptWork, NoFlippedBitInTheDescriptionChangesAPrediction) {
  train();
  const std::string whole = read_file(folder / "model.json");
  const Tensor expected = model.predict(houses(9));
  std::size_t refused = 0;
  for (std::size_t at = 0; at < whole.size(); at += 3) {
    std::string damaged = whole;
    damaged[at] = static_cast<char>(damaged[at] ^ 1 << at % 4);
    write_file(folder / "model.json", damaged);
    try {
      EXPECT_THAT(DNNRegressor::load(folder).predict(houses(9)), IsExactly(expected)) << at;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("model.json"));
      ++refused;
    }
  }
  EXPECT_GT(refused, whole.size() / 4);
  // As a formatter, or Git on Windows, may leave it.
  write_file(folder / "model.json", nlohmann::json::parse(whole).dump() + "\r\n");
  expect_saved_in(folder);
}

TEST_F(KeptWork, ADescriptionPastTheLimitsIsRefusedBeforeAnythingIsBuilt) {
  train();
  const nlohmann::json whole = nlohmann::json::parse(read_file(folder / "model.json"));
  const auto load_with = [&](const char* list, std::size_t entries) {
    nlohmann::json changed = whole;
    changed[list] = nlohmann::json(entries, whole[list][0]);
    write_file(folder / "model.json", changed.dump());
    return DNNRegressor::load(folder);
  };
  EXPECT_ERROR(load_with("networks", 33), "model.json", "32 networks");
  EXPECT_ERROR(load_with("hidden_units", 1025), "model.json", "1024 hidden layers");
  std::string lists = "[";
  while (lists.size() < 3 << 20) {
    lists += "[],";
  }
  write_file(folder / "model.json", lists);
  EXPECT_ERROR(DNNRegressor::load(folder), "1048576 lists and objects");
  write_file(folder / "model.json", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_ERROR(DNNRegressor::load(folder), "git lfs pull");
  EXPECT_ERROR(DNNRegressor({.target = "y", .hidden_units = std::vector<std::int64_t>(1025, 1)}),
               "at most 1024");
}

TEST(ManyClasses, ArePredictedAndScoredInBlocksOfBoundedSize) {
  constexpr int classes = 300;
  const auto table = [](int rows) {
    return Table{{"x", column_of(rows, [](int row) { return row % classes + noise(1, row); })},
                 {"y", column_of(rows, [](int row) { return row % classes; })}};
  };
  DNNClassifier model({.target = "y", .hidden_units = {4}});
  model.train(table(3 * classes), {.steps = 20});
  const Table rows = table(9000);
  const Tensor whole = model.predict_proba(rows);
  std::int64_t next = 0;
  model.predict_in_blocks(rows, [&](std::int64_t first, const Tensor& block) {
    EXPECT_EQ(first, next);
    EXPECT_LE(block.numel(), 1 << 21);
    next += block.size(0);
    EXPECT_TRUE(equal(block, whole.slice(0, first, next)));
  });
  EXPECT_EQ(next, rows.rows());
  EXPECT_THAT(model.predict(rows), IsExactly(argmax(whole, 1)));
  const Tensor truth = rows.to_tensor({"y"}).to(int64);
  EXPECT_NEAR(model.evaluate(rows).log_loss, -mean(log(gather(whole, 1, truth))).item(), 1e-9);
}

/// The first release wrote both folders, with this model and table: one run that was stopped at
/// step 2,210 of 2,860, and the same run unbroken.
TEST_F(KeptWork, ARunOfTheFirstReleaseIsProtectedAndGivesAModel) {
  const fs::path golden = source_path("tests/train/golden");
  const Table table = read_csv(golden / "runs-v1.csv");
  model = DNNRegressor({.target = "price", .hidden_units = {4}});
  fs::copy(golden / "unfinished-v1", folder);
  EXPECT_ERROR(model.train(table, {.model_dir = folder}), "has not finished");
  std::vector<std::string> warnings;
  TrainOptions resuming{
      .model_dir = folder, .resume = true, .on_warning = [&](const std::string& warning) {
        warnings.push_back(warning);
      }};
  EXPECT_EQ(model.train(table, resuming).steps, 2210);
  EXPECT_THAT(warnings, ::testing::Contains(::testing::HasSubstr("the recipe has changed")));
  EXPECT_TRUE(read_file(folder / "checkpoint.ckpt") ==
              read_file(golden / "unfinished-v1/checkpoint.ckpt"));
  const DNNRegressor finished = DNNRegressor::load(golden / "finished-v1");
  EXPECT_GT(DNNRegressor::load(folder).summary().networks, 5);
  EXPECT_GT(DNNRegressor::load(folder).evaluate(table).r2, finished.evaluate(table).r2 - 0.15);

  // A finished model is never replaced by one of a part of the networks.
  resuming.model_dir = root / "beside";
  model.train(table, {.steps = 1, .model_dir = resuming.model_dir});
  fs::copy(golden / "unfinished-v1/checkpoint.ckpt", resuming.model_dir);
  EXPECT_ERROR(model.train(table, resuming), "the recipe has changed", "would replace");
  resuming.model_dir = root / "whole";
  fs::copy(golden / "finished-v1", resuming.model_dir);
  model.train(table, resuming);
  EXPECT_THAT(model.predict(table), IsExactly(finished.predict(table)));

  fs::copy(golden / "finished-v1", root / "finished");
  EXPECT_EQ(model.train(table, {.steps = 1, .model_dir = root / "finished"}).steps, 1);
}

/// Twenty steps of the same model on the same table.
TEST_F(KeptWork, AFinishedRunOfVersionTwoGoesFurther) {
  const fs::path golden = source_path("tests/train/golden");
  const Table table = read_csv(golden / "runs-v1.csv");
  model = DNNRegressor({.target = "price", .hidden_units = {4}});
  fs::copy(golden / "finished-v2", folder);
  const TrainResult result = model.train(table, {.steps = 25, .model_dir = folder, .resume = true});
  EXPECT_THAT(result.rows_per_replica, AreInAll(5 * table.rows()));

  fs::copy(golden / "finished-v2", root / "finished");
  EXPECT_EQ(model.train(table, {.steps = 1, .model_dir = root / "finished"}).steps, 1);
}

}  // namespace
}  // namespace tensorlite::test
