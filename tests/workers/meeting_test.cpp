// Workers as threads of this process, each with its own connections.

#include <gmock/gmock.h>
#include <linux/filter.h>

#include <future>
#include <latch>
#include <set>

#include "cli/launching.h"
#include "strategy/cluster/workers/group.h"
#include "strategy/control/addresses.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

using detail::Control;
using detail::Group;
using detail::Job;
using ::testing::HasSubstr;

class Meeting : public ::testing::Test {
 protected:
  Job job(int task, int count = 2) {
    Job made{.workers = std::vector<detail::Address>(count),
             .servers = {},
             .task = task,
             .source = "test",
             .options = {}};
    made.workers[0] = {"127.0.0.1", std::stoi(port.number())};
    made.options.on_message = [this](const std::string& message) {
      const std::lock_guard lock(mutex_);
      said_ += message + '\n';
    };
    return made;
  }

  bool hears(const std::string& words) {
    return eventually([&] {
      const std::lock_guard lock(mutex_);
      return said_.find(words) != std::string::npos;
    });
  }

  /// Gives the error that `work` ends with, or "".
  static std::future<std::string> start(std::function<void()> work) {
    return std::async(std::launch::async, [work = std::move(work)]() -> std::string {
      try {
        work();
        return "";
      } catch (const Error& error) {
        return error.what();
      }
    });
  }

  static std::future<std::string> start_worker(const Job& own) {
    return start([own] { Group(own).wait_for_all("testing"); });
  }

  Port port;

 private:
  std::mutex mutex_;
  std::string said_;
};

TEST_F(Meeting, WorkersStartInAnyOrderAndSayWhomTheyWaitFor) {
  auto second = start_worker(job(1, 3));
  EXPECT_TRUE(hears("waiting for worker 0 (" + port.text() + ") to start"));
  auto chief = start_worker(job(0, 3));
  EXPECT_TRUE(hears("waiting for worker 2 to start"));
  EXPECT_EQ(start_worker(job(2, 3)).get(), "");
  EXPECT_EQ(second.get() + chief.get(), "");
}

TEST_F(Meeting, AWorkerThatNeverComesIsNamed) {
  for (const int task : {0, 1}) {
    Job alone = job(task);
    alone.options.start_timeout_seconds = 0.2;
    EXPECT_THAT(start_worker(alone).get(),
                HasSubstr(task == 0 ? "worker 1 did not start" : ") did not answer"));
  }
}

TEST_F(Meeting, APortInUseIsRefused) {
  port.occupy();
  EXPECT_ERROR(Group(job(0)), port.text(), "in use");
}

TEST_F(Meeting, AWorkerOfAnotherJobIsRefusedAndTheChiefWaitsOn) {
  auto chief = start([&] { Control(job(0, 3), "seed\t1\n"); });
  EXPECT_ERROR(Control(job(1, 3), "seed\t2\n"), "seed is 1 on worker 0 and 2 on worker 1");
  EXPECT_ERROR(Control(job(1, 2), "seed\t1\n"), "number of workers is 3 on worker 0 and 2");
  EXPECT_TRUE(hears("refused a worker: the number of workers"));
  Job impatient = job(1, 3);
  impatient.options.start_timeout_seconds = 0.3;
  EXPECT_ERROR(Control(impatient, "seed\t1\n"), "within 0.3 s");
  Job again = job(1, 3);
  again.restarts = 1;  // So that it waits until its place is free.
  auto second = start([&] { Control(again, "seed\t1\n"); });
  auto third = start([&] { Control(job(2, 3), "seed\t1\n"); });
  // Whoever is first to leave may be reported as lost, but only by a job that had started.
  for (const std::string& ending : {chief.get(), second.get(), third.get()}) {
    EXPECT_THAT(ending, ::testing::AnyOf("", HasSubstr("Start the job again")));
  }
}

TEST_F(Meeting, NobodyListensBeyondLoopbackWithoutAToken) {
  port.occupy();  // So that nothing listens even once it may.
  for (const int task : {0, 1}) {
    Job open = job(task);
    open.workers[0].host = "0.0.0.0";
    EXPECT_ERROR(Group(open), "TENSORLITE_TOKEN", "--insecure");
  }
  Job allowed = job(0);
  allowed.workers[0].host = "0.0.0.0";
  allowed.options.insecure = true;
  EXPECT_ERROR(Group(allowed), "in use");
  allowed.options = {.token = "secret"};
  EXPECT_ERROR(Group(allowed), "in use");
}

TEST_F(Meeting, ANameForLoopbackStaysOnLoopbackWithoutAToken) {
  Job chief = job(0);
  chief.workers[0].host = "LOCALHOST";  // To tensorlite a name like any other, as Debian's own is.
  EXPECT_EQ(detail::listening_address(chief, chief.workers[0], "").host, "127.0.0.1");
  chief.options.start_timeout_seconds = 0.2;
  EXPECT_ERROR(Group(chief), "Without TENSORLITE_TOKEN, only workers on this host");
  chief.workers[1] = {"node2", 1};  // The chief calls nobody.
  EXPECT_ERROR(Group(chief), "TENSORLITE_TOKEN", "--insecure");
}

TEST_F(Meeting, WithATokenANameThatIsHiddenOrUnknownMeansEveryAddress) {
  Job chief = job(0);
  // The second is no valid name, so no name server is asked.
  for (const char* name : {"LOCALHOST", "not..known"}) {
    chief.workers[0].host = name;
    chief.options.token = "secret";
    EXPECT_EQ(detail::listening_address(chief, chief.workers[0], "it").host, "0.0.0.0");
  }
  EXPECT_TRUE(hears("not yet, a name of this host"));
  chief.options.token = "";
  EXPECT_ERROR(detail::listening_address(chief, chief.workers[0], ""), "TENSORLITE_TOKEN");
  Job worker = job(1);
  worker.workers[0].host = "not..known";
  worker.options.start_timeout_seconds = 0.2;
  EXPECT_ERROR(Group(worker), "within 0.2 s", "cannot resolve");
}

TEST_F(Meeting, TheTokenIsNeverSentAndAChiefWithoutItIsNotBelieved) {
  Job worker = job(1);
  worker.options.token = "the-secret";
  std::string heard;
  {
    // This one lets anybody in, and hands back their own proof.
    const auto impostor = detail::listen_to_all(job(0), worker.workers[0], [&](detail::Line& line) {
      while (const detail::Message request = line.await([] { return true; })) {
        heard += request->head.SerializeAsString();
        line.send(request);
      }
    });
    EXPECT_ERROR(Group(worker), "is not of this job");
  }
  EXPECT_THAT(heard,
              ::testing::AllOf(HasSubstr("protocol"), ::testing::Not(HasSubstr("the-secret"))));
}

TEST_F(Meeting, StraysDoNotEndTheJobBeforeOrAfterItStarts) {
  std::vector<cli::Descriptor> callers;
  const auto stray = [&] {
    for (const std::string& bytes : {std::string(), std::string("GET / HTTP/1.1\r\n\r\n"),
                                     std::string(64, '\0'), std::string(50'000, '\xff')}) {
      callers.push_back(port.call(bytes));
      port.call(bytes);
    }
    Job intruder = job(1);
    intruder.options.token = "another job's";
    EXPECT_ERROR(Group(intruder), "another token");
  };
  auto chief = start_worker(job(0));
  while (callers.size() < 100) {
    callers.push_back(port.call(""));
  }
  stray();
  {
    Group worker(job(1));
    stray();
    EXPECT_ERROR(Group(job(1)), "another process has joined as worker 1");
    worker.wait_for_all("testing");
  }
  EXPECT_EQ(chief.get(), "");
}

TEST_F(Meeting, AWorkerThatIsBusyForTwiceTheTimeoutIsWaitedFor) {
  std::array jobs{job(0), job(1)};
  for (Job& each : jobs) {
    each.options.peer_timeout_seconds = 1;
  }
  auto worker = start_worker(jobs[1]);
  {
    Group chief(jobs[0]);
    EXPECT_TRUE(hears("waiting for worker 0 (" + port.text() + "), for 2 s"));
    chief.wait_for_all("testing");
  }
  EXPECT_EQ(worker.get(), "");
}

/// Has them drop all that comes.
void deafen(const std::set<int>& sockets) {
  for (const int socket : sockets) {
    sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    const sock_fprog filter{1, &drop};
    EXPECT_EQ(setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter), 0);
  }
}

/// This process's connections of which neither end is at `port`, and so are Gloo's.
std::set<int> sockets_apart_from(const Port& port) {
  std::set<int> found;
  for (int socket = 0; socket < 1024; ++socket) {
    const auto port_by = [socket](auto get_name) {
      sockaddr_in6 end{};  // Its port lies where IPv4's does.
      socklen_t size = sizeof end;
      const bool has_one = get_name(socket, reinterpret_cast<sockaddr*>(&end), &size) == 0 &&
                           end.sin6_family != AF_UNIX;
      return has_one ? std::to_string(ntohs(end.sin6_port)) : "";
    };
    if (!port_by(getpeername).empty() && port_by(getpeername) != port.number() &&
        port_by(getsockname) != port.number()) {
      found.insert(socket);
    }
  }
  return found;
}

TEST_F(Meeting, ALinkThatFailsOnlyBetweenWorkersEndsTheJobForAll) {
  std::vector<std::future<std::string>> workers;
  std::latch met(3);
  for (int task = 0; task < 3; ++task) {
    Job own = job(task, 3);
    own.options.peer_timeout_seconds = 2;
    workers.push_back(start([&met, own] {
      const Group group(own);
      met.count_down();
      static_cast<void>(group.control()->get("never set", 60));
    }));
  }
  met.wait();
  deafen(sockets_apart_from(port));
  for (std::future<std::string>& worker : workers) {
    EXPECT_THAT(worker.get(), ::testing::AllOf(HasSubstr("worker 1"), HasSubstr("worker 2"),
                                               HasSubstr("the link between them is cut")));
  }
}

TEST_F(Meeting, AWorkerThatEndsEarlyIsNamed) {
  auto chief = start_worker(job(0));
  static_cast<void>(Group(job(1)));
  EXPECT_THAT(chief.get(), HasSubstr("worker 1"));
}

}  // namespace
}  // namespace tensorlite::test
