#include "strategy/server/client.h"

#include "core/random_bits.h"
#include "strategy/control/quiet_thread.h"
#include "strategy/server/server.h"

namespace tensorlite::detail::ps {
namespace {

constexpr std::chrono::milliseconds pause_between_tries{50};
constexpr std::chrono::seconds time_to_say_goodbye{3};

}  // namespace

void Client::Patience::waits_for(const std::string& what) {
  if (const double seconds = seconds_since(start_); seconds >= next_) {
    next_ = seconds + 30;
    job_.say(text("Waiting for {} ({:.0f} s).", what, seconds));
  }
}

Client::Client(Job job, Dialer dialer)
    : job_(std::move(job)),
      dialer_(std::move(dialer)),
      incarnation_(unique_number()),
      peers_(job_.servers.size()) {
  for (int server = 0; server < servers(); ++server) {
    threads_.push_back(start_quiet_thread([this, server] { keep_line_open(server); }));
  }
}

void Client::keep_line_open(int server) {
  const Message beat = message(0, &Envelope::set_beat, true);
  while (goes_on_()) {
    try {
      std::string why_not;
      const LinePtr line = dial(server, why_not);
      std::unique_lock lock(mutex_);
      const auto watched = line ? watched_ : decltype(watched_)();
      lock.unlock();
      for (const std::weak_ptr<Restorable>& each : watched) {
        if (const std::shared_ptr<Restorable> restorable = each.lock()) {
          restorable->restore(server);
        }
      }
      for (bool is_up = line != nullptr; is_up;) {
        line->send(beat);
        is_up = line->await(goes_on_) != nullptr;
      }
    } catch (const Error&) {  // The next call will meet the same.
      return;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is lost again; redial.
    }
    std::this_thread::sleep_for(pause_between_tries);
  }
}

Client::LinePtr Client::idle_line(int server) {
  home_.require_current();
  const std::lock_guard lock(mutex_);
  Peer& peer = peers_[server];
  if (!peer.failure.empty()) {
    fail("{}", peer.failure);
  }
  LinePtr line;
  if (!peer.idle.empty()) {
    line = std::move(peer.idle.back());
    peer.idle.pop_back();
  }
  return line;
}

Client::LinePtr Client::dial(int server, std::string& why_not) {
  LinePtr line = dialer_(server, why_not, goes_on_);
  if (!line) {
    return nullptr;
  }
  Hello hello;
  hello.set_worker(job_.task);
  hello.set_incarnation(incarnation_);
  hello.set_server(server);
  hello.set_servers(servers());
  line->send(message(0, &Envelope::mutable_hello, hello));
  const Message reply = line->await(goes_on_);
  why_not = reply ? reply->head.text() : line->fault();
  if (reply && reply->head.status() == Envelope::REFUSED) {
    give_up(server, text("{} refused this worker: {}", job_.server_name(server), why_not));
  }
  if (!reply || reply->head.status() != Envelope::OK) {
    return nullptr;
  }
  const std::uint64_t incarnation = reply->head.number();
  const std::lock_guard lock(mutex_);
  const std::uint64_t before = std::exchange(peers_[server].incarnation, incarnation);
  restarts_ += before != 0 && before != incarnation ? 1 : 0;
  return line;
}

void Client::give_up(int server, const std::string& failure) {
  const std::lock_guard lock(mutex_);
  peers_[server].failure = failure;
  fail("{}", failure);
}

Message Client::finish_call(int server, LinePtr line, const Message& sent, std::string& why_not) {
  const Clock::time_point start = Clock::now();
  Message reply = line->await(goes_on_);
  why_not = line->fault();
  const std::lock_guard lock(mutex_);
  peers_[server].seconds_waited += seconds_since(start);
  traffic_.bytes_sent += sent->bytes();
  if (reply) {
    traffic_.bytes_received += reply->bytes();
    peers_[server].idle.push_back(std::move(line));
  }
  return reply;
}

Message Client::reach(int server, const Message& message) {
  if (message->bytes() > most_message_bytes) {
    fail("a message of {} bytes is over the protocol's limit of {}. Use fewer tensors or values.",
         message->bytes(), most_message_bytes);
  }
  std::optional<Clock::time_point> lost_at;
  for (Patience patience(job_);; std::this_thread::sleep_for(pause_between_tries)) {
    std::string why_not;
    LinePtr line = idle_line(server);
    line = line ? std::move(line) : dial(server, why_not);
    if (line) {
      line->send(message);
      if (Message reply = finish_call(server, std::move(line), message, why_not)) {
        return reply;
      }
    }
    lost_at = lost_at.value_or(Clock::now());
    const std::string name = job_.server_name(server);
    std::unique_lock lock(mutex_);
    const bool was_reached = peers_[server].incarnation != 0;
    lock.unlock();
    if (!was_reached) {
      job_.note_unmet();
    }
    const double limit =
        was_reached ? job_.options.peer_timeout_seconds : job_.options.start_timeout_seconds;
    if (seconds_since(*lost_at) > limit || !goes_on_()) {
      give_up(server, text("{} {} within {} s: {}. {}", name,
                           was_reached ? "was lost and has not come back" : "was not reached",
                           limit, why_not,
                           was_reached ? "Start the job again, and resume from its checkpoint."
                                       : "Check that it runs, and that both or neither use TLS."));
    }
    patience.waits_for(text("{}: {}", name, why_not));
  }
}

Message Client::call(int server, Message message, const std::function<Message()>& again) {
  std::optional<Clock::time_point> unknown_since;
  for (Patience patience(job_);;) {
    Message reply = reach(server, message);
    const Envelope::Status status = reply->head.status();
    if (status == Envelope::OK) {
      return reply;
    }
    const std::string& words = reply->head.text();
    // Whoever is making a session is the one that would have to restore it.
    const bool makes_session = message->head.has_write() || message->head.has_open();
    if (status == Envelope::WAITING) {
      patience.waits_for(words);
      message = again ? again() : message;
    } else if (status == Envelope::UNKNOWN_SESSION && !makes_session) {
      // Words say that the chief is at work on it.
      unknown_since = words.empty() ? unknown_since.value_or(Clock::now()) : Clock::now();
      if (seconds_since(*unknown_since) > job_.options.peer_timeout_seconds) {
        give_up(server, text("{} was restarted, and the chief has not restored it. Start the job "
                             "again, and resume from its checkpoint.",
                             job_.server_name(server)));
      }
      patience.waits_for("the chief to restore " + job_.server_name(server));
      std::this_thread::sleep_for(pause_between_tries);
    } else if (status == Envelope::REFUSED) {
      fail("{}", words);
    } else {
      throw Interruption(status, words);
    }
  }
}

std::vector<Message> Client::call_all(const std::vector<Message>& messages) {
  std::vector<LinePtr> lines(messages.size());
  std::vector<Message> replies(messages.size());
  for (int server = 0; server < servers(); ++server) {
    const Message& message = messages[server];
    if (message && message->bytes() <= most_message_bytes && (lines[server] = idle_line(server))) {
      lines[server]->send(message);
    }
  }
  for (int server = 0; server < servers(); ++server) {
    if (std::string why_not; lines[server]) {
      replies[server] = finish_call(server, std::move(lines[server]), messages[server], why_not);
    }
  }
  for (int server = 0; server < servers(); ++server) {
    if (messages[server] && !(replies[server] && replies[server]->head.status() == Envelope::OK)) {
      replies[server] = call(server, messages[server]);
    }
  }
  return replies;
}

void Client::leave() noexcept {
  if (threads_.empty() || !home_.is_current()) {
    return;
  }
  for (int server = 0; server < servers(); ++server) {
    end_ = Clock::now() + time_to_say_goodbye;
    if_possible([&] { call(server, message(0, &Envelope::set_goodbye, true)); });
  }
  end_ = Clock::now();
  for (std::thread& thread : std::exchange(threads_, {})) {
    thread.join();
  }
  const std::lock_guard lock(mutex_);
  for (Peer& peer : peers_) {
    peer.idle.clear();
    peer.failure = "this process has left its job, and what the servers held is out of its reach.";
  }
}

void Client::watch(std::weak_ptr<Restorable> restorable) {
  const std::lock_guard lock(mutex_);
  std::erase_if(watched_, [](const auto& each) { return each.expired(); });
  watched_.push_back(std::move(restorable));
}

std::string Client::run() const {
  const std::lock_guard lock(mutex_);
  return run_;
}

void Client::set_run(std::string_view facts) {
  const std::lock_guard lock(mutex_);
  run_ = facts.substr(0, most_message_bytes / 2);
}

ClusterReport Client::traffic() const {
  const std::lock_guard lock(mutex_);
  ClusterReport report = traffic_;
  report.seconds_waited.resize(job_.workers.size());
  for (const Peer& peer : peers_) {
    report.seconds_waited.push_back(peer.seconds_waited);
  }
  return report;
}

std::pair<std::uint64_t, std::uint64_t> Client::next_session(std::uint64_t fingerprint) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t id = derive_key(fingerprint, sessions_[fingerprint]++);
  return {id, std::exchange(last_session_, id)};
}

std::vector<double> Client::pool(const std::vector<double>& values, bool takes_first) {
  Pool request;
  request.set_key(next_pool_++);
  request.set_takes_first(takes_first);
  assign(request.mutable_values(), values);
  const Message reply = call(0, message(0, &Envelope::mutable_pool, request));
  return {reply->head.pool().values().begin(), reply->head.pool().values().end()};
}

}  // namespace tensorlite::detail::ps
