#include <gmock/gmock.h>
#include <tensorlite/data/csv.h>

#include <csignal>
#include <numeric>
#include <random>
#include <thread>

#include "command_fixture.h"

namespace tensorlite::test {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

TEST_F(Cli, PicturesLeaveTheModelAsItIs) {
  json(train_price + "--steps 100 --model-dir plain");
  const Json report =
      json(train_price +
           "--steps 100 --model-dir M --report M.html --tensorboard logs --profile --trace t.json");
  EXPECT_EQ(weights("M"), weights("plain"));
  EXPECT_THAT(report["profile"].dump(), HasSubstr("linear+relu"));
  EXPECT_THAT(read_file(folder / "M.html"),
              AllOf(HasSubstr("predicted price"), HasSubstr("Means of 50 steps")));
  EXPECT_GT(Json::parse(read_file(folder / "t.json"))["traceEvents"].size(), 500);
  EXPECT_THAT(read_file(*fs::directory_iterator(folder / "logs")), HasSubstr("loss/train"));
  EXPECT_THAT(run(train_price + "--steps 9 --profile").out, HasSubstr("GFLOP/s  op"));
}

TEST_F(Cli, ThePageHasTheWarningsThatWerePrinted) {
  folder.write("gaps.csv", "x,y\n1,2\n2,\n3,6\n4,9\n");
  const std::string warning = "skipped 1 row that had no target";
  EXPECT_THAT(run("train gaps.csv --target y --test-fraction 0 --steps 1 --report p.html").err,
              HasSubstr(warning));
  EXPECT_THAT(read_file(folder / "p.html"), AllOf(HasSubstr(warning), HasSubstr("has no score")));
}

TEST_F(Cli, ResumingAFinishedRunKeepsItsPictures) {
  const std::string command =
      train_price +
      "--steps 30 --model-dir M --resume --tensorboard logs --report logs/page --trace logs/trace";
  json(command);
  const std::string first = read_file(folder / "logs/page") + read_file(folder / "logs/trace");
  EXPECT_THAT(run(command).err, HasSubstr("left as it was"));
  EXPECT_EQ(read_file(folder / "logs/page") + read_file(folder / "logs/trace"), first);
}

TEST_F(Cli, PicturesThatCannotBeWrittenAreRefusedBeforeTraining) {
  const std::string endless = train_price + "--steps 1000000000 --model-dir M ";
  EXPECT_THAT(refusal(endless + "--report no/page.html"), HasSubstr("cannot write"));
  EXPECT_THAT(refusal("compare houses.csv --target price --report no/page.html"),
              HasSubstr("cannot write"));
  EXPECT_THAT(refusal(endless + "--tensorboard x --report x"), HasSubstr("not a regular file"));
  EXPECT_THAT(refusal(endless + "--trace ."), HasSubstr("not a regular file"));
  EXPECT_THAT(refusal(endless + "--report ./houses.csv", 2), HasSubstr("would replace the data"));
  EXPECT_THAT(refusal(endless + "--report M/page.html", 2), HasSubstr("only the model"));
  EXPECT_THAT(refusal(endless + "--report a --trace a", 2), HasSubstr("the same file"));
  EXPECT_THAT(refusal(endless + "--tensorboard houses.csv"), HasSubstr("cannot create"));
}

TEST_F(Cli, TrainEvaluateAndPredictAgree) {
  const Json report = json(train_price + "--test houses.csv --epochs 30 --model-dir M");
  EXPECT_EQ(report["task"], "regression");
  EXPECT_EQ(report["train_rows"], 400);
  EXPECT_EQ(report["steps"], 30 * 7);
  EXPECT_EQ(report["rows_per_replica"].size(), report["replicas"]);
  EXPECT_NEAR(report["examples_per_s"].get<double>() * report["seconds"].get<double>(), 12000, 1);
  EXPECT_GE(report["time"][report["bound"].get<std::string>()], 0.25);
  const Json scores = json("evaluate M houses.csv");
  EXPECT_EQ(scores["rows"], 400);
  EXPECT_EQ(scores["metrics"], report["metrics"]);
  const Numbers predicted = predictions("houses.csv");
  const Table table = houses(400);
  double total = 0;
  for (int row = 0; row < 400; ++row) {
    total += std::abs(predicted.at(row) - table.column("price").numbers()[row]);
  }
  EXPECT_NEAR(total / 400, scores["metrics"]["mae"], 1e-12);
}

TEST_F(Cli, TrainSaysWhereItsTimeWent) {
  const Json report = json(train_price + "--steps 9 --devices cpu:0,cpu:1");
  EXPECT_EQ(report["devices"], Json({"cpu:0", "cpu:1"}));
  EXPECT_GT(report["gflops"], 0);
  EXPECT_GT(report["peak_gflops"], 0);
  EXPECT_TRUE(report["advice"].is_array());
  EXPECT_TRUE(report.at("choice").is_null());
  EXPECT_THAT(run(train_price + "--steps 9").out,
              AllOf(HasSubstr("Time: input "), HasSubstr("GFLOP/s")));
}

TEST_F(Cli, CompareTrainsTheSameModelInEveryWay) {
  // The clusters' processes get these words again.
  fs::copy_file(folder / "houses.csv", folder / "it's $a file");
  const std::string flags = " --target price --ignore dear --hidden 16,16 --steps 12 --seed 3";
  const double loss = json("train houses.csv" + flags)["train_loss"];
  const Json result = json(R"(compare "it's \$a file" --no-sweep --devices cpu:2,cpu:0)" + flags);
  EXPECT_EQ(result["steps"], 12);
  EXPECT_EQ(result["sweep"].size(), 0);
  const Json& candidates = result["candidates"];
  std::vector<std::string> strategies;
  for (const Json& candidate : candidates) {
    strategies.push_back(candidate["strategy"]);
    if (!candidate["error"].is_null()) {
      EXPECT_THAT(candidate["error"].get<std::string>(), HasSubstr("TENSORLITE_WITH_CLUSTER"));
      continue;
    }
    EXPECT_NEAR(candidate["train_loss"], loss, 1e-4 * loss) << candidate;
    EXPECT_FALSE(candidate["devices"].empty());
    EXPECT_GT(candidate["examples_per_s"], 0);
    EXPECT_LE(candidate["examples_per_s"], candidates[result["best"].get<int>()]["examples_per_s"]);
  }
  EXPECT_THAT(strategies,
              ::testing::IsSupersetOf({"single", "mirrored", "multi-worker", "parameter-server"}));
}

TEST_F(Cli, CompareSweepsOverWidthsAndBatchSizes) {
  const Json result = json(
      "compare houses.csv --target price --test-fraction 0.9 --hidden 4 --steps 2 --threads 1 "
      "--strategy mirrored --devices cpu:0,cpu:1 --report page.html");
  const std::string winner = result["candidates"][result["best"].get<int>()]["strategy"];
  EXPECT_THAT(read_file(folder / "page.html"),
              AllOf(HasSubstr("with the strategy " + winner), HasSubstr("<h2>Loss"),
                    HasSubstr("predicted price"), HasSubstr("<h2>Where the time went"),
                    HasSubstr("<h2>Candidates")));
  ASSERT_EQ(result["sweep"].size(), 3 * 2);
  EXPECT_EQ(result["sweep"][5]["width"], 512);
  EXPECT_EQ(result["sweep"][5]["batch_size"], 40);
  EXPECT_GT(result["sweep"][5]["examples_per_s"][1], 0);
}

TEST_F(Cli, CompareSaysWhyACandidateCannotRun) {
  const std::string flags = " --target price --steps 2 --no-sweep --strategy multi-worker";
  const Json result = json("compare /dev/stdin <houses.csv --devices cuda:99" + flags);
  ASSERT_EQ(result["candidates"].size(), 3);
  EXPECT_THAT(result["candidates"][1]["error"].get<std::string>(), HasSubstr("cuda:99"));
  EXPECT_THAT(result["candidates"][2]["error"].get<std::string>(), HasSubstr("cannot read"));
  EXPECT_EQ(result["best"], 0);
}

TEST_F(Cli, CompareRefusesWhatTrainRefuses) {
  EXPECT_THAT(refusal("compare houses.csv", 2), HasSubstr("--target"));
  EXPECT_THAT(refusal("compare houses.csv --target prise"), HasSubstr("'prise'"));
  EXPECT_THAT(refusal("compare houses.csv --target price --model-dir M", 2),
              HasSubstr("model-dir"));
}

TEST_F(Cli, HoldsOutAFifthOrNothing) {
  EXPECT_EQ(json(train_price + "--steps 2")["test_rows"], 80);
  EXPECT_TRUE(json(train_price + "--steps 2 --test-fraction 0").at("metrics").is_null());
  EXPECT_THAT(run(train_price + "--steps 2").out, AllOf(HasSubstr("rmse"), HasSubstr("2 steps")));
}

TEST_F(Cli, PredictsClassesForEveryRowWithColumnsInAnyOrder) {
  const Json report = json("train houses.csv --target dear --ignore price --model-dir M");
  EXPECT_GT(report["metrics"]["auc"], 0.98);
  folder.write("new.csv", "town,note,age,size\nwest,?,,1.9\n,,,\nnorth,x,0,0.1\n");
  const Table table = parse_csv(run("predict M new.csv").out);
  ASSERT_EQ(table.rows(), 3);
  EXPECT_EQ(table.column("prediction").text(0), "yes");
  EXPECT_GT(table.column("probability_no").numbers()[2], 0.9);
  folder.write("short.csv", "town,age,sise\nwest,1,1\n");
  EXPECT_THAT(refusal("predict M short.csv"), AllOf(HasSubstr("'size'"), HasSubstr("'sise'")));
}

TEST_F(Cli, InspectAndDevicesDescribe) {
  folder.write("t.csv", "a,zip\n1,01\n,02\n4,01\n");
  const Json columns = json("inspect --categorical zip t.csv")["columns"];
  EXPECT_EQ(columns[0]["mean"], 2.5);
  EXPECT_EQ(columns[0]["missing"], 1);
  EXPECT_EQ(columns[1]["kind"], "categorical");
  EXPECT_EQ(columns[1]["categories"], 2);
  EXPECT_EQ(json("inspect t.csv --no-header --categorical column_1,column_2")["rows"], 4);
  EXPECT_THAT(run("inspect t.csv").out, HasSubstr("mean 2.5"));
  EXPECT_GE(json("devices")["devices"][0]["cores"], 1);
}

TEST_F(Cli, BadUsageIsStatus2AndBadDataStatus1) {
  for (const char* flags : {"--steps 0",          "--steps 1 --epochs 1",
                            "--dropout 1",        "--dropout nan",
                            "--hidden 8,x",       "--resume",
                            "--strategy fast",    "--devices gpu",
                            "--optimizer lion",   "--what",
                            "--learning-rate -1", "--test houses.csv --test-fraction 0.1",
                            "--ignore price",     "--strategy single --devices cpu:0,cpu:1",
                            "--model-dir ''",     "--precision half",
                            "--gpu-memory 2",     "--gpu-memory -1GiB",
                            "--gpus=x",           "--gpus=1 --devices cpu:0",
                            "--job_name=ps",      "--peer-timeout 0"}) {
    EXPECT_NE(refusal(train_price + flags, 2), "");
  }
  EXPECT_THAT(refusal("train houses.csv", 2), HasSubstr("--target is required"));
  EXPECT_THAT(refusal(train_price + "--worker_hosts=127.0.0.1:5,127.0.0.1:5"),
              HasSubstr(":5,127.0.0.1:6"));
  EXPECT_THAT(refusal(train_price + "--token-file absent"), HasSubstr("absent"));
  EXPECT_THAT(refusal("", 2), HasSubstr("predict"));
  EXPECT_THAT(run("train --help").out, HasSubstr("--checkpoint-every"));
  EXPECT_THAT(refusal("train houses.csv --target prise"), HasSubstr("'price'"));
  EXPECT_THAT(refusal(train_price + "--model-dir ."), HasSubstr("houses.csv"));
  EXPECT_THAT(refusal("evaluate M houses.csv"), HasSubstr("no model"));
  EXPECT_THAT(refusal("devices >/dev/full"), HasSubstr("standard output"));
}

TEST_F(Cli, AKilledRunResumesToTheSameBits) {
  const Json whole = json(train_price + "--model-dir whole");
  const std::string resumable = train_price + "--model-dir M --checkpoint-every 5 --resume";
  const unsigned seed = std::random_device()();
  SCOPED_TRACE(seed);
  std::mt19937 random(seed);
  for (int round = 0; round < 3; ++round) {
    const Command killed_at_the_end(folder.path(), resumable);
    await("M/checkpoint.ckpt");
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 100'000));
  }
  const Json resumed = json(resumable);
  EXPECT_EQ(resumed["steps"], whole["steps"]);
  const auto rows_of = [](const Json& report) {
    const std::vector<std::int64_t> each = report["rows_per_replica"];
    return std::reduce(each.begin(), each.end());
  };
  EXPECT_LT(rows_of(resumed), rows_of(whole));
  EXPECT_TRUE(weights("M") == weights("whole"));
}

TEST_F(Cli, ASignalWritesALastCheckpoint) {
  const std::string resume_until = train_price + "--model-dir M --resume --steps ";
  for (const int signal : {SIGINT, SIGTERM}) {
    fs::remove_all(folder / "M");
    Command command(folder.path(),
                    train_price + "--steps 1000000000 --model-dir M --checkpoint-every 997");
    await("M/checkpoint.ckpt");
    command.send(signal);
    const Outcome outcome = command.wait();
    ASSERT_EQ(outcome.status, 1);
    const std::string step =
        std::to_string(std::stol(outcome.err.substr(outcome.err.rfind("step ") + 5)));
    const Json report = json(resume_until + step);
    EXPECT_EQ(report["examples_per_s"], 0);
  }
}

TEST_F(Cli, AFailedWriteKeepsTheLastCheckpointAndModel) {
  const std::string command = train_price + "--model-dir M --checkpoint-every 5 --resume --steps ";
  json(command + "10");
  const std::string before = read_file(folder / "M/checkpoint.ckpt") + weights("M");
  const Outcome outcome = Command(folder.path(), command + "20", "ulimit -f 4").wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("checkpoint.ckpt"), HasSubstr("cannot write")));
  EXPECT_TRUE(read_file(folder / "M/checkpoint.ckpt") + weights("M") == before);
  EXPECT_EQ(json(command + "20")["steps"], 20);
}

/// Files that broke other tools.
}  // namespace
}  // namespace tensorlite::test
