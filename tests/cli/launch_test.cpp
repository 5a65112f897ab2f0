// The launcher, with shell scripts for jobs.

#include <set>

#include "launch/resources.h"
#include "launching.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

/// Each process's cores, threads and GPUs, as "01 t1 g2,3".
std::vector<std::string> shares(const cli::Hardware& hardware, const cli::LaunchOptions& options) {
  std::vector<std::string> all;
  for (const cli::Share& share : cli::share_out(hardware, options)) {
    std::string& text = all.emplace_back();
    for (const int core : share.cores) {
      text += std::to_string(core);
    }
    text += share.threads > 0 ? " t" + std::to_string(share.threads) : "";
    text += share.gpus ? " g" + *share.gpus : "";
  }
  return all;
}

TEST(Shares, KeepProcessesApart) {
  const cli::Hardware eight{{0, 4, 1, 5, 2, 6, 3, 7}, 8};
  EXPECT_THAT(shares(eight, {.workers = 2}), ElementsAre("0145", "2367"));
  EXPECT_THAT(shares(eight, {.workers = 2, .servers = 1}), ElementsAre("014", "256", "37 g"));
  EXPECT_THAT(shares(eight, {.servers = 2}), ElementsAre("0145 g", "2367 g"));
  EXPECT_THAT(shares({eight.cores, 2}, {.workers = 2}), ElementsAre("0145 t1", "2367 t1"));
  EXPECT_THAT(shares({{0, 1}, 2}, {.workers = 3, .servers = 1}),
              ElementsAre("0", "1", "0", "01 g"));
  const cli::Hardware four_gpus{{0, 1}, 2, {"4", "5", "6", "7"}};
  EXPECT_THAT(shares(four_gpus, {.workers = 2}), ElementsAre("0 g4,5", "1 g6,7"));
  EXPECT_THAT(shares(four_gpus, {.workers = 2, .gpus = 1}), ElementsAre("0 g4", "1 g5"));
  EXPECT_ERROR(shares(four_gpus, {.workers = 2, .gpus = 3}), "need 6 GPUs", "has 4");
}

using Launch = Launching;

TEST_F(Launch, GivesEachProcessItsPlace) {
  script(R"(echo $me $CUDA_VISIBLE_DEVICES $TENSORLITE_GPUS "$1"
            echo $TENSORLITE_TOKEN >token.$me
            echo $TENSORLITE_WORKER_HOSTS,$TENSORLITE_PS_HOSTS | tr , '\n' >hosts.$me
            grep Cpus_allowed_list /proc/self/status >cores.$me)");
  const std::string command = "launch --workers 2 --ps 1 --gpus 2 -- sh job '[a, b] --'";
  const std::string setup = "unset TENSORLITE_TOKEN && export CUDA_VISIBLE_DEVICES=7,5,3,1";
  const Outcome outcome = run(command, setup);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(lines_of(outcome.out),
              UnorderedElementsAre("worker0 7,5 2 [a, b] --", "[worker 1] worker1 3,1 2 [a, b] --",
                                   "[server 0] ps0 2 [a, b] --"));
  const std::vector<std::string> hosts = lines_of(await("hosts.worker0"));
  EXPECT_EQ(std::set(hosts.begin(), hosts.end()).size(), 3);
  EXPECT_EQ(await("hosts.ps0"), await("hosts.worker0"));
  EXPECT_EQ(await("cores.worker0") == await("cores.worker1"),
            cli::find_hardware({}).cores.size() == 1);
  const std::string token = await("token.worker0");
  EXPECT_EQ(token.size(), 33);
  EXPECT_EQ(await("token.ps0"), token);
  run(command, setup);
  EXPECT_NE(await("token.ps0"), token);
}

TEST_F(Launch, KeepsLinesWhole) {
  script(R"(printf a$me; printf b$me >&2; echo >half.$me; await half.worker0; await half.worker1
            echo A; seq 20000; printf B >&2)");
  const Outcome outcome = run("launch --workers 2 -- sh job");
  const std::vector<std::string> lines = lines_of(outcome.out);
  EXPECT_EQ(std::set(lines.begin(), lines.end()).size(), 40002);
  for (const char* line : {"aworker0A", "[worker 1] aworker1A", "20000", "[worker 1] 20000"}) {
    EXPECT_EQ(std::ranges::count(lines, line), 1) << line;
  }
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("\n[worker 0] bworker0B\n"), HasSubstr("\n[worker 1] bworker1B\n")));
  EXPECT_EQ(run("launch --workers 1 -- echo result >/dev/full").status, 1);
}

TEST_F(Launch, EndsWithTheFirstFailure) {
  script(R"([ $me = worker1 ] && await stubborn && exit 7
            trap '' TERM; echo $$ >stubborn; sleep 600)");
  const Outcome outcome = run("launch --workers 2 --grace 0.1 -- sh job");
  EXPECT_EQ(outcome.status, 7);
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("worker 1 exited with status 7"), HasSubstr("killing worker 0")));
  EXPECT_TRUE(is_gone(await("stubborn")));
}

TEST_F(Launch, RestartsEveryWorkerAsOftenAsAllowed) {
  script(R"(echo $TENSORLITE_RESTARTS $TENSORLITE_RESTARTS_LEFT >>log.$me
            [ $me = worker0 ] || [ $TENSORLITE_RESTARTS = 2 ] || kill -KILL $$)");
  EXPECT_EQ(run("launch --workers 2 --max-restarts 3 -- sh job").status, 0);
  EXPECT_EQ(await("log.worker0"), "0 3\n1 2\n2 1\n");
  const Outcome outcome = run("launch --workers 2 --max-restarts 1 -- sh job");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("worker 1 was ended by signal 9"));
}

TEST_F(Launch, GivesTheResultOnceThoughAWorkerIsKilledAfterIt) {
  script(R"([ $me = worker0 ] && echo result $TENSORLITE_RESTARTS && echo >printed && exit $1
            [ $TENSORLITE_RESTARTS = 1 ] || { await printed; kill -KILL $$; })");
  const Outcome outcome = run("launch --workers 2 --max-restarts 1 -- sh job 0");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "result 0\n");
  EXPECT_THAT(outcome.err, HasSubstr("[worker 0] result 1\n"));
  EXPECT_EQ(run("launch --workers 2 --max-restarts 1 -- sh job 1").out, "result 0\nresult 1\n");
}

TEST_F(Launch, DoesNotRestartWhatCannotWork) {
  for (const auto& [command, status] : {std::pair("tensorlite train --what", 2), {"./none", 127}}) {
    const Outcome outcome = run("launch --workers 1 --max-restarts 1 -- " + std::string(command));
    EXPECT_EQ(outcome.status, status);
    EXPECT_THAT(outcome.err, Not(HasSubstr("restarting")));
  }
}

TEST_F(Launch, WithServersRestartsOnlyWhatWasLost) {
  script(R"(echo $TENSORLITE_RESTARTS >>log.$me
            [ $me$TENSORLITE_RESTARTS = ps00 ] && kill -KILL $$
            [ $me = ps0 ] && echo >served
            await served
            [ $me = worker1 ] && echo $$ >lost && kill -KILL $$
            await lost; while kill -0 $(cat lost) 2>/dev/null; do sleep 0.01; done)");
  const Outcome outcome = run("launch --workers 2 --ps 1 --max-restarts 1 -- sh job");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(await("log.ps0") + await("log.worker0") + await("log.worker1"), "0\n1\n0\n0\n");
  EXPECT_THAT(outcome.err, HasSubstr("goes on without it"));
}

TEST_F(Launch, EndsThoughAWorkerIsStoppedWhenTheChiefHasFinished) {
  script(R"([ $me = worker1 ] && sh -c 'echo $$ >stopped; kill -STOP $$'
[ $me = ps0 ] || await stopped)");
  for (const std::string job : {"--workers 2 --ps 1", "--workers 2"}) {
    const Outcome outcome = run("launch " + job + " -- sh job", "rm -f stopped");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr("worker 1 is stopped"));
    EXPECT_TRUE(is_gone(await("stopped")));
  }
}

TEST_F(Launch, WithMinWorkersRestartsOneAloneUnlessTooFewAreLeft) {
  script(R"(echo $TENSORLITE_MIN_WORKERS $TENSORLITE_RESTARTS >>log.$me
[ $me = worker0 ] && echo >chief.$TENSORLITE_RESTARTS
await chief.0
[ $me$TENSORLITE_RESTARTS = worker10 ] && kill -KILL $$
[ $me = worker1 ] && echo >back
await back)");
  EXPECT_EQ(run("launch --workers 3 --min-workers 2 --max-restarts 1 -- sh job").status, 0);
  EXPECT_EQ(await("log.worker0") + await("log.worker1"), "2 0\n2 0\n2 1\n");
  script("[ $me = worker0 ] && exec sleep 600; kill -KILL $$");
  EXPECT_EQ(run("launch --workers 3 --min-workers 2 -- sh job").status, 1);
  EXPECT_EQ(run("launch --workers 3 --min-workers 4 -- true").status, 2);
}

TEST_F(Launch, PassesSignalsOnAndStopsServersLast) {
  script(R"(trap 'echo >user.$me' USR1
            trap 'echo $me >>ended; exit 3' INT TERM
            echo >ready.$me; while :; do sleep 0.01; done)");
  Command command(folder.path(), "launch --workers 1 --ps 1 --max-restarts 5 -- sh job");
  await("ready.worker0");
  await("ready.ps0");
  command.send(SIGUSR1);
  await("user.worker0");
  await("user.ps0");
  command.send(SIGINT);
  EXPECT_EQ(command.wait().status, 3);
  EXPECT_EQ(await("ended"), "worker0\nps0\n");
}

TEST_F(Launch, PassesASignalOnThoughNobodyReadsItsOutput) {
  script("trap 'echo yes >asked$1; exit' $1\nyes &\nsleep 0.3\necho yes >full$1\nwait");
  for (const int signal : {SIGTERM, SIGQUIT}) {
    const std::string number = std::to_string(signal);
    Command launcher(folder.path(), "launch --workers 1 -- sh job " + number + " >unread",
                     "rm -f unread && mkfifo unread && exec 7<>unread");
    await("full" + number);
    launcher.send(signal);
    EXPECT_EQ(await("asked" + number), "yes\n");
  }
}

TEST_F(Launch, LeavesNoProcessBehind) {
  script(R"(sleep 600 & echo $! >child.$1
            (setsid sh -c "echo \$\$ >daemon.$1; exec sleep 600" &)
            await daemon.$1; echo $PPID >watcher.$1; [ $1 = ends ] || wait)");
  for (const std::string how : {"ends", "killed", "watcher_killed"}) {
    Command command(folder.path(), "launch --workers 1 -- sh job " + how);
    const int watcher = std::stoi(await("watcher." + how));
    if (how == "killed") {
      command.send(SIGKILL);
    } else if (how == "watcher_killed") {
      kill(watcher, SIGKILL);
    }
    EXPECT_EQ(command.wait().status == 0, how == "ends");
    for (const std::string& pid : {await("child." + how), await("daemon." + how)}) {
      EXPECT_TRUE(how == "killed" ? eventually([&] { return is_gone(pid); }) : is_gone(pid)) << how;
    }
  }
}

TEST_F(Launch, RefusesBadFlagsAndAPortInUse) {
  for (const char* flags :
       {"--workers 2", "--workers 2 true", "-- true", "--workers 0 --ps 1 -- true",
        "--workers x -- true", "--workers 1 --nodes 2 -- true", "--workers 1 --node-rank 1 -- true",
        "--workers 1 --nodes 2 --chief 127.0.0.1:x -- true", "--workers 2 --port 65535 -- true"}) {
    const Outcome outcome = run(std::string("launch ") + flags);
    EXPECT_EQ(outcome.status, 2) << flags;
    EXPECT_NE(outcome.err, "") << flags;
  }
  const Port port;
  port.occupy();
  const Outcome outcome = run("launch --workers 1 --port " + port.number() + " -- true");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr(port.number()), HasSubstr("in use")));
}

TEST_F(Launch, AskingForAGpuThatIsNotThereIsAFailedRun) {
  for (const char* command : {"launch --workers 1 --gpus 1 -- true", "train --devices cuda:0"}) {
    const Outcome outcome = run(command, "export CUDA_VISIBLE_DEVICES=");
    EXPECT_EQ(outcome.status, 1) << command;
    EXPECT_THAT(outcome.err, HasSubstr("cuda:0"));
  }
}

}  // namespace
}  // namespace tensorlite::test
