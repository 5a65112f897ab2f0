// One node of a job. It tells all launchers what happens there, and obeys node 0's Policy.

#include "launch.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "child.h"
#include "commands.h"
#include "policy.h"
#include "resources.h"

namespace tensorlite::cli {
namespace {

constexpr int default_port = 29400;

using std::to_string;
using Environment = std::map<std::string, std::string>;

/// "0-3,8".
std::string as_ranges(const std::vector<int>& numbers) {
  std::string text;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (i == 0 || numbers[i - 1] != numbers[i] - 1) {
      text += (i == 0 ? "" : ",") + to_string(numbers[i]);
    } else if (i + 1 == numbers.size() || numbers[i + 1] != numbers[i] + 1) {
      text += '-' + to_string(numbers[i]);
    }
  }
  return text;
}

/// What all the processes of this node have in common, but for the job's addresses.
Environment node_environment(const LaunchOptions& options, const Descriptor& notes) {
  StrategyOptions control = options.control;
  control.token = options.nodes == 1 && control.token.empty() ? fresh_token() : control.token;
  Environment environment = {
      {"TENSORLITE_PS_HOSTS", ""},
      {"TENSORLITE_GPUS", to_string(options.gpus.value_or(0))},
      {"TENSORLITE_NOTES", "/proc/" + to_string(getpid()) + "/fd/" + to_string(notes.get())},
      {"TENSORLITE_INSECURE", control.insecure ? "1" : "0"}};
  for (const auto& [own, name] : detail::security_variables) {
    environment[name] = control.*own;
  }
  // So that `launch -- tensorlite` works where this program is not on the path.
  std::error_code unknown;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", unknown);
  if (const char* const path = std::getenv("PATH"); !unknown) {
    environment["PATH"] =
        (path != nullptr ? path : "/bin:/usr/bin") + (':' + self.parent_path().string());
  }
  return environment;
}

/// Null for a job of one node.
std::unique_ptr<detail::Launchers> meet(const LaunchOptions& options,
                                        [[maybe_unused]] Guard& guard) {
  if (options.nodes == 1) {
    return nullptr;
  }
#ifdef TENSORLITE_WITH_CLUSTER
  StrategyOptions control = options.control;
  control.peer_timeout_seconds = 60;
  control.on_message = [](const std::string& words) {
    dprintf(STDERR_FILENO, "launch: %s.\n", words.c_str());
  };
  return detail::Launchers::meet(
      detail::with_port(options.chief, default_port), options.node_rank, options.nodes, control,
      [&guard] {
        guard.wait({}, Clock::now());
        if (std::ranges::any_of(guard.take_signals(), is_request_to_stop)) {
          throw Error("launch: interrupted while waiting for the other nodes.");
        }
      });
#else
  throw Error("launch: --nodes needs a build with -DTENSORLITE_WITH_CLUSTER=ON.");
#endif
}

class Node {
 public:
  Node(const LaunchOptions& options, Guard& guard)
      : options_(options),
        environment_(node_environment(options, notes_)),
        guard_(guard),
        shares_(share_out(find_hardware(options), options)) {
    for (int index = 0; index < std::ssize(shares_); ++index) {
      ports_.push_back(reserve_port(options.first_port == 0 ? 0 : options.first_port + index));
    }
    launchers_ = meet(options, guard);
    const std::string host = launchers_ ? launchers_->own_host() : "127.0.0.1";
    for (int index = 0; index < std::ssize(ports_); ++index) {
      tell({Kind::seat, options.node_rank, index < options.workers ? 1 : 0, 0,
            detail::with_port(host, ports_[index].number)});
    }
    // Node 0's settings hold for all.
    tell({Kind::seated, options.node_rank, options.min_workers, 0, name_});
  }

  int run() {
    while (!status_) {
      if (policy_) {
        policy_->advance();
      }
      std::vector<pollfd> watched{{launchers_ ? launchers_->descriptor() : -1, POLLIN, 0}};
      for (const auto& entry : children_) {
        entry.second.watch(watched);
      }
      guard_.wait(watched, after(told_.empty() ? 0.1 : 0));
      for (const int signal : guard_.take_signals()) {
        tell({.kind = Kind::interrupted, .value = signal});
      }
      tend_children();
      for (const Word& word : launchers_ ? launchers_->take() : std::exchange(told_, {})) {
        policy_ ? decide(word) : gather(word);
        obey(word);
      }
    }
    return *status_;
  }

 private:
  using Kind = Word::Kind;

  void tell(const Word& word) { launchers_ ? launchers_->tell(word) : told_.push_back(word); }

  [[nodiscard]] std::vector<int> processes_of(int node) const {
    std::vector<int> processes;
    for (int process = 0; process < std::ssize(seats_); ++process) {
      if (seats_[process].subject == node) {
        processes.push_back(process);
      }
    }
    return processes;
  }

  /// A launcher that takes a lost one's place hears all that has been said, and keeps the seats.
  void gather(const Word& word) {
    is_seated_ = is_seated_ || word.text == name_;
    if (seated_ == options_.nodes) {
      return;
    }
    if (word.kind == Kind::seat) {
      seats_.push_back(word);
    } else if (word.kind != Kind::seated) {
      throw Error(
          "launch: a launcher was lost or interrupted at the start. Start the job again on every "
          "node.");
    } else if (word.subject == 0) {
      environment_["TENSORLITE_MIN_WORKERS"] = to_string(word.value);
    }
    if (word.kind == Kind::seated && ++seated_ == options_.nodes) {
      number_processes();
    }
  }

  void number_processes() {
    std::ranges::stable_sort(seats_, {},
                             [](const Word& seat) { return std::pair(-seat.value, seat.subject); });
    for (const Word& seat : seats_) {
      workers_ += seat.value;
      std::string& list =
          environment_[seat.value == 1 ? "TENSORLITE_WORKER_HOSTS" : "TENSORLITE_PS_HOSTS"];
      list += (list.empty() ? "" : ",") + seat.text;
    }
    own_ = processes_of(options_.node_rank);
    const int servers = static_cast<int>(seats_.size()) - workers_;
    if (workers_ == 0) {
      throw Error("launch: no node has a worker. Give --workers 1 or more on one of them.");
    }
    if (own_.size() != shares_.size()) {
      throw Error("launch: this node began with other --workers or --ps. Give it the same again.");
    }
    if (options_.node_rank == 0 && options_.min_workers > (servers > 0 ? 0 : workers_)) {
      throw UsageError(
          servers > 0
              ? "a job with servers goes on without a worker anyway. Leave out --min-workers."
              : "--min-workers is more than the job's workers. Lower it.");
    }
    if (options_.node_rank == 0) {
      policy_.emplace(workers_, servers, options_, [this](const Word& order) { tell(order); });
    }
  }

  void decide(const Word& word) {
    switch (word.kind) {
      case Kind::seated:
        return policy_->on_node_back(processes_of(word.subject));
      case Kind::lost:
        return policy_->on_node_lost(word.subject, processes_of(word.subject));
      case Kind::exited:
        return policy_->on_exit(word.subject, word.value);
      case Kind::stopped:
        return policy_->on_stop(word.subject, word.value == 1);
      case Kind::interrupted:
        return policy_->on_signal(word.value);
      default:
        return;
    }
  }

  void obey(const Word& word) {
    if (word.subject == 0 && (word.kind == Kind::exited || word.kind == Kind::start)) {
      has_chief_ended_ = word.kind == Kind::exited;
    }
    is_result_closed_ = is_result_closed_ || word.kind == Kind::close_result;
    if (word.kind == Kind::end) {
      status_ = word.value;
    } else if (is_seated_ && word.kind == Kind::say) {
      guard_.say(word.text);
    } else if (is_seated_ && word.kind == Kind::start && !children_.contains(word.subject) &&
               seats_[word.subject].subject == options_.node_rank) {
      spawn(word.subject, word.value, word.left);
    } else if (word.kind == Kind::signal && children_.contains(word.subject)) {
      children_.at(word.subject).send(word.value);
    }
  }

  void spawn(int process, int restarts, int restarts_left) {
    if (children_.empty()) {
      end_descendants();  // What the last attempt left outside its groups.
    }
    const Share& share = shares_[std::ranges::find(own_, process) - own_.begin()];
    const bool is_worker = process < workers_;
    const std::string name = process_name(process, workers_);
    const std::string prefix = '[' + name + "] ";
    ChildOptions child{options_.command, environment_, share.cores, {prefix, prefix}};
    if (process == 0 && is_result_closed_) {
      child.prints_to_error = true;
    } else if (process == 0) {
      child.prefixes[0].clear();
    }
    child.environment.insert(
        {{"TENSORLITE_JOB_NAME", is_worker ? "worker" : "ps"},
         {"TENSORLITE_TASK_ID", to_string(is_worker ? process : process - workers_)},
         {"TENSORLITE_THREADS", to_string(share.threads)},
         {"TENSORLITE_RESTARTS", to_string(restarts)},
         {"TENSORLITE_RESTARTS_LEFT", to_string(restarts_left)}});
    if (share.gpus) {
      child.environment["CUDA_VISIBLE_DEVICES"] = *share.gpus;
    }
    const pid_t pid = children_.emplace(process, child).first->second.pid();
    guard_.say(name + " is process " + to_string(pid) + " at " + seats_[process].text +
               ", on cores " + as_ranges(share.cores) +
               (share.gpus.value_or("").empty() ? "" : " and GPUs " + *share.gpus) + '.');
  }

  void tend_children() {
    for (auto& entry : children_) {
      entry.second.relay(guard_);
    }
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto found = std::ranges::find_if(
          children_, [pid](const auto& entry) { return entry.second.pid() == pid; });
      if (found != children_.end()) {
        const int process = found->first;
        found->second.finish(guard_);
        children_.erase(found);
        tell(
            {Kind::exited, process, WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status)});
      }
    }
    if (Clock::now() > next_look_) {
      next_look_ = after(1);
      look_for_stragglers();
    }
  }

  void look_for_stragglers() {
    std::string notes(1 << 16, '\0');
    notes.resize(std::max<ssize_t>(read(notes_.get(), notes.data(), notes.size()), 0));
    for (const auto& [process, child] : children_) {
      const bool is_unmet =
          has_chief_ended_ && notes.find("unmet " + to_string(process) + '.') != std::string::npos;
      if (is_unmet || ((has_chief_ended_ || process == 0) && has_stopped_member(child.pid()))) {
        tell({Kind::stopped, process, is_unmet ? 1 : 0});
      }
    }
  }

  const LaunchOptions& options_;
  // For is_restarted_with and Job::note_unmet.
  Descriptor notes_{memfd_create("tensorlite notes", MFD_CLOEXEC)};
  Environment environment_;
  Guard& guard_;
  std::vector<Share> shares_;  // These three are of this node's processes.
  std::vector<Port> ports_;
  std::vector<int> own_;
  std::unique_ptr<detail::Launchers> launchers_;
  std::vector<Word> told_;  // In their place.
  std::string name_ = fresh_token();
  std::vector<Word> seats_;  // By process, once all nodes are seated.
  int seated_ = 0;
  bool is_seated_ = false;
  int workers_ = 0;
  std::map<int, Child> children_;
  std::optional<Policy> policy_;
  std::optional<int> status_;
  bool is_result_closed_ = false;
  bool has_chief_ended_ = false;
  Clock::time_point next_look_ = after(1);
};

void check(const LaunchOptions& options) {
  if (options.node_rank >= options.nodes) {
    throw UsageError("--node-rank " + to_string(options.node_rank) +
                     " is out of range for --nodes " + to_string(options.nodes) +
                     ". Nodes are numbered from 0.");
  }
  if (options.nodes > 1 && options.chief.empty()) {
    throw UsageError("--nodes needs --chief, the address of node 0.");
  }
  try {
    static_cast<void>(
        detail::with_port(options.nodes > 1 ? options.chief : "localhost", default_port));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  if (options.workers + (options.nodes > 1 ? options.servers : 0) == 0) {
    throw UsageError("there is no worker to start. Give --workers 1 or more.");
  }
  if (options.first_port + options.workers + options.servers > 65536) {
    throw UsageError("--port leaves too few ports below 65536. Give a lower one.");
  }
}

}  // namespace

int launch(const LaunchOptions& options) {
  check(options);
  return Guard::run([&](Guard& guard) {
    const int status = Node(options, guard).run();
    if (status == 0 && guard.has_lost_results()) {
      throw Error("cannot write to standard output. It is closed, or its disk is full.");
    }
    return status;
  });
}

}  // namespace tensorlite::cli
