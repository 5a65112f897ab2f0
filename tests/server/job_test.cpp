// Jobs of real processes, over gRPC.

#include "cli/launching.h"
#include "server/models.h"
#include "strategy/server/client.h"

namespace tensorlite::test {
namespace {

using ::testing::HasSubstr;

class ServerJob : public Launching {
 protected:
  void launch(int servers, int workers, const std::string& task) {
    const Outcome outcome = run(detail::text("launch --ps {} --workers {} -- {} {}", servers,
                                             workers, program_path("server_job"), task));
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  }

  [[nodiscard]] std::unique_ptr<Command> start(const std::string& program, const std::string& words,
                                               const char* job, int task,
                                               const std::string& setup = "true") const {
    return std::make_unique<Command>(
        folder.path(),
        detail::text("{} --job_name={} --task_id={} --ps_hosts={},{} --worker_hosts={},{}", words,
                     job, task, ports[0].text(), ports[1].text(), ports[2].text(), ports[3].text()),
        setup, program);
  }

  /// In the order of `ports`.
  [[nodiscard]] std::vector<std::unique_ptr<Command>> start_all(
      const std::string& program, const std::string& words,
      const std::string& setup = "true") const {
    std::vector<std::unique_ptr<Command>> all(4);
    for (int index = 3; index >= 0; --index) {
      all[index] = start(program, words, index < 2 ? "ps" : "worker", index % 2, setup);
    }
    return all;
  }

  /// Returns what the chief printed.
  static std::string expect_success(const std::vector<std::unique_ptr<Command>>& all) {
    std::string printed;
    for (const auto& command : all) {
      const Outcome outcome = command->wait();
      EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
      printed = command == all[2] ? outcome.out : printed;
    }
    return printed;
  }

  /// The command's arguments, for a job that takes a second or so.
  [[nodiscard]] std::string train(int steps = 300) const {
    std::string rows = "x,y\n";
    for (int row = 0; row < 200; ++row) {
      rows += detail::text("{},{}\n", row, 2 * row);
    }
    folder.write("line.csv", rows);
    return detail::text(
        "train line.csv --target y --steps {} --batch-size 16 --hidden 8 --threads 1 --json "
        "--model-dir model --checkpoint-every 10 --resume",
        steps);
  }

  std::array<Port, 4> ports;
};

TEST_F(ServerJob, ConformsOnOneServerAndThreeWorkers) { launch(1, 3, "conform"); }

TEST_F(ServerJob, ConformsOnTwoAndTwoStartedByTheClassicFlags) {
  expect_success(start_all("server_job", "conform"));
}

TEST_F(ServerJob, ConformsWithFourGpusToAWorkerOnTheStandIn) {
  if (!std::filesystem::exists(program_path("server_job_standin"))) {
    GTEST_SKIP() << "this build has no stand-in for CUDA";
  }
  // scripts/soak-servers runs every scenario.
  expect_success(start_all("server_job_standin", "conform 6 --gpus=4"));
}

TEST_F(ServerJob, TrafficAndMemoryFollowTheBatchAndNotTheTable) { launch(2, 2, "table"); }

TEST_F(ServerJob, TrainsAParameterFarAboveTheLimitOnMessages) { launch(1, 2, "wide"); }

TEST_F(ServerJob, RefusesTheChildOfAForkAndGoesOn) { launch(1, 2, "fork"); }

TEST_F(ServerJob, FinishesWhenAServerIsKilledAndStartedAgain) {
  auto all = start_all("tensorlite", train());
  await("model/checkpoint.ckpt");
  all[0]->send(SIGKILL);
  ASSERT_EQ(all[0]->wait().status, -SIGKILL);
  all[0] = start("tensorlite", train(), "ps", 0);
  const std::string printed = expect_success(all);
  EXPECT_THAT(printed, HasSubstr("\"steps\":300"));
  EXPECT_THAT(printed, HasSubstr("took up the checkpoint"));
}

TEST_F(ServerJob, TheOtherWorkersFailWhenTheChiefIsInterrupted) {
  const auto all = start_all("tensorlite", train(1'000'000));
  await("model/checkpoint.ckpt");
  all[2]->send(SIGTERM);
  EXPECT_THAT(all[2]->wait().err, HasSubstr("--resume"));
  const Outcome other = all[3]->wait();
  EXPECT_EQ(other.status, 1);
  EXPECT_THAT(other.err, HasSubstr("the chief was interrupted"));
  EXPECT_EQ(all[0]->wait().status, 0);
  EXPECT_EQ(all[1]->wait().status, 0);
}

TEST_F(ServerJob, ASignalToEveryProcessStillLeavesACheckpointOfTheLastStep) {
  const auto all = start_all("tensorlite", train(1'000'000));
  await("model/checkpoint.ckpt");
  for (const auto& process : all) {
    process->send(SIGTERM);
  }
  EXPECT_THAT(all[2]->wait().err, HasSubstr("The checkpoint is saved"));
  EXPECT_EQ(all[0]->wait().status, -SIGTERM);
  EXPECT_EQ(all[1]->wait().status, -SIGTERM);
}

TEST_F(ServerJob, GoesOnWhileItRefusesWhatDoesNotBelong) {
  const std::string words = train();
  const char* const token = "export TENSORLITE_TOKEN=right";
  const auto all = start_all("tensorlite", words, token);
  await("model/checkpoint.ckpt");
  all[2]->send(SIGSTOP);  // So that the job lasts for as long as this takes.

  EXPECT_THAT(start("tensorlite", words, "worker", 1, "export TENSORLITE_TOKEN=wrong")->wait().err,
              HasSubstr("another token"));
  EXPECT_THAT(start("tensorlite", words, "ps", 0, token)->wait().err, HasSubstr("port is in use"));
  ports[0].call("GET / HTTP/1.1\r\n\r\n");
  const auto answer_to = [&](std::size_t bytes) {
    const auto line = detail::open_line({}, "ipv4:" + ports[0].text(), {"127.0.0.1", 1});
    line->send(detail::draft(0, std::vector<std::byte>(bytes)));
    const detail::Message reply = line->await([] { return true; });
    return reply ? reply->head.text() : "no reply";
  };
  EXPECT_THAT(answer_to(detail::most_message_bytes - 8), HasSubstr("Run one build everywhere"));
  EXPECT_EQ(answer_to(detail::most_message_bytes + 1), "no reply");
  all[2]->send(SIGCONT);
  EXPECT_THAT(expect_success(all), HasSubstr("\"steps\":300"));
}

TEST_F(ServerJob, UsesTlsAndChecksTheServersCertificate) {
  for (const std::string name : {"own", "other"}) {
    const std::string request = detail::text(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN={0} "
        "-addext subjectAltName=IP:127.0.0.1 -keyout {0}.key -out {0}.pem",
        name);
    ASSERT_EQ(Command(folder.path(), "openssl " + request, "true", "/usr/bin/env").wait().status,
              0);
  }
  const std::string words =
      train() + " --tls-certificate own.pem --tls-key own.key --tls-authority ";
  const auto all = start_all("tensorlite", words + "own.pem");
  await("model/checkpoint.ckpt");
  all[2]->send(SIGSTOP);
  EXPECT_THAT(start("tensorlite", words + "other.pem", "worker", 1)->wait().err,
              HasSubstr("TLS with"));
  EXPECT_THAT(start("tensorlite", train() + " --start-timeout 0.2", "worker", 1)->wait().err,
              HasSubstr("both or neither use TLS"));
  all[2]->send(SIGCONT);
  EXPECT_THAT(expect_success(all), HasSubstr("\"steps\":300"));
}

TEST_F(ServerJob, AServerListensBeyondLoopbackOnlyWithAToken) {
  // The port is taken, so that nothing listens even once the server is allowed to.
  ports[0].occupy();
  StrategyOptions options{
      .cluster = Cluster{{ports[1].text()}, {"0.0.0.0:" + ports[0].number()}, "ps", 0}};
  EXPECT_ERROR(ParameterServerStrategy(options).serve(), "TENSORLITE_TOKEN", "--insecure");
  options.insecure = true;
  EXPECT_ERROR(ParameterServerStrategy(options).serve(), "port is in use");
  options.insecure = false;
  options.token = "secret";
  EXPECT_ERROR(ParameterServerStrategy(options).serve(), "port is in use");
  EXPECT_ERROR(trainer_for(Recommender(), ParameterServerStrategy(options)), "call serve()");
}

}  // namespace
}  // namespace tensorlite::test
