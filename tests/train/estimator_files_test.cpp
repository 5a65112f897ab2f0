#include <sys/wait.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <unistd.h>

#include <clocale>
#include <nlohmann/json.hpp>

#include "estimator_support.h"
#include "support/files.h"
#include "support/matchers.h"
#include "tables/estimator/model_guard.h"
#include "train/rows_in_all.h"

namespace tensorlite::test {
namespace {

namespace fs = std::filesystem;

DNNRegressor trained(const TrainOptions& options, const DNNOptions& what = explicit_options()) {
  DNNRegressor model(what);
  model.train(houses(120), options);
  return model;
}

std::string model_bytes(const fs::path& folder) {
  return read_file(folder / "model.json") + read_file(folder / "model.safetensors");
}

void replace_in_file(const fs::path& path, const std::string& old, const std::string& fresh) {
  std::string text = read_file(path);
  write_file(path, text.replace(text.find(old), old.size(), fresh));
}

TEST(ModelFolder, LoadingGivesTheSamePredictions) {
  const TempDir folder;
  const DNNRegressor regressor = trained({});
  regressor.save(folder / "a/b");
  EXPECT_THAT(DNNRegressor::load(folder / "a/b").predict(houses(50, 1)),
              IsExactly(regressor.predict(houses(50, 1))));
  DNNClassifier classifier(dear_options());
  classifier.train(houses(120), {.model_dir = folder / "a/b"});
  EXPECT_EQ(saved_task(folder / "a/b"), Task::classification);
  EXPECT_THAT(DNNClassifier::load(folder / "a/b").predict_proba(houses(50, 1)),
              IsExactly(classifier.predict_proba(houses(50, 1))));
  EXPECT_ERROR(DNNRegressor::load(folder / "a/b"), "DNNClassifier::load");
}

TEST(ModelFolder, Version1StillLoads) {
  const fs::path golden = source_path("tests/train/golden");
  const Table expected = read_csv(golden / "estimator-v1.csv");
  EXPECT_THAT(DNNRegressor::load(golden / "regressor-v1").predict(expected),
              IsCloseTo(expected.to_tensor({"prediction"}, float64).flatten(), 1e-4));
  EXPECT_THAT(DNNClassifier::load(golden / "classifier-v1").predict_proba(expected),
              IsCloseTo(expected.to_tensor({"no", "yes"}, float64), 1e-4));
  const DNNRegressor quantiles = DNNRegressor::load(golden / "quantiles-v1");
  EXPECT_THAT(quantiles.predict(expected),
              IsCloseTo(expected.to_tensor(quantiles.outputs(), float64), 1e-4));
}

/// It has trees, free text, ids, a trend and an exposure. Its checkpoint is of the last fit's end.
TEST(ModelFolder, Version3StillLoadsAndResumes) {
  const fs::path golden = source_path("tests/train/golden");
  const Table later = read_csv(golden / "claims-v3.csv");
  const Tensor expected = later.to_tensor({"prediction"}, float64).flatten();
  const DNNRegressor model = DNNRegressor::load(golden / "claims-v3");
  EXPECT_THAT(model.predict(later), IsCloseTo(expected, 1e-4));
  EXPECT_THAT(model.predict_interval(later).upper,
              IsCloseTo(later.to_tensor({"upper"}, float64).flatten(), 1e-4));
  EXPECT_GT(model.summary().trees, 0);

  const TempDir folder;
  fs::copy(golden / "claims-v3/checkpoint.ckpt", folder.path());
  DNNRegressor resumed({.target = "claims",
                        .hidden_units = {2},
                        .loss = RegressionLoss::poisson,
                        .exposure_column = "years"});
  const TrainResult result =
      resumed.train(read_csv(golden / "claims.csv"),
                    {.model_dir = folder.path(), .resume = true, .test_fraction = 0.2});
  EXPECT_EQ(result.examples_per_s, 0);
  EXPECT_THAT(resumed.predict(later), IsCloseTo(expected, 1e-3));
}

TEST(ModelFolder, TreesThatDoNotFitTheModelAreRefused) {
  const auto refusal = [](const char* field, const nlohmann::json& value, const char* words) {
    const TempDir folder;
    fs::copy(source_path("tests/train/golden/claims-v3"), folder.path());
    nlohmann::json json = nlohmann::json::parse(read_file(folder / "model.json"));
    json[nlohmann::json::json_pointer(field)] = value;
    folder.write("model.json", detail::with_checksum(json));
    EXPECT_ERROR(DNNRegressor::load(folder.path()), words);
  };
  refusal("/trees/depth", 60, "depth");
  refusal("/trees/slots/0", 1000, "an input of the trees");
  refusal("/trees/slots", {0}, "trees.inputs");
  refusal("/trends/0/slot", -1, "a trend");
  refusal("/exposure_column", "", "the exposure");
}

TEST(ModelFolder, DamagedAndNewerFilesAreRefused) {
  const TempDir folder;
  const DNNRegressor model = trained({.steps = 3});
  const auto refused_after = [&](const auto& damage, const std::vector<std::string>& words) {
    model.save(folder.path());
    damage();
    EXPECT_TRUE(throws_error([&] { static_cast<void>(DNNRegressor::load(folder.path())); }, words));
  };
  const auto edit = [&](const char* old, const char* fresh) {
    return [&, old, fresh] { replace_in_file(folder / "model.json", old, fresh); };
  };
  for (const char* name : {"model.json", "model.safetensors"}) {
    refused_after([&] { fs::resize_file(folder / name, fs::file_size(folder / name) - 9); },
                  {name, "truncated"});
  }
  refused_after(edit("\"version\": 3", "\"version\": 4"), {"version 4", "Upgrade"});
  refused_after(edit("\"version\": 3", "\"version\": 1"), {"model.json", "checksum"});
  refused_after(edit("\"checksum\"", "\"other\""), {"model.json", "checksum"});
  // A checksum that fits does not make a model valid.
  const auto forge = [&](const char* old, const char* fresh) {
    return [&, old, fresh] {
      edit(old, fresh)();
      folder.write("model.json",
                   detail::with_checksum(nlohmann::json::parse(read_file(folder / "model.json"))));
    };
  };
  refused_after(forge("\"buckets\": 5", "\"buckets\": 6"), {"layers.0.weight"});
  refused_after(forge("\"buckets\": 5", "\"buckets\": 0"), {"model.json", "damaged"});
  refused_after(forge("\"median\"", "\"mode\""), {"model.json", "median"});
  refused_after(
      [&] {
        std::string bytes = read_file(folder / "model.safetensors");
        bytes.back() ^= 1;
        folder.write("model.safetensors", bytes);
      },
      {"model.safetensors", "damaged"});
  EXPECT_ERROR(DNNRegressor::load(folder / "none"), "does not exist");
}

TEST(ModelFolder, OtherPeoplesFilesAreLeftAlone) {
  for (const char* name : {"notes.txt", "model.json", "model.safetensors"}) {
    const TempDir folder;
    folder.write(name, "mine");
    EXPECT_ERROR(trained({.steps = 1}).save(folder.path()), name, "empty folder");
    EXPECT_ERROR(trained({.model_dir = folder / name}), "not a folder");
    EXPECT_EQ(read_file(folder / name), "mine");
  }
}

TEST(ModelFolder, ASaveCutShortLeavesOneWholeModel) {
  const TempDir root;
  const DNNRegressor old = trained({.steps = 3, .model_dir = root / "m"});
  const DNNRegressor fresh = trained({.steps = 9, .model_dir = root / "fresh"});
  const auto loaded = [&] { return DNNRegressor::load(root / "m").predict(houses(5)); };
  fs::copy(root / "fresh/model.safetensors", root / "m/model.safetensors.next");
  EXPECT_THAT(loaded(), IsExactly(old.predict(houses(5))));
  root.write("m/model.json", read_file(root / "fresh/model.json"));
  EXPECT_THAT(loaded(), IsExactly(fresh.predict(houses(5))));
  old.save(root / "m");
  EXPECT_THAT(loaded(), IsExactly(old.predict(houses(5))));
  EXPECT_FALSE(fs::exists(root / "m/model.safetensors.next"));
}

TEST(ModelFolder, ARunThatDivergesKeepsTheSavedModel) {
  const TempDir folder;
  DNNRegressor model = trained({.steps = 3, .model_dir = folder.path()}, price_options());
  const std::string before = model_bytes(folder.path());
  const Tensor predictions = model.predict(houses(5));
  for (const std::int64_t steps : {1, 50}) {
    EXPECT_ERROR(model.train(houses(120),
                             {.steps = steps, .learning_rate = 1e30, .model_dir = folder.path()}),
                 "step ", "learning rate");
  }
  EXPECT_TRUE(model_bytes(folder.path()) == before);
  EXPECT_THAT(model.predict(houses(5)), IsExactly(predictions));
}

TEST(ModelFolder, TheHostsLocaleChangesNothing) {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  const TempDir root;
  const auto run = [&](const char* name) {
    const Table table = parse_csv("x,y\n0.5,1000.25\n1.5,2000.75\n2.5,3000.5\n");
    DNNRegressor({.target = "y"}).train(table, {.steps = 9, .model_dir = root / name});
    return DNNRegressor::load(root / name).predict(table);
  };
  const Tensor expected = run("plain");
  const std::locale previous = std::locale::global({std::locale(), new DecimalComma});
  std::setlocale(LC_ALL, "de_DE.UTF-8");  // Where it is not installed, only C++'s is German.
  const std::string hosts = std::setlocale(LC_ALL, nullptr);
  const Tensor got = run("german");
  EXPECT_EQ(std::setlocale(LC_ALL, nullptr), hosts);
  std::locale::global(previous);
  EXPECT_THAT(got, IsExactly(expected));
  EXPECT_TRUE(model_bytes(root / "german") == model_bytes(root / "plain"));
}

TEST(ModelFolder, AForkedChildLoadsAndPredicts) {
  const TempDir folder;
  const Table table = houses(600);
  DNNOptions wide = price_options();
  wide.hidden_units = {512, 512};
  const Strategy two = MirroredStrategy({.devices = {"cpu:0", "cpu:1"}});
  const Tensor expected =
      trained({.steps = 5, .strategy = two, .model_dir = folder.path()}, wide).predict(table);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(equal(DNNRegressor::load(folder.path()).predict(table), expected) ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(Resume, ARunStoppedAgainAndAgainEndsWithTheSameBits) {
  for (const std::optional<std::int64_t> steps : {std::optional<std::int64_t>(), {500}}) {
    const TempDir root;
    DNNOptions what = explicit_options();
    what.dropout = 0.1;
    DNNRegressor model(what);
    // So high a rate makes the patience of some settings run out.
    TrainOptions options{
        .steps = steps, .learning_rate = 0.1, .model_dir = root / "whole", .test_fraction = 0.2};
    const TrainResult whole = model.train(houses(120), options);
    EXPECT_EQ(whole.learnt_rows, steps ? 96 : 120);
    options.model_dir = root / "pieces";
    options.resume = true;
    options.on_progress = [](const TrainProgress& now) { return now.step % 130 != 0; };
    int stops = 0;
    while (model.train(houses(120), options).stopped) {
      ASSERT_LT(++stops, 100);
    }
    EXPECT_EQ(stops, whole.steps / 130);
    const TrainResult again = model.train(houses(120), options);
    EXPECT_EQ(again.steps, whole.steps);
    EXPECT_EQ(again.loss, whole.loss);
    EXPECT_TRUE(model_bytes(root / "pieces") == model_bytes(root / "whole"));
  }
}

TEST(Resume, ThreeReplicasResumeOnOne) {
  const TempDir folder;
  TrainOptions options{.steps = 40, .optimizer = "sgd", .strategy = OneDeviceStrategy()};
  const Tensor expected = trained(options).predict(houses(20));
  options.model_dir = folder.path();
  options.resume = true;
  TrainOptions first = options;
  first.strategy = MirroredStrategy({.devices = {"cpu:0", "cpu:1", "cpu:2"}});
  first.on_progress = [](const TrainProgress& now) { return now.step < 20; };
  trained(first);
  DNNRegressor model(explicit_options());
  EXPECT_THAT(model.train(houses(120), options).rows_per_replica, AreInAll(1200));
  EXPECT_THAT(model.predict(houses(20)), IsCloseTo(expected, 1e-4, 1e-4));
}

TEST(Resume, AnotherRunIsRefusedByName) {
  const TempDir folder;
  TrainOptions options{.steps = 10, .model_dir = folder.path(), .resume = true};
  trained(options, price_options());
  DNNOptions other = price_options();
  other.hidden_units = {4};
  EXPECT_ERROR(trained(options, other), "hidden", "16,16 in the checkpoint and 4 now");
  other = price_options();
  other.ignore = {};
  EXPECT_ERROR(trained(options, other), "column 'dear' is not used in the checkpoint");
  other.ignore = {"dear", "age"};
  EXPECT_ERROR(trained(options, other), "column 'age' is numeric in the checkpoint");
  EXPECT_ERROR(DNNRegressor(price_options()).train(houses(120, 1), options), "the data");
  options.steps = 5;
  EXPECT_ERROR(trained(options, price_options()), "at step 10");
  options.steps = 15;
  EXPECT_EQ(DNNRegressor(price_options()).train(houses(120), options).steps, 15);
}

TEST(Resume, Version1StillResumes) {
  const TempDir folder;
  fs::copy(source_path("tests/train/golden/regressor-v1.ckpt"), folder / "checkpoint.ckpt");
  DNNRegressor model(explicit_options());
  const TrainResult result =
      model.train(houses(120), {.steps = 12, .model_dir = folder.path(), .resume = true});
  EXPECT_THAT(result.rows_per_replica, AreInAll(120));  // Steps 11 and 12 alone.
}

}  // namespace
}  // namespace tensorlite::test
