// Real jobs on loopback, started in each of the ways that a user can.

#include <list>
#include <nlohmann/json.hpp>

#include "launching.h"
#include "support/tables.h"
#include "train/estimator_support.h"

namespace tensorlite::test {
namespace {

using Json = nlohmann::json;
using ::testing::HasSubstr;

const std::string conformance = "--gtest_color=no --gtest_filter=Conformance.Holds";
const std::string fit = "train line.csv --test seven.csv --target y --hidden 8 --steps 50 --json ";

class Started : public Launching {
 protected:
  Started() {
    std::string line = "x,y\n";
    for (int x = 0; x < 101; ++x) {
      line += std::to_string(x % 10) + ',' + std::to_string(x % 10 * 3 + 1) + '\n';
    }
    folder.write("line.csv", line);
    // Counting the first row twice would show.
    folder.write("seven.csv", "x,y\n1,104\n2,7\n3,10\n4,13\n5,16\n6,19\n7,22\n");
  }

  static Json result(const Outcome& outcome) {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(std::ranges::count(outcome.out, '\n'), 1) << outcome.out;
    return Json::parse(outcome.out);
  }

  void expect_as_alone(const Json& report, const std::string& strategy) {
    EXPECT_EQ(report["strategy"], strategy);
    EXPECT_EQ(report["test_rows"], 7);
    EXPECT_GT(report["cluster"]["bytes_sent"], 0);
    const Json alone = result(run(fit));
    EXPECT_EQ(report["fingerprint"], alone["fingerprint"]);
    EXPECT_EQ(report["metrics"], alone["metrics"]);
  }

  /// Starts a worker with each of the settings, in order.
  void expect_conforming(const std::vector<std::string>& settings) {
    std::list<Command> workers;
    for (const std::string& setting : settings) {
      workers.emplace_back(folder.path(), conformance, "export " + setting, "every_worker");
    }
    for (Command& worker : workers) {
      const Outcome outcome = worker.wait();
      EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
      EXPECT_THAT(outcome.out, HasSubstr("PASSED  ] 1 test"));
    }
  }

  std::array<Port, 3> ports;
};

/// Each way of starting is tried with one size here, and with all three by scripts/soak-workers.
int worker_count(int usual) {
  const char* const asked = std::getenv("TEST_WORKER_COUNT");
  return asked != nullptr ? std::stoi(asked) : usual;
}

TEST_F(Started, ByMpirunTheWorkersConform) {
  if (std::system("command -v mpirun.openmpi >/dev/null") != 0) {
    GTEST_SKIP() << "needs Open MPI's mpirun";
  }
  const std::string count = std::to_string(worker_count(2));
  const Outcome outcome = Command(folder.path(),
                                  "mpirun.openmpi --allow-run-as-root --oversubscribe -n " + count +
                                      ' ' + program_path("every_worker") + ' ' + conformance,
                                  "unset MASTER_ADDR MASTER_PORT", "/usr/bin/env")
                              .wait();
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.out, ::testing::ContainsRegex("(PASSED  . 1 test.*){" + count + '}'));
}

TEST_F(Started, ByTfConfigTheWorkersConform) {
  const std::list<Port> others(worker_count(3) - 1);
  Json jobs = {{"chief", Json::array({ports[0].text()})}};
  for (const Port& port : others) {
    jobs["worker"].push_back(port.text());
  }
  const auto config = [&](const char* type, std::size_t index) {
    const Json task = {{"type", type}, {"index", index}};
    return "TF_CONFIG='" + Json{{"cluster", jobs}, {"task", task}}.dump() + "'";
  };
  std::vector<std::string> settings;
  while (settings.size() < others.size()) {
    settings.push_back(config("worker", settings.size()));
  }
  settings.push_back(config("chief", 0));
  expect_conforming(settings);
}

TEST_F(Started, ByHandTheWorkersConform) {
  const int count = worker_count(2);
  const std::string job = "WORLD_SIZE=" + std::to_string(count) +
                          " MASTER_ADDR=localhost MASTER_PORT=" + ports[0].number();
  std::vector<std::string> settings(count, job);
  for (int index = 0; index < count; ++index) {
    settings[index].append(" RANK=").append(std::to_string(count - 1 - index));
  }
  expect_conforming(settings);
}

TEST_F(Started, TheDefaultRunSavesTheSameFilesOnAnyHardware) {
  folder.write("houses.csv", csv_text(houses(1500)));
  const auto files_of = [&](const std::string& start, const std::string& flags) {
    std::filesystem::remove_all(folder / "M");
    const Json report = result(run(start +
                                   "train houses.csv --target price --ignore dear --hidden 16 "
                                   "--batch-size 256 --model-dir M --json " +
                                   flags));
    return report["fingerprint"].get<std::string>() +
           read_file(folder / "M" / "model.safetensors") + read_file(folder / "M" / "model.json");
  };
  const std::string expected = files_of("", "--threads 1");
  EXPECT_TRUE(files_of("", "--devices cpu:0,cpu:1,cpu:2") == expected);
  EXPECT_TRUE(files_of("launch --workers 3 -- tensorlite ", "") == expected);
  EXPECT_TRUE(files_of("launch --workers 2 --ps 1 -- tensorlite ", "") == expected);
}

TEST_F(Started, TheEstimatorsFirstLayerIsCompressedLikeTheOthers) {
  const std::string diamonds =
      "launch --workers 2 -- tensorlite train " + source_path("data/diamonds.csv").string() +
      " --target price --steps 100 --test-fraction 0 --json --compression ";
  const double exact = result(run(diamonds + "none"))["cluster"]["bytes_sent"];
  EXPECT_LT(result(run(diamonds + "powersgd"))["cluster"]["bytes_sent"], 0.15 * exact);
}

TEST_F(Started, WorkersWhoseTestRowsDifferAreRefused) {
  folder.write("test0.csv", "x,y\n1,4\n2,7\n");
  folder.write("test1.csv", "x,y\n3,4\n2,7\n");
  script("exec " + program_path("tensorlite") +
         " train line.csv --target y --steps 5 --test test$TENSORLITE_TASK_ID.csv");
  const Outcome outcome = run("launch --workers 2 -- sh job");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("test data"));
}

TEST_F(Started, AWorkerThatDiffersIsRefusedAndTheRightOneTakesItsPlace) {
  const auto as_rank = [&](int rank) {
    return "export WORLD_SIZE=2 MASTER_PORT=" + ports[0].number() + " RANK=" + std::to_string(rank);
  };
  const std::string command = fit + "--strategy multi-worker ";
  folder.write("other.csv", read_file(folder / "line.csv") + "1,4\n");
  Command chief(folder.path(), command, as_rank(0));
  for (const auto& [stray, cause] : std::vector<std::pair<std::string, std::string>>{
           {command + "--seed 1", "the seed is 0 on worker 0 and 1"},
           {command + "--learning-rate 0.1", "the learning rate"},
           {command + "--compression bfloat16", "the compression"},
           {command + "--ignore x", "column"},
           {"train other.csv" + command.substr(command.find(" --test")), "training rows"}}) {
    const Outcome outcome = run(stray, as_rank(1));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
  EXPECT_EQ(run(command, as_rank(1)).status, 0);
  const Outcome outcome = chief.wait();
  EXPECT_THAT(outcome.err, HasSubstr("refused a worker: the seed"));
  expect_as_alone(result(outcome), "multi-worker");
}

TEST_F(Started, AChiefThatCannotStartTellsItsWorkers) {
  folder.write("full", "");
  const std::string job = "export WORLD_SIZE=2 MASTER_PORT=" + ports[0].number();
  const std::string command = fit + "--strategy multi-worker --model-dir full";
  Command chief(folder.path(), command, job + " RANK=0");
  EXPECT_THAT(run(command, job + " RANK=1").err, HasSubstr("cannot save a model there"));
  EXPECT_THAT(chief.wait().err, HasSubstr("cannot save a model there"));
}

TEST_F(Started, ByLaunchEachTestRowCountsOnce) {
  const Json report = result(run("launch --workers 3 -- tensorlite " + fit + "--model-dir M"));
  expect_as_alone(report, "multi-worker");
  EXPECT_EQ(report["cluster"]["workers"], 3);
  const double rmse = result(run("evaluate M seven.csv --json"))["metrics"]["rmse"];
  EXPECT_NEAR(report["metrics"]["rmse"], rmse, rmse * 1e-6);
}

TEST_F(Started, ByTheJobFlagsAServerNeedsNoData) {
  const std::string hosts = " --ps_hosts=" + ports[0].text() + " --worker_hosts " +
                            ports[1].text() + ',' + ports[2].text();
  Command chief(folder.path(), fit + "--job_name=worker --task_id=0" + hosts);
  Command other(folder.path(), fit + "--job_name worker --task_id 1" + hosts);
  Command server(folder.path(), "train --job_name=ps --task_id=0 --gpus=4" + hosts);
  expect_as_alone(result(chief.wait()), "parameter-server");
  for (const Outcome& outcome : {other.wait(), server.wait()}) {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.out, "");
  }
}

TEST_F(Started, TheBenchmarksWorkersEndTogether) {
  if (!std::filesystem::exists(program_path("train_step"))) {
    GTEST_SKIP() << "needs the benchmarks";
  }
  const Json report =
      result(run("launch --workers 3 -- train_step --workload mlp-small --seconds 0.1 "
                 "--compression bfloat16"));
  EXPECT_EQ(report["workers"], 3);
  EXPECT_EQ(report["compression"], "bfloat16");
}

TEST_F(Started, OnTwoNodesOnlyALauncherWithTheTokenGetsIn) {
  script("echo $TENSORLITE_TOKEN >token.$me");
  folder.write("secret", "right\n");
  const auto node = [&](const std::string& flags) {
    return "launch --nodes 2 --workers 1 --chief " + ports[0].text() + flags + " -- sh job";
  };
  Command first(folder.path(), node(""), "export TENSORLITE_TOKEN=right");
  for (const char* setup : {"export TENSORLITE_TOKEN=wrong", "unset TENSORLITE_TOKEN"}) {
    EXPECT_THAT(run(node(" --node-rank 1"), setup).err, HasSubstr("has another token"));
  }
  EXPECT_FALSE(std::filesystem::exists(folder / "token.worker0"));
  EXPECT_EQ(run(node(" --node-rank 1 --token-file secret")).status, 0);
  EXPECT_EQ(first.wait().status, 0);
  EXPECT_EQ(await("token.worker1"), "right\n");
}

TEST_F(Started, OneTlsSettingCoversTheLaunchersAndTheWorkers) {
  for (const std::string files :
       {"-keyout own.key -out own.pem", "-keyout other.key -out other.pem"}) {
    const std::string request =
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj "
        "/CN=a "
        "-addext subjectAltName=IP:127.0.0.1 " +
        files;
    ASSERT_EQ(Command(folder.path(), request, "true", "/usr/bin/env").wait().status, 0);
  }
  const auto node = [&](const std::string& flags) {
    return "launch --nodes 2 --workers 1 --tls-certificate own.pem --tls-key own.key --chief " +
           ports[0].text() + flags + " -- tensorlite " + fit;
  };
  Command first(folder.path(), node(" --tls-authority own.pem"));
  EXPECT_THAT(run(node(" --node-rank 1 --tls-authority other.pem")).err,
              HasSubstr("TLS with node 0"));
  EXPECT_EQ(run(node(" --node-rank 1 --tls-authority own.pem")).status, 0);
  expect_as_alone(result(first.wait()), "multi-worker");
  const std::string job = "export WORLD_SIZE=2 MASTER_PORT=" + ports[1].number();
  const std::string train = fit + "--strategy multi-worker --tls-authority ";
  const Command chief(folder.path(), train + "own.pem --tls-certificate own.pem --tls-key own.key",
                      job + " RANK=0");
  EXPECT_THAT(run(train + "other.pem", job + " RANK=1").err, HasSubstr("TLS with worker 0"));
}

TEST_F(Started, ByMpichOrTorchrunTheWorkersHaveTheBitsOfOneProcess) {
  const std::string train =
      ' ' + program_path("tensorlite") + ' ' + fit + "--strategy multi-worker";
  const std::string torchrun =
      source_path("tests/onnx/with-pytorch").string() +
      " -m torch.distributed.run --nproc-per-node 2 --no-python --master-port " + ports[0].number();
  std::string missing;
  for (const std::string& starter : {std::string("mpirun.mpich -n 2"), torchrun}) {
    const Outcome outcome =
        Command(folder.path(), starter + train, "unset MASTER_ADDR MASTER_PORT", "/usr/bin/env")
            .wait();
    if (outcome.status == 127 || outcome.status == 77) {
      missing += starter + '\n';
    } else {
      expect_as_alone(result(outcome), "multi-worker");
    }
  }
  if (!missing.empty()) {
    GTEST_SKIP() << "could not run " << missing;
  }
}

TEST_F(Started, BySlurmsScriptEachNodeHasAWorkerAndAServer) {
  // Stand-ins for Slurm's two commands, with both nodes on loopback.
  folder.write("scontrol", "#!/bin/sh\nprintf '127.0.0.1\\n127.0.0.1\\n'\n");
  folder.write("srun",
               "#!/bin/sh\nshift; SLURM_NODEID=1 \"$@\" & SLURM_NODEID=0 \"$@\" && wait $!\n");
  const std::string setup =
      "chmod +x scontrol srun && export PATH=$PWD:" + program_path("") +
      ":$PATH SLURM_JOB_NODELIST=n SLURM_JOB_NUM_NODES=2 SERVERS=1 PORT=" + ports[0].number();
  const Json report = result(
      Command(folder.path(), "tensorlite " + fit, setup, source_path("deploy/slurm.sh")).wait());
  expect_as_alone(report, "parameter-server");
  EXPECT_EQ(report["cluster"]["servers"], 2);
}

}  // namespace
}  // namespace tensorlite::test
