#pragma once

// How a program that trains ends: the same in the command and the examples.

#include <fcntl.h>
#include <tensorlite/strategy/serving.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

namespace tensorlite::cli {

/// Keeps a file that is opened later from taking the number of a standard stream that the user has
/// closed. Using the stream still fails.
inline void reserve_standard_streams() {
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) {
      open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
  }
}

/// From now on a reader that has gone makes writing fail, and no longer ends the process.
inline void outlive_readers() { std::signal(SIGPIPE, SIG_IGN); }

/// While it lives, the signals by which users and schedulers end a process only ask it to stop. A
/// repeated one is no more urgent: `timeout` and launchers send one twice.
class StopSignals {
 public:
  StopSignals() {
    struct sigaction action {};
    action.sa_handler = [](int signal) { latest() = signal; };
    action.sa_flags = SA_RESTART;
    for (std::size_t index = 0; index < signals.size(); ++index) {
      sigaction(signals[index], nullptr, &before_[index]);
      // Under nohup a hang-up is ignored, and stays so.
      if (signals[index] != SIGHUP || before_[index].sa_handler != SIG_IGN) {
        sigaction(signals[index], &action, nullptr);
      }
    }
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() {
    for (std::size_t index = 0; index < signals.size(); ++index) {
      sigaction(signals[index], &before_[index], nullptr);
    }
  }

  [[nodiscard]] static bool ask_to_stop() { return latest() != 0; }
  /// Does what the signal that has come, if one has, would have done without them.
  static void raise_again() {
    if (ask_to_stop()) {
      std::raise(latest());
    }
  }

 private:
  static constexpr std::array signals = {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU};

  static std::atomic<int>& latest() {
    static constinit std::atomic<int> signal = 0;
    return signal;
  }

  std::array<struct sigaction, signals.size()> before_{};
};

/// Schedulers signal every process of a job at once, so a server waits for the chief's checkpoint.
inline void serve(const Strategy& strategy) {
  {
    const StopSignals signals;
    detail::serve_until(strategy, StopSignals::ask_to_stop);
  }
  StopSignals::raise_again();
}

}  // namespace tensorlite::cli
