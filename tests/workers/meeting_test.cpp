// Workers as threads of this process, each with its own connections.

#include <linux/filter.h>

#include <future>

#include "cli/launching.h"
#include "strategy/cluster/workers/group.h"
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

TEST_F(Meeting, AWorkerOfAnotherVersionOrJobIsRefusedAndTheChiefWaitsOn) {
  auto chief = start([&] { Control(job(0, 3), "1.0"); });
  EXPECT_ERROR(Control(job(1, 3), "1.1"), "1.0 on worker 0 and 1.1 on worker 1");
  EXPECT_ERROR(Control(job(1, 2), "1.0"), "number of workers is 3 on worker 0 and 2");
  EXPECT_TRUE(hears("refused a worker: the number of workers"));
  Job impatient = job(1, 3);
  impatient.options.start_timeout_seconds = 0.3;
  EXPECT_ERROR(Control(impatient, "1.0"), "within 0.3 s");
  Job again = job(1, 3);
  again.restarts = 1;  // So that it waits until its place is free.
  auto second = start([&] { Control(again, "1.0"); });
  auto third = start([&] { Control(job(2, 3), "1.0"); });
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
  {
    std::string obstacle;
    bool is_confined = false;
    const detail::Link listener(detail::listen_as_chief(chief, obstacle, is_confined));
    EXPECT_THAT(listener.own_host(), ::testing::AnyOf("127.0.0.1", "::1"));
  }
  chief.options.start_timeout_seconds = 0.2;
  EXPECT_ERROR(Group(chief), "Without TENSORLITE_TOKEN, only workers on this host");
  chief.workers[1] = {"node2", 1};  // The chief calls nobody.
  EXPECT_ERROR(Group(chief), "TENSORLITE_TOKEN", "--insecure");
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

TEST_F(Meeting, AStrayAtGloosPortCostsOnlyAnotherAttempt) {
  // Whether it meets the end that is to listen or the one that is to connect is up to chance.
  for (int round = 0; round < 3; ++round) {
    std::promise<void> done;
    auto chief = start([&] {
      Control control(job(0), "1");
      const detail::Mesh mesh(control);
      done.get_future().wait();
    });
    Control control(job(1), "1");
    const std::string addresses = control.get("0/0", 60).value();
    sockaddr_in address{};
    std::memcpy(&address, addresses.data(), sizeof address);
    ASSERT_EQ(address.sin_addr.s_addr, htonl(INADDR_LOOPBACK));
    const cli::Descriptor stray(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    EXPECT_EQ(connect(stray.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    const std::string junk(200, 'x');
    send(stray.get(), junk.data(), junk.size(), MSG_NOSIGNAL);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // For Gloo to read it.
    EXPECT_NO_THROW(detail::Mesh{control});
    EXPECT_TRUE(control.get("1/outcome/0", 0).has_value());
    done.set_value();
    EXPECT_EQ(chief.get(), "");
  }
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

TEST_F(Meeting, ALinkThatFailsOnlyBetweenTwoOtherWorkersEndsTheJobForAll) {
  std::vector<std::future<std::string>> workers;
  for (int task = 0; task < 3; ++task) {
    Job own = job(task, 3);
    own.options.peer_timeout_seconds = 2;
    workers.push_back(start([own] {
      Control control(own, "1");
      const detail::Mesh mesh(control);
      if (own.task == 1) {
        sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
        const sock_fprog filter{1, &drop};
        ASSERT_EQ(
            setsockopt(mesh.sockets().at(2), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter),
            0);
      }
      static_cast<void>(control.get("never set", 60));
    }));
  }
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
