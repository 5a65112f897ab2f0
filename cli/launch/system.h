#pragma once

#include <poll.h>
#include <tensorlite/detail/descriptor.h>

#include <chrono>
#include <string>
#include <utility>
#include <vector>

namespace tensorlite::cli {

using Clock = std::chrono::steady_clock;

[[nodiscard]] inline Clock::time_point after(double seconds, Clock::time_point now = Clock::now()) {
  return now + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

using detail::Descriptor;

struct Pipe {
  Pipe();
  Descriptor reading;
  Descriptor writing;
};

/// Cuts what comes from a pipe into lines, without ever waiting.
class LineReader {
 public:
  LineReader() = default;
  explicit LineReader(Descriptor source);

  /// Some of the lines that have come, with their newlines. The last before the end may lack one,
  /// as do the pieces of a line of many megabytes.
  [[nodiscard]] std::vector<std::string> read();
  /// Negative after the end.
  [[nodiscard]] int descriptor() const { return source_.get(); }
  [[nodiscard]] bool is_open() const { return static_cast<bool>(source_); }

 private:
  Descriptor source_;
  std::string pending_;
};

[[nodiscard]] bool is_request_to_stop(int signal);

/// Throws Error with `action` and what `errno` says.
[[noreturn]] void fail_system(const std::string& action);

}  // namespace tensorlite::cli
