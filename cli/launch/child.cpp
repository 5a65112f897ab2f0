#include "child.h"

#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdio>

namespace tensorlite::cli {
namespace {

[[noreturn]] void become(const ChildOptions& options, const std::array<Pipe, 2>& pipes,
                         pid_t launcher) {
  constexpr int cannot_run = 127;
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != launcher) {
    _exit(cannot_run);
  }
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(pipes[options.prints_to_error ? 1 : 0].writing.get(), STDOUT_FILENO);
  dup2(pipes[1].writing.get(), STDERR_FILENO);

  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int core : options.cores) {
    CPU_SET(core, &mask);
  }
  if (sched_setaffinity(0, sizeof mask, &mask) != 0) {
    dprintf(STDERR_FILENO, "warning: cannot keep to its own cores: %s.\n", std::strerror(errno));
  }
  for (const auto& [name, value] : options.environment) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGPIPE, SIGXFSZ}) {
    std::signal(signal, SIG_DFL);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  std::vector<std::string> command = options.command;
  std::vector<char*> words(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) {
    words[i] = command[i].data();
  }
  execvp(words[0], words.data());
  dprintf(STDERR_FILENO, "error: cannot run '%s': %s.\n", words[0], std::strerror(errno));
  _exit(cannot_run);
}

}  // namespace

Child::Child(const ChildOptions& options) : prefixes_(options.prefixes) {
  std::array<Pipe, 2> pipes;
  const pid_t launcher = getpid();
  pid_ = fork();
  if (pid_ < 0) {
    fail_system("start a process");
  }
  if (pid_ == 0) {
    become(options, pipes, launcher);
  }
  setpgid(pid_, pid_);  // On both sides, so that the group is there whichever runs first.
  for (std::size_t index = 0; index < streams_.size(); ++index) {
    streams_[index] = std::move(pipes[index].reading);
    fcntl(streams_[index].get(), F_SETFL, O_NONBLOCK);
  }
}

void Child::send(int signal) const { kill(-pid_, signal); }

void Child::watch(std::vector<pollfd>& watched) const {
  for (const Descriptor& stream : streams_) {
    watched.push_back({stream.get(), POLLIN, 0});
  }
}

void Child::relay(Guard& guard) {
  constexpr std::size_t longest_line = 16 << 20;
  for (std::size_t index = 0; index < streams_.size(); ++index) {
    std::array<char, 65536> bytes;
    const ssize_t count = read(streams_[index].get(), bytes.data(), bytes.size());
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) {
      streams_[index] = {};
    }
    std::string& line = unfinished_[index];
    std::string text;
    const auto end_line = [&] {
      const bool is_open = !line.ends_with('\n') && !prefixes_[index].empty();
      text += prefixes_[index] + std::exchange(line, {}) + (is_open ? "\n" : "");
    };
    for (std::string_view rest(bytes.data(), std::max<ssize_t>(count, 0)); !rest.empty();) {
      const std::size_t length = std::min(rest.find('\n'), rest.size() - 1) + 1;
      line += rest.substr(0, length);
      rest.remove_prefix(length);
      if (line.ends_with('\n') || line.size() >= longest_line) {
        end_line();
      }
    }
    if (!streams_[index] && !line.empty()) {
      end_line();
    }
    guard.write(index == 0 ? STDOUT_FILENO : STDERR_FILENO, text);
  }
}

void Child::finish(Guard& guard) {
  send(SIGKILL);
  // A process that has left the group may keep the pipes open.
  const Clock::time_point deadline = after(0.2);
  do {
    std::vector<pollfd> watched;
    watch(watched);
    guard.wait(watched, after(0.01));
    relay(guard);
  } while ((streams_[0] || streams_[1]) && Clock::now() < deadline);
}

}  // namespace tensorlite::cli
