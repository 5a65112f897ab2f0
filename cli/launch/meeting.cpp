// How the launchers of a job find each other. Each line of the protocol is words between blanks:
//
//   to node 0:    tensorlite-launch VERSION NONCE
//   from node 0:  refused MESSAGE, or: challenge NONCE
//   to node 0:    PROOF node NODES NODE WORKERS HOST PORT...
//   from node 0:  refused MESSAGE, or: PROOF roster WORKERS (NODE ADDRESS)...
//   to node 0:    seated
//
// A PROOF is of both nonces and the rest of its line. So each side shows that it has the token
// without sending it, and no line that was overheard serves again.

#include "meeting.h"

#include <sys/socket.h>
#include <tensorlite/core/error.h>

#include <algorithm>
#include <iterator>
#include <list>
#include <sstream>

#include "output.h"
#include "proof.h"
#include "resources.h"

namespace tensorlite::cli {
namespace {

constexpr int default_port = 29400;
constexpr int version = 2;
constexpr const char* greeting = "tensorlite-launch";

/// A link to another launcher while they meet.
struct Call {
  Link link{};
  std::string nonces{};  // Empty until both have been said.

  void send_proven(const std::string& token, const std::string& words) const {
    link.send(proof_of(token, nonces + words) + ' ' + words);
  }
  /// The rest of a line that starts with its proof.
  [[nodiscard]] std::optional<std::string> proven(const std::string& token,
                                                  const std::string& line) const {
    std::istringstream words(line);
    std::string proof;
    std::string rest;
    std::getline(words >> proof >> std::ws, rest);
    return proves(proof, token, nonces + rest) ? std::optional(rest) : std::nullopt;
  }
};

struct Node : Call {
  int workers = 0;
  std::string host{};
  std::vector<int> ports{};
};

bool may_leave_host(const LaunchOptions& options) {
  return !options.token.empty() || options.insecure;
}

/// Says now and then what is missing, and gives up in the end.
class Patience {
 public:
  Patience(const LaunchOptions& options, Guard& guard)
      : guard_(guard), deadline_(after(options.start_timeout_seconds)) {}

  void wait(const std::string& missing, const std::vector<pollfd>& watched) {
    if (Clock::now() >= deadline_) {
      throw Error(
          "launch: gave up waiting for " + missing +
          ". Start every node with the same --nodes and --chief, or raise --start-timeout.");
    }
    if (Clock::now() >= next_word_) {
      guard_.say("waiting for " + missing + '.');
      next_word_ = after(10);
    }
    guard_.wait(watched, after(0.1));
    while (const std::optional<int> signal = guard_.take_signal()) {
      if (is_request_to_stop(*signal)) {
        throw Error("launch: interrupted while waiting for " + missing + '.');
      }
    }
  }

 private:
  Guard& guard_;
  Clock::time_point deadline_;
  Clock::time_point next_word_ = after(1);
};

Roster seat(const std::vector<Node>& nodes) {
  Roster roster;
  for (const bool seats_workers : {true, false}) {
    roster.workers = static_cast<int>(roster.seats.size());
    for (int rank = 0; rank < std::ssize(nodes); ++rank) {
      for (int index = 0; index < std::ssize(nodes[rank].ports); ++index) {
        if ((index < nodes[rank].workers) == seats_workers) {
          roster.seats.push_back(
              {rank, Endpoint{nodes[rank].host, nodes[rank].ports[index]}.text()});
        }
      }
    }
  }
  if (roster.workers == 0) {
    throw Error("launch: no node has a worker. Give --workers 1 or more on one of them.");
  }
  return roster;
}

void refuse(Call& caller, const std::string& reason, Guard& guard) {
  std::exchange(caller, {}).link.send("refused " + reason);
  guard.say("refused a node: " + reason);
}

/// Answers a launcher's first line, and hangs up on any other caller.
void challenge(const std::string& line, Call& caller, Guard& guard) {
  std::istringstream words(line);
  std::string first;
  int their_version = 0;
  std::string theirs;
  if (!(words >> first >> their_version >> theirs) || first != greeting) {
    caller = {};
  } else if (their_version != version) {
    refuse(caller, "the nodes run different releases of tensorlite. Install the same on all.",
           guard);
  } else {
    const std::string own = fresh_token();
    caller.nonces = theirs + ' ' + own + ' ';
    caller.link.send("challenge " + own);
  }
}

/// Gives `caller` its place among `nodes`, or hangs up. `line` is nothing if it had no proof.
void admit(const std::optional<std::string>& line, Call& caller, std::vector<Node>& nodes,
           Guard& guard) {
  std::istringstream words(line.value_or(""));
  std::string first;
  int count = 0;
  int rank = 0;
  Node node;
  words >> first >> count >> rank >> node.workers >> node.host;
  node.ports.assign(std::istream_iterator<int>(words), {});
  if (!line) {
    refuse(caller, "node 0 has another token. Give every node the same TENSORLITE_TOKEN.", guard);
  } else if (count != std::ssize(nodes)) {
    refuse(caller,
           "node 0 has --nodes " + std::to_string(nodes.size()) + ", and another --nodes " +
               std::to_string(count) + ". Give all the same.",
           guard);
  } else if (first != "node" || rank < 1 || rank >= count || node.ports.empty() ||
             node.workers < 0 || node.workers > std::ssize(node.ports)) {
    caller = {};
  } else if (nodes[rank].link.is_open()) {
    refuse(caller, "two nodes have --node-rank " + std::to_string(rank) + ". Give each its own.",
           guard);
  } else {
    static_cast<Call&>(node) = std::exchange(caller, {});
    nodes[rank] = std::move(node);
  }
}

/// The ranks of the nodes that have not come, or have left again.
std::string absent(std::vector<Node>& nodes) {
  std::string ranks;
  for (std::size_t rank = 1; rank < nodes.size(); ++rank) {
    static_cast<void>(nodes[rank].link.read());
    if (!nodes[rank].link.is_open()) {
      ranks += (ranks.empty() ? "" : ", ") + std::to_string(rank);
    }
  }
  return ranks;
}

void gather(const LaunchOptions& options, std::vector<Node>& nodes, Patience& patience,
            Guard& guard) {
  const Endpoint chief = Endpoint::parse(options.chief, default_port);
  Descriptor listener;
  for (std::string cause; !(listener = listen_at(chief, may_leave_host(options), cause));) {
    patience.wait("the name " + chief.host + " (" + cause + ')', {});
  }
  std::list<Call> callers;
  for (std::string ranks; !(ranks = absent(nodes)).empty();) {
    std::vector<pollfd> watched = {{listener.get(), POLLIN, 0}};
    for (const Call& caller : callers) {
      watched.push_back({caller.link.descriptor(), POLLIN, 0});
    }
    patience.wait("node " + ranks + " to call " + chief.text(), watched);
    if (Descriptor socket{accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      callers.push_back({Link(std::move(socket))});
    }
    for (Call& caller : callers) {
      const std::vector<std::string> lines = caller.link.read();
      if (!lines.empty() && caller.nonces.empty()) {
        challenge(lines[0], caller, guard);
      } else if (!lines.empty()) {
        admit(caller.proven(options.token, lines[0]), caller, nodes, guard);
      }
    }
    callers.remove_if([](const Call& caller) { return !caller.link.is_open(); });
    if (callers.size() > nodes.size() + 16) {
      callers.pop_front();  // Silent callers must not use up the descriptors.
    }
  }
}

/// Node 0, and any node on its machine, go by the address at which the other machines reached it.
void name_hosts(std::vector<Node>& nodes) {
  Endpoint own{"127.0.0.1"};
  for (std::size_t rank = 1; rank < nodes.size() && own.is_loopback(); ++rank) {
    own = local_end(nodes[rank].link.descriptor());
  }
  for (Node& node : nodes) {
    if (node.host.empty() || Endpoint{node.host}.is_loopback()) {
      node.host = own.host;
    }
  }
}

Roster lead(const LaunchOptions& options, const std::vector<int>& ports, Guard& guard) {
  std::vector<Node> nodes(options.nodes);
  nodes[0] = {{}, options.workers, "", ports};
  Patience patience(options, guard);
  if (options.nodes > 1) {
    gather(options, nodes, patience, guard);
  }
  name_hosts(nodes);
  Roster roster = seat(nodes);
  std::string line = "roster " + std::to_string(roster.workers);
  for (const Roster::Seat& seat : roster.seats) {
    line += ' ' + std::to_string(seat.node) + ' ' + seat.address;
  }
  for (int rank = 1; rank < options.nodes; ++rank) {
    nodes[rank].send_proven(options.token, line);
    roster.links.push_back(std::move(nodes[rank].link));
  }
  // Until a node has answered, it would read an order as part of the roster.
  for (int rank = 1; rank < options.nodes; ++rank) {
    for (Link& link = roster.links[rank - 1]; link.read().empty() && link.is_open();) {
      patience.wait("an answer from node " + std::to_string(rank),
                    {{link.descriptor(), POLLIN, 0}});
    }
  }
  return roster;
}

[[noreturn]] void fail_for_stranger(const Endpoint& chief) {
  throw Error("launch: what answers at " + chief.text() +
              " is not this job's launcher. Give --chief a port that is free on node 0, and every "
              "node the same TENSORLITE_TOKEN.");
}

Roster read_roster(const std::string& line, const Endpoint& chief) {
  std::istringstream words(line);
  std::string first;
  Roster roster;
  words >> first >> roster.workers;
  for (Roster::Seat seat; words >> seat.node >> seat.address;) {
    roster.seats.push_back(seat);
  }
  if (first != "roster" || roster.workers < 1 || roster.workers > std::ssize(roster.seats)) {
    fail_for_stranger(chief);
  }
  return roster;
}

/// Node 0's next line, without its end. Nothing if it hangs up, and an Error if it refuses.
std::optional<std::string> await_answer(Link& link, const Endpoint& chief, Patience& patience) {
  constexpr std::string_view refused = "refused ";
  while (link.is_open()) {
    patience.wait("the other nodes to call " + chief.text(), {{link.descriptor(), POLLIN, 0}});
    if (const std::vector<std::string> lines = link.read(); !lines.empty()) {
      std::string line = lines[0].substr(0, lines[0].find('\n'));
      if (line.starts_with(refused)) {
        throw Error("launch: " + printable(line.substr(refused.size(), 200)));
      }
      return line;
    }
  }
  return std::nullopt;
}

/// Nothing if node 0 hangs up.
std::optional<Roster> join(Call call, const LaunchOptions& options, const std::vector<int>& ports,
                           const Endpoint& chief, Patience& patience) {
  std::ostringstream own;
  own << "node " << options.nodes << ' ' << options.node_rank << ' ' << options.workers << ' '
      << local_end(call.link.descriptor()).host;
  for (const int port : ports) {
    own << ' ' << port;
  }
  const std::string nonce = fresh_token();
  call.link.send(std::string(greeting) + ' ' + std::to_string(version) + ' ' + nonce);
  std::optional<std::string> answer = await_answer(call.link, chief, patience);
  if (answer) {
    std::string first;
    std::string theirs;
    if (!(std::istringstream(*answer) >> first >> theirs) || first != "challenge") {
      fail_for_stranger(chief);
    }
    call.nonces = nonce + ' ' + theirs + ' ';
    call.send_proven(options.token, own.str());
    answer = await_answer(call.link, chief, patience);
  }
  if (!answer) {
    return std::nullopt;
  }
  Roster roster = read_roster(call.proven(options.token, *answer).value_or(""), chief);
  call.link.send("seated");
  roster.links.push_back(std::move(call.link));
  return roster;
}

Roster follow(const LaunchOptions& options, const std::vector<int>& ports, Guard& guard) {
  const Endpoint chief = Endpoint::parse(options.chief, default_port);
  for (Patience patience(options, guard);;) {
    std::string cause = "it hung up";
    if (Link link(connect_to(chief, may_leave_host(options), cause)); link.is_open()) {
      if (std::optional<Roster> roster = join({std::move(link)}, options, ports, chief, patience)) {
        return std::move(*roster);
      }
    }
    patience.wait("node 0 at " + chief.text() + " (" + cause + ')', {});
  }
}

}  // namespace

Roster meet(const LaunchOptions& options, const std::vector<int>& ports, Guard& guard) {
  return options.node_rank == 0 ? lead(options, ports, guard) : follow(options, ports, guard);
}

}  // namespace tensorlite::cli
