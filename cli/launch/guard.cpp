#include "guard.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace tensorlite::cli {
namespace {

/// Blocks the signals that the launcher reads, and returns them.
sigset_t block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT}) {
    sigaddset(&signals, signal);
  }
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) {  // As under nohup.
    sigaddset(&signals, SIGHUP);
  }
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t blocked = signals;
  sigaddset(&blocked, SIGPIPE);
  sigaddset(&blocked, SIGTTOU);  // The child writes to the terminal from outside its foreground.
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  return signals;
}

int relay_signals(pid_t child, const sigset_t& signals) {
  int status = 0;
  for (pid_t ended = 0; ended != child;) {
    ended = waitpid(-1, &status, WNOHANG);
    const int signal = ended > 0 ? 0 : sigwaitinfo(&signals, nullptr);
    if (signal > 0 && signal != SIGCHLD) {
      kill(child, signal);
    }
    if (signal == SIGTSTP) {
      raise(SIGSTOP);
    }
  }
  end_descendants();
  if (WIFSIGNALED(status)) {
    throw Error(std::string("launch: the process that watches the job was ended by a signal (") +
                strsignal(WTERMSIG(status)) + "), and the job with it.");
  }
  return WEXITSTATUS(status);
}

struct Listed {
  pid_t pid = 0;
  char state = 0;
  pid_t parent = 0;
  pid_t group = 0;
};

std::vector<Listed> all_processes() {
  std::vector<Listed> found;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    // "pid (name) state parent group ...", where the name may hold anything.
    std::ostringstream contents;
    contents << std::ifstream(entry.path() / "stat").rdbuf();
    const std::string line = contents.str();
    if (Listed own; std::istringstream(line) >> own.pid &&
                    std::istringstream(line.substr(line.rfind(')') + 1)) >> own.state >>
                        own.parent >> own.group) {
      found.push_back(own);
    }
  }
  return found;
}

}  // namespace

bool has_stopped_member(pid_t group) {
  return std::ranges::any_of(all_processes(), [&](const Listed& process) {
    return process.group == group && process.state == 'T';
  });
}

void end_descendants() {
  // The children of one that is killed become ours. One that cannot die must not hold us for ever.
  for (const auto deadline = after(10); Clock::now() < deadline;) {
    const pid_t ended = waitpid(-1, nullptr, WNOHANG);
    if (ended < 0) {
      return;
    }
    if (ended == 0) {
      for (const Listed& process : all_processes()) {
        if (process.parent == getpid()) {
          kill(process.pid, SIGKILL);
        }
      }
      poll(nullptr, 0, 2);
    }
  }
}

int Guard::run(const std::function<int(Guard&)>& work) {
  const sigset_t signals = block_signals();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Pipe lifeline;
  const pid_t child = fork();
  if (child < 0) {
    fail_system("start a process");
  }
  if (child > 0) {
    return relay_signals(child, signals);
  }
  lifeline.writing = {};
  setpgid(0, 0);  // A SIGKILL for the user's process group must spare this one.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Guard guard(std::move(lifeline.reading),
              Descriptor(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)));
  if (!guard.signals_) {
    fail_system("watch for signals");
  }
  const std::shared_ptr<void> at_the_end(nullptr, [](void* /*nothing*/) { end_descendants(); });
  return work(guard);
}

void Guard::wait(std::vector<pollfd> watched, Clock::time_point until) const {
  watched.push_back({signals_.get(), POLLIN, 0});
  watched.push_back({lifeline_.get(), POLLIN, 0});
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now()).count();
  poll(watched.data(), watched.size(), static_cast<int>(std::clamp<std::int64_t>(left, 0, 60'000)));
  if (watched.back().revents != 0) {
    throw Error("launch: the launcher was killed, and its processes with it.");
  }
}

bool Guard::read_signals() {
  for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) == sizeof info;) {
    if (const auto signal = static_cast<int>(info.ssi_signo); signal != SIGCHLD) {
      is_stopping_ = is_stopping_ || is_request_to_stop(signal);
      untaken_.push_back(signal);
    }
  }
  return is_stopping_;
}

std::vector<int> Guard::take_signals() {
  read_signals();
  return std::exchange(untaken_, {});
}

void Guard::write(int stream, std::string_view text) {
  // In pieces that cannot block, so that a stalled reader does not hide the user's process's end.
  while (!text.empty()) {
    std::array<pollfd, 2> watched = {{{stream, POLLOUT, 0}, {lifeline_.get(), POLLIN, 0}}};
    const bool is_stalled = poll(watched.data(), watched.size(), has_given_up_ ? 0 : 1000) == 0;
    if (watched[1].revents != 0) {
      return;
    }
    // The workers' last checkpoint matters more than text that nobody reads.
    if (is_stalled && read_signals()) {
      has_given_up_ = true;
      has_lost_results_ = has_lost_results_ || stream == STDOUT_FILENO;
      return;
    }
    if (watched[0].revents == 0) {
      continue;
    }
    const ssize_t count =
        ::write(stream, text.data(), std::min<std::size_t>(text.size(), PIPE_BUF));
    if (count < 0 && errno != EAGAIN && errno != EINTR) {
      has_lost_results_ = has_lost_results_ || stream == STDOUT_FILENO;
      return;
    }
    text.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

void Guard::say(const std::string& message) { write(STDERR_FILENO, "launch: " + message + '\n'); }

}  // namespace tensorlite::cli
