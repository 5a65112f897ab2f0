#include "system.h"

#include <fcntl.h>
#include <tensorlite/core/error.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

namespace tensorlite::cli {

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail_system("make a pipe");
  }
  reading = Descriptor(ends[0]);
  writing = Descriptor(ends[1]);
}

LineReader::LineReader(Descriptor source) : source_(std::move(source)) {
  fcntl(source_.get(), F_SETFL, O_NONBLOCK);
}

std::vector<std::string> LineReader::read() {
  constexpr std::size_t longest_line = 16 << 20;
  std::vector<std::string> lines;
  if (!source_) {
    return lines;
  }
  std::array<char, 65536> bytes;
  const ssize_t count = ::read(source_.get(), bytes.data(), bytes.size());
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) {
    source_ = {};
  }
  for (std::string_view rest(bytes.data(), std::max<ssize_t>(count, 0)); !rest.empty();) {
    const std::size_t length = std::min(rest.find('\n'), rest.size() - 1) + 1;
    pending_ += rest.substr(0, length);
    rest.remove_prefix(length);
    if (pending_.back() == '\n' || pending_.size() >= longest_line) {
      lines.push_back(std::exchange(pending_, {}));
    }
  }
  if (!source_ && !pending_.empty()) {
    lines.push_back(std::exchange(pending_, {}));
  }
  return lines;
}

bool is_request_to_stop(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

void fail_system(const std::string& action) {
  const std::string cause = std::strerror(errno);
  throw Error("launch: cannot " + action + ": " + cause + '.');
}

}  // namespace tensorlite::cli
