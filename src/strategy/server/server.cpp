#include "strategy/server/server.h"

#include <random>
#include <thread>

namespace tensorlite::detail::ps {
namespace {

constexpr std::int64_t ended_sessions_bytes = 256 << 20;
constexpr int most_strangers = 64;
constexpr double seconds_to_greet = 5;
constexpr std::size_t most_pooled = 1 << 16;

template <class T = Nothing>
Message ok(const T& body = {}) {
  return encode(0, Status::ok, body);
}

/// Takes as long wherever the first difference is.
bool is_same_secret(const std::string& given, const std::string& own) {
  std::size_t difference = given.size() ^ own.size();
  for (std::size_t at = 0; at < own.size(); ++at) {
    difference |= static_cast<unsigned char>(own[at] ^ (at < given.size() ? given[at] : 0));
  }
  return difference == 0;
}

/// What `answer` returns, or the reply for what it throws.
template <class Answer>
Message reply_of(const Answer& answer) {
  try {
    return answer();
  } catch (const Interruption& interruption) {
    return encode(0, interruption.status, interruption.text);
  } catch (const std::bad_alloc&) {
    return encode(0, Status::refused, std::string("a server is out of memory. Use more servers."));
  } catch (const std::exception& error) {
    return encode(0, Status::refused, std::string(error.what()));
  }
}

}  // namespace

std::uint64_t unique_number() {
  std::random_device device;
  return (std::uint64_t{device()} << 32 | device()) | 1;
}

Server::Server(Job job, int threads)
    : job_(std::move(job)), threads_(threads), incarnation_(unique_number()), roster_(job_) {}

void Server::converse(Line& line) {
  const Clock::time_point start = Clock::now();
  int worker = -1;
  Message hello;
  for (const bool has_room = ++strangers_ <= most_strangers;
       has_room && !hello && !is_stopped_ && line.fault().empty() &&
       seconds_since(start) < seconds_to_greet;) {
    hello = line.receive();
  }
  --strangers_;
  if (hello) {
    line.send(reply_of([&] {
      worker = greet(hello);
      return ok(incarnation_);
    }));
  }
  if (worker < 0) {
    return;
  }
  while (!is_stopped_ && line.fault().empty()) {
    if (const Message message = line.receive()) {
      line.send(reply_of([&] { return answer(worker, message); }));
    }
  }
  std::unique_lock lock(mutex_);
  const bool is_lost = roster_.disconnect(worker);
  if (is_lost) {
    remove(worker);
  }
  changed_.notify_all();
  lock.unlock();
  if (is_lost && !is_stopped_ && job_.task == 0) {
    job_.say(text("{} was lost, and may join again.", roster_.name(worker)));
  }
}

void Server::wait(const std::function<bool()>& asks_to_stop) {
  std::optional<Clock::time_point> asked;
  std::unique_lock lock(mutex_);
  try {
    while (!is_stopped_ && !roster_.job_is_over()) {
      if (!asked && asks_to_stop()) {
        asked = Clock::now();
      }
      if (asked && (!roster_.has_line(0) || seconds_since(*asked) > roster_.timeout())) {
        break;
      }
      changed_.wait_for(lock, longest_wait);
    }
  } catch (const Error& error) {
    stop();
    fail("serve: {}", std::string_view(error.what()));
  }
  stop();
}

int Server::greet(const Message& message) {
  Reader reader(message);
  require(reader.next<std::int64_t>() == static_cast<int>(Kind::hello), "it is no greeting");
  if (const auto version = reader.next<std::int64_t>(); version != protocol_version) {
    fail(
        "the server speaks version {} of the protocol, and the worker version {}. Run one version "
        "of tensorlite in all processes.",
        protocol_version, version);
  }
  const auto hello = reader.last<Hello>();
  if (!is_same_secret(hello.token, job_.options.token)) {
    fail("the server has another token. Give every process of the job the same TENSORLITE_TOKEN.");
  }
  if (hello.server != job_.task || hello.servers != std::ssize(job_.servers)) {
    fail(
        "the worker takes it for server {} of {}, but it is server {} of {}. Give every process "
        "the "
        "same list of servers.",
        hello.server, hello.servers, job_.task, job_.servers.size());
  }
  require(hello.worker >= 0 && hello.worker < most_workers, "it names no worker");
  const std::lock_guard lock(mutex_);
  roster_.connect(static_cast<int>(hello.worker), hello.incarnation);
  return static_cast<int>(hello.worker);
}

Message Server::answer(int worker, const Message& message) {
  Reader reader(message);
  const auto kind = reader.next<Kind>();
  const auto id = reader.next<std::uint64_t>();
  if (kind == Kind::beat) {
    std::this_thread::sleep_for(longest_wait);
    return ok();
  }
  require(worker == 0 || (kind != Kind::create && kind != Kind::write && kind != Kind::open),
          "only the chief makes a session");
  if (kind == Kind::create) {
    create(id, reader.last<Create>());
    return ok();
  }
  if (kind >= Kind::write && kind <= Kind::apply) {
    return ask_store(worker, kind, id, reader, message);
  }
  const Clock::time_point deadline = Clock::now() + longest_wait;
  std::unique_lock lock(mutex_);
  changed_.notify_all();  // They look once this has been decided, or is waiting in its turn.
  for (;;) {
    try {
      Message reply = decide(worker, kind, id, reader, message);
      changed_.notify_all();
      return reply;
    } catch (const Interruption& interruption) {
      if (interruption.status == Status::dropped ||
          changed_.wait_until(lock, deadline) == std::cv_status::timeout) {
        throw;
      }
    }
  }
}

Message Server::ask_store(int worker, Kind kind, std::uint64_t id, Reader& reader,
                          const Message& message) {
  std::unique_lock lock(mutex_);
  const auto found = sessions_.find(id);
  const bool is_being_made = kind == Kind::write && found != sessions_.end() && found->second.store;
  const std::shared_ptr<Store> store =
      (is_being_made ? found->second : session_for(worker, id)).store;
  lock.unlock();
  switch (kind) {
    case Kind::read:
      return store->read(reader.last<Read>());
    case Kind::read_rows:
      return store->read_rows(reader.last<ReadRows>());
    case Kind::read_sum:
      return store->read_sum(reader.last<ReadSum>());
    case Kind::push:
      return ok(store->push(worker, reader.last<Push>(), message));
    case Kind::write:
      store->write(reader.last<Write>());
      return ok();
    case Kind::freeze:
      store->freeze(worker, reader.last<Freeze>());
      return ok();
    default:
      store->apply(reader.last<Apply>());
      return ok();
  }
}

Message Server::decide(int worker, Kind kind, std::uint64_t id, Reader reader,
                       const Message& message) {
  const auto ledger = [&]() -> Ledger& {
    Session& session = session_for(worker, id);
    if (!session.error.empty()) {
      fail("{}", session.error);
    }
    return *session.ledger;
  };
  switch (kind) {
    case Kind::pool:
      return ok(pool(worker, reader.last<Pool>()));
    case Kind::find:
      return ok(find(worker, id, reader.last<Find>()));
    case Kind::begin:
      return ok(ledger().begin(worker, reader.last<Begin>()));
    case Kind::sum:
      return session_for(worker, id).ledger->sum(worker, reader.last<Sum>(), message);
    case Kind::check:
      return ok(session_for(worker, id).ledger->check(worker, reader.last<Check>()));
    case Kind::commit:
      return ok(session_for(worker, id).ledger->commit(worker, reader.last<Commit>()));
    case Kind::give_up:
      ledger().give_up(worker, reader.last<GiveUp>());
      break;
    case Kind::let_go:
      ledger().let_go(worker);
      break;
    case Kind::open:
      open(id, reader.last<Open>());
      break;
    case Kind::close:
      close(worker, id, reader.last<Close>());
      break;
    case Kind::release:
      if (const auto found = sessions_.find(id); found != sessions_.end()) {
        found->second.readers.erase(worker);
      }
      forget_old_sessions();
      break;
    case Kind::goodbye:
      roster_.leave(worker);
      remove(worker);
      for (auto& entry : sessions_) {
        if (worker == 0 && entry.second.ledger) {
          entry.second.ledger->end();
        }
      }
      break;
    default:
      require(false, "it is no request");
  }
  return ok();
}

Server::Session& Server::session_for(int worker, std::uint64_t id) {
  if (forgotten_.contains(id)) {
    fail(
        "the job finished with this trainer before this worker came to it, and its weights are "
        "gone. Resume from the job's checkpoint.");
  }
  const auto found = sessions_.find(id);
  if (found != sessions_.end() && !found->second.ledger && !found->second.error.empty()) {
    fail("{}", found->second.error);
  }
  if (found == sessions_.end() || !found->second.ledger) {
    roster_.require_reachable(0, "to restore a server");
    throw Interruption(Status::unknown_session,
                       found != sessions_.end() ? "the chief to restore a server" : "");
  }
  found->second.readers.insert(worker);
  return found->second;
}

bool Server::find(int worker, std::uint64_t id, const Find& request) {
  const auto found = sessions_.find(id);
  const bool is_open = found != sessions_.end() && found->second.ledger;
  if (worker == 0 && !(is_open && found->second.error.empty())) {
    return false;
  }
  if (is_open || forgotten_.contains(id)) {
    static_cast<void>(session_for(worker, id));
    return true;
  }
  if (successors_.contains(request.previous) || (request.previous == 0 && !successors_.empty())) {
    fail(
        "this worker's trainer is not the chief's: its model, optimizer, seed or mode differs. Run "
        "the same program on all workers, and resume all from the same checkpoint.");
  }
  roster_.require_reachable(0, "to start the training");
  throw Interruption(Status::waiting, roster_.name(0) + " to start the training");
}

void Server::create(std::uint64_t id, const Create& request) {
  {
    const std::lock_guard lock(mutex_);
    sessions_.erase(id);
    forgotten_.erase(id);
    sessions_[id];
  }
  auto store =
      std::make_shared<Store>(request, job_.task, static_cast<int>(job_.servers.size()), threads_);
  const std::lock_guard lock(mutex_);
  sessions_[id].store = std::move(store);
}

void Server::open(std::uint64_t id, const Open& request) {
  const auto found = sessions_.find(id);
  if (found == sessions_.end() || !found->second.store) {
    throw Interruption(Status::unknown_session, "");
  }
  if (!found->second.ledger) {
    found->second.ledger.emplace(request, roster_);
    found->second.readers.insert(0);
    successors_[request.previous] = id;
  }
}

void Server::close(int worker, std::uint64_t id, const Close& request) {
  if (worker != 0 && !sessions_.contains(id)) {
    return;
  }
  Session& session = sessions_[id];
  if (worker == 0) {
    session.error = request.error;
    session.ended_as = ++ended_;
  }
  if (session.ledger) {
    session.ledger->remove(worker);
    if (worker == 0) {
      session.ledger->end();
    }
  }
}

std::vector<double> Server::pool(int worker, const Pool& request) {
  if (!pooled_.contains(request.key)) {
    pooled_order_.push_back(request.key);
    if (pooled_order_.size() > most_pooled) {
      pooled_.erase(pooled_order_.front());
      pooled_order_.pop_front();
    }
  }
  Pooled& pooled = pooled_[request.key];
  if (!pooled.result && request.takes_first) {
    pooled.result = request.values;
  }
  if (pooled.result) {
    return *pooled.result;
  }
  pooled.terms[worker] = request.values;
  std::vector<double> total(request.values.size());
  for (int other = 0; other < roster_.listed(); ++other) {
    const auto found = pooled.terms.find(other);
    if (found == pooled.terms.end()) {
      roster_.require_reachable(other, "for sum_over_workers");
      throw Interruption(Status::waiting, roster_.name(other) + " in sum_over_workers");
    }
    if (found->second.size() != total.size()) {
      fail("sum_over_workers: {} gave {} values and {} gave {}. Give all of them as many.",
           roster_.name(other), found->second.size(), roster_.name(worker), total.size());
    }
    std::ranges::transform(total, found->second, total.begin(), std::plus());
  }
  pooled = {{}, total};
  return total;
}

void Server::remove(int worker) {
  for (auto& entry : sessions_) {
    Session& session = entry.second;
    session.readers.erase(worker);
    if (session.ledger) {
      session.ledger->remove(worker);
      session.store->drop_snapshots_of(worker);
    }
  }
  forget_old_sessions();
}

/// The latest are kept for a worker that joins late, and has yet to pass through them.
void Server::forget_old_sessions() {
  std::map<std::int64_t, std::uint64_t, std::greater<>> latest_first;
  for (const auto& entry : sessions_) {
    const Session& session = entry.second;
    if (session.ended_as > 0 && session.readers.empty() && session.store) {
      latest_first[session.ended_as] = entry.first;
    }
  }
  std::int64_t bytes = 0;
  for (const auto& entry : latest_first) {
    bytes += sessions_[entry.second].store->bytes();
    if (bytes > ended_sessions_bytes) {
      sessions_.erase(entry.second);
      forgotten_.insert(entry.second);
    }
  }
}

}  // namespace tensorlite::detail::ps
