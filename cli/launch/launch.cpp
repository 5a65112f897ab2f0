// One node of a running job. Node 0 holds the Policy; the lines between it and the others are:
//
//   events:  exit PROCESS STATUS | signal SIGNAL
//   orders:  start PROCESS RESTARTS RESTARTS_LEFT | signal PROCESS SIGNAL | close_result |
//            say TEXT | end STATUS

#include "launch.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <sstream>

#include "child.h"
#include "commands.h"
#include "meeting.h"
#include "policy.h"
#include "resources.h"

namespace tensorlite::cli {
namespace {

using std::to_string;
using Environment = std::map<std::string, std::string>;

std::string variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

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

/// What all the processes of the job have in common.
Environment job_environment(const LaunchOptions& options, const Roster& roster) {
  Environment environment = {{"TENSORLITE_PS_HOSTS", ""}};
  for (int process = 0; process < std::ssize(roster.seats); ++process) {
    std::string& list =
        environment[process < roster.workers ? "TENSORLITE_WORKER_HOSTS" : "TENSORLITE_PS_HOSTS"];
    list += (list.empty() ? "" : ",") + roster.seats[process].address;
  }
  environment["TENSORLITE_GPUS"] = to_string(options.gpus.value_or(0));
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);  // The clock of files' times.
  environment["TENSORLITE_STARTED"] = to_string(now.tv_sec * 1'000'000'000 + now.tv_nsec);
  // A token that crossed the launchers' open link would be no secret.
  environment["TENSORLITE_TOKEN"] =
      options.nodes == 1 && options.token.empty() ? fresh_token() : options.token;
  environment["TENSORLITE_INSECURE"] = options.insecure ? "1" : "0";
  // So that `launch -- tensorlite` works where this program is not on the path.
  std::error_code unknown;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", unknown);
  if (!unknown) {
    environment["PATH"] = variable("PATH", "/bin:/usr/bin") + ':' + self.parent_path().string();
  }
  return environment;
}

class Node final : public Orders {
 public:
  Node(const LaunchOptions& options, Roster roster, const std::vector<Share>& shares, Guard& guard)
      : options_(options),
        roster_(std::move(roster)),
        environment_(job_environment(options, roster_)),
        guard_(guard) {
    const std::vector<int> own = processes_of(options.node_rank);
    for (std::size_t i = 0; i < own.size(); ++i) {
      shares_[own[i]] = shares.at(i);
    }
    if (options.node_rank == 0) {
      policy_.emplace(roster_.workers, static_cast<int>(roster_.seats.size()) - roster_.workers,
                      options.max_restarts, options.grace_seconds, *this);
    }
  }

  int run() {
    while (!status_) {
      const Clock::time_point until = policy_ ? policy_->advance() : after(60);
      std::vector<pollfd> watched;
      for (const auto& entry : children_) {
        entry.second.watch(watched);
      }
      for (const Link& link : roster_.links) {
        watched.push_back({link.descriptor(), POLLIN, 0});
      }
      guard_.wait(watched, until);
      while (const std::optional<int> signal = guard_.take_signal()) {
        report("signal " + to_string(*signal));
      }
      tend_children();
      for (int index = 0; index < std::ssize(roster_.links) && !status_; ++index) {
        read_link(index);
      }
    }
    return *status_;
  }

  void start(int process, int restarts, int restarts_left) override {
    order("start " + to_string(process) + ' ' + to_string(restarts) + ' ' +
          to_string(restarts_left));
  }
  void signal(int process, int signal) override {
    order("signal " + to_string(process) + ' ' + to_string(signal));
  }
  void close_result() override { order("close_result"); }
  void say(const std::string& message) override { order("say " + message); }
  void end(int status) override { order("end " + to_string(status)); }

 private:
  [[nodiscard]] std::vector<int> processes_of(int node) const {
    std::vector<int> processes;
    for (int process = 0; process < std::ssize(roster_.seats); ++process) {
      if (roster_.seats[process].node == node) {
        processes.push_back(process);
      }
    }
    return processes;
  }

  void order(const std::string& line) {
    for (const Link& link : roster_.links) {
      link.send(line);
    }
    obey(line);
  }

  void obey(const std::string& line) {
    std::istringstream words(line);
    std::string verb;
    words >> verb >> std::ws;
    if (std::string message; verb == "say" && std::getline(words, message)) {
      guard_.say(message);
    }
    int first = 0;
    int second = 0;
    int third = 0;
    words >> first >> second >> third;
    if (verb == "start" && shares_.contains(first) && !children_.contains(first)) {
      spawn(first, second, third);
    } else if (verb == "signal" && children_.contains(first)) {
      children_.at(first).send(second);
    } else if (verb == "close_result") {
      is_result_closed_ = true;
    } else if (verb == "end") {
      status_ = first;
    }
  }

  void report(const std::string& event) { policy_ ? take(event) : roster_.links[0].send(event); }

  void take(const std::string& event) {
    std::istringstream words(event);
    std::string verb;
    int first = 0;
    int second = 0;
    words >> verb >> first >> second;
    if (verb == "exit" && first >= 0 && first < std::ssize(roster_.seats)) {
      policy_->on_exit(first, second);
    } else if (verb == "signal") {
      policy_->on_signal(first);
    }
  }

  void read_link(int index) {
    Link& link = roster_.links[index];
    const bool was_open = link.is_open();
    for (const std::string& line : link.read()) {
      policy_ ? take(line) : obey(line);
    }
    if (!policy_ && !link.is_open() && !status_) {
      throw Error("launch: lost the launcher of node 0. Start the job again on every node.");
    }
    if (policy_ && was_open && !link.is_open()) {
      policy_->on_node_lost(index + 1, processes_of(index + 1));
    }
  }

  void spawn(int process, int restarts, int restarts_left) {
    if (children_.empty()) {
      end_descendants();  // What the last attempt left outside its groups.
    }
    const Share& share = shares_.at(process);
    const bool is_worker = process < roster_.workers;
    const std::string name = process_name(process, roster_.workers);
    const std::string prefix = '[' + name + "] ";
    ChildOptions child{options_.command, environment_, share.cores, {prefix, prefix}};
    if (process == 0 && is_result_closed_) {
      child.prints_to_error = true;
    } else if (process == 0) {
      child.prefixes[0].clear();
    }
    child.environment.insert(
        {{"TENSORLITE_JOB_NAME", is_worker ? "worker" : "ps"},
         {"TENSORLITE_TASK_ID", to_string(is_worker ? process : process - roster_.workers)},
         {"TENSORLITE_THREADS", to_string(share.threads)},
         {"TENSORLITE_RESTARTS", to_string(restarts)},
         {"TENSORLITE_RESTARTS_LEFT", to_string(restarts_left)}});
    if (share.gpus) {
      child.environment["CUDA_VISIBLE_DEVICES"] = *share.gpus;
    }
    const pid_t pid = children_.emplace(process, child).first->second.pid();
    guard_.say(name + " is process " + to_string(pid) + " at " + roster_.seats[process].address +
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
        report("exit " + to_string(process) + ' ' +
               to_string(WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status)));
      }
    }
  }

  const LaunchOptions& options_;
  Roster roster_;
  Environment environment_;
  Guard& guard_;
  std::map<int, Share> shares_;  // Of this node's processes.
  std::map<int, Child> children_;
  std::optional<Policy> policy_;
  std::optional<int> status_;
  bool is_result_closed_ = false;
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
    const std::vector<Share> shares = share_out(find_hardware(options), options);
    std::vector<Descriptor> reserved;
    std::vector<int> ports;
    for (int index = 0; index < std::ssize(shares); ++index) {
      reserved.push_back(reserve_port(options.first_port == 0 ? 0 : options.first_port + index));
      ports.push_back(local_end(reserved.back().get()).port);
    }
    const int status = Node(options, meet(options, ports, guard), shares, guard).run();
    if (status == 0 && guard.has_lost_results()) {
      throw Error("cannot write to standard output. It is closed, or its disk is full.");
    }
    return status;
  });
}

}  // namespace tensorlite::cli
