#pragma once

#include <fcntl.h>
#include <poll.h>
#include <tensorlite/core/error.h>
#include <tensorlite/detail/descriptor.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <string>

namespace tensorlite::cli {

using Clock = std::chrono::steady_clock;

[[nodiscard]] inline Clock::time_point after(double seconds) {
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

using detail::Descriptor;

[[nodiscard]] inline bool is_request_to_stop(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

/// Throws Error with `action` and what `errno` says.
[[noreturn]] inline void fail_system(const std::string& action) {
  const std::string cause = std::strerror(errno);
  throw Error("launch: cannot " + action + ": " + cause + '.');
}

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
      fail_system("make a pipe");
    }
    reading = Descriptor(ends[0]);
    writing = Descriptor(ends[1]);
  }
  Descriptor reading;
  Descriptor writing;
};

}  // namespace tensorlite::cli
