#pragma once

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <csignal>
#include <sstream>
#include <thread>

#include "launch/system.h"
#include "process.h"

namespace tensorlite::test {

/// Whether `holds` comes true within a minute.
inline bool eventually(const std::function<bool()>& holds) {
  for (const auto deadline = cli::after(60); cli::Clock::now() < deadline;) {
    if (holds()) {
      return true;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return false;
}

inline std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) {
    lines.push_back(line);
  }
  return lines;
}

inline bool is_gone(const std::string& pid) { return kill(std::stoi(pid), 0) != 0; }

/// A port on loopback that nobody else is given while this lives, and on which nothing listens.
class Port {
 public:
  Port() {
    socklen_t length = sizeof address_;
    EXPECT_EQ(bind(held_.get(), address(), length), 0);
    getsockname(held_.get(), address(), &length);
    const int on = 1;
    setsockopt(held_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  }

  [[nodiscard]] std::string number() const { return std::to_string(ntohs(address_.sin_port)); }
  [[nodiscard]] std::string text() const { return "127.0.0.1:" + number(); }
  void occupy() const { EXPECT_EQ(listen(held_.get(), 1), 0); }

  /// Sends `bytes` as soon as something listens.
  cli::Descriptor call(std::string_view bytes) {
    cli::Descriptor caller;
    EXPECT_TRUE(eventually([&] {
      caller = cli::Descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
      return connect(caller.get(), address(), sizeof address_) == 0;
    }));
    send(caller.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return caller;
  }

 private:
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  sockaddr_in address_{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  cli::Descriptor held_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

class Launching : public ::testing::Test {
 protected:
  /// Writes the shell script that `sh job` runs. In it, $me is "worker0", "ps1" and so on, and
  /// `await FILE` waits for a file to have something in it.
  void script(const std::string& text) {
    folder.write("job",
                 "me=$TENSORLITE_JOB_NAME$TENSORLITE_TASK_ID\n"
                 "await() { until [ -s $1 ]; do sleep 0.01; done; }\n" +
                     text + '\n');
  }

  Outcome run(const std::string& arguments, const std::string& setup = "true") {
    return Command(folder.path(), arguments, setup).wait();
  }

  /// The file's contents, once it has any.
  std::string await(const std::string& file) {
    std::error_code missing;
    EXPECT_TRUE(eventually([&] { return file_size(folder / file, missing) > 0 && !missing; }))
        << file;
    return read_file(folder / file);
  }

  TempDir folder;
};

}  // namespace tensorlite::test
