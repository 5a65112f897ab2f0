// The launchers of several nodes, with shell scripts for jobs.

#include <gmock/gmock.h>

#include <csignal>

#include "cli/launching.h"

namespace tensorlite::test {
namespace {

using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

class Nodes : public Launching {
 protected:
  std::string node(int rank, const std::string& flags, int nodes = 2) {
    return "launch --nodes " + std::to_string(nodes) + " --node-rank " + std::to_string(rank) +
           " --chief " + port.text() + ' ' + flags + " -- sh job";
  }

  Port port;
};

TEST_F(Nodes, MeetDespiteStrangersAndRestartTogether) {
  script(R"(echo $me $TENSORLITE_RESTARTS; echo $TENSORLITE_WORKER_HOSTS >hosts.$me
            [ $me$TENSORLITE_RESTARTS != worker20 ])");
  Command first(folder.path(), node(0, "--workers 1 --max-restarts 1"));
  const cli::Descriptor silent = port.call("");
  port.call("GET / HTTP/1.0\r\n\r\n");
  EXPECT_THAT(run(node(1, "--workers 1", 3)).err, HasSubstr("the number of nodes is 2 on node 0"));
  const Outcome second = run(node(1, "--workers 2"));
  EXPECT_EQ(second.status, 0) << second.err;
  EXPECT_THAT(lines_of(second.out),
              UnorderedElementsAre("[worker 1] worker1 0", "[worker 2] worker2 0",
                                   "[worker 1] worker1 1", "[worker 2] worker2 1"));
  const Outcome outcome = first.wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "worker0 0\nworker0 1\n");
  EXPECT_EQ(await("hosts.worker0"), await("hosts.worker2"));
}

TEST_F(Nodes, NeedATokenBeyondLoopback) {
  port.occupy();  // So that nothing listens even once it may.
  const std::string launch = "launch --nodes 2 --workers 1 --chief ";
  const auto error_of = [&](const std::string& host, const std::string& flags) {
    return run(launch + host + ':' + port.number() + flags + " -- true", "unset TENSORLITE_TOKEN")
        .err;
  };
  EXPECT_THAT(error_of("0.0.0.0", ""), HasSubstr("TENSORLITE_TOKEN"));
  EXPECT_THAT(error_of("0.0.0.0", " --node-rank 1"), HasSubstr("TENSORLITE_TOKEN"));
  EXPECT_THAT(error_of("LOCALHOST", ""), HasSubstr("TENSORLITE_TOKEN"));  // A name for loopback.
  EXPECT_THAT(error_of("0.0.0.0", " --insecure"), HasSubstr("in use"));
}

TEST_F(Nodes, EndWhenALauncherIsLost) {
  script("echo $$ >pid.$me; exec sleep 600");
  for (const int lost : {0, 1}) {
    std::array<Command, 2> nodes = {Command(folder.path(), node(0, "--workers 1")),
                                    Command(folder.path(), node(1, "--workers 1"))};
    const std::array pids = {await("pid.worker0"), await("pid.worker1")};
    nodes[lost].send(SIGKILL);
    const Outcome outcome = nodes[1 - lost].wait();
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, ::testing::ContainsRegex(lost == 0 ? "node 0 .* is lost"
                                                                : "lost the launcher of node 1"));
    EXPECT_TRUE(eventually([&] { return is_gone(pids[0]) && is_gone(pids[1]); }));
    remove(folder / "pid.worker0");
    remove(folder / "pid.worker1");
  }
}

TEST_F(Nodes, SayWhomTheyGaveUpOn) {
  EXPECT_THAT(run(node(0, "--workers 1 --start-timeout 0.1", 3)).err,
              HasSubstr("node 1, node 2 did not start"));
  const Outcome outcome = run(node(1, "--workers 1 --start-timeout 0.1"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("node 0 (" + port.text() + ") did not answer"));
}

TEST_F(Nodes, WithMinWorkersGoOnWithoutOneAndTakeInItsSuccessor) {
  script("echo $TENSORLITE_MIN_WORKERS >$me.$TENSORLITE_RESTARTS; await worker1.1");
  Command first(folder.path(), node(0, "--workers 1 --min-workers 1"));
  Command second(folder.path(), node(1, "--workers 1"));
  EXPECT_EQ(await("worker1.0"), "1\n");
  second.send(SIGKILL);
  EXPECT_EQ(run(node(1, "--workers 1")).status, 0);
  const Outcome outcome = first.wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("node 1. The job goes on without it"));
}

}  // namespace
}  // namespace tensorlite::test
