#include "strategy/server/server.h"

#include <random>
#include <thread>

namespace tensorlite::detail::ps {
namespace {

constexpr std::int64_t ended_sessions_bytes = 256 << 20;
constexpr std::size_t most_pooled = 1 << 16;

}  // namespace

std::uint64_t unique_number() {
  std::random_device device;
  return (std::uint64_t{device()} << 32 | device()) | 1;
}

Server::Server(Job job, int threads)
    : job_(std::move(job)), threads_(threads), incarnation_(unique_number()), roster_(job_) {}

void Server::converse(Line& line) {
  const auto goes_on = [this] { return !is_stopped_; };
  int worker = -1;
  if (const Message hello = line.await(goes_on)) {
    line.send(reply_of([&] {
      worker = greet(hello->head);
      return message(0, &Envelope::set_number, incarnation_);
    }));
  }
  if (worker < 0) {
    return;
  }
  while (const Message request = line.await(goes_on)) {
    line.send(reply_of([&] { return answer(worker, request); }));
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

int Server::greet(const Envelope& request) {
  const Hello& hello = request.hello();
  require(request.has_hello() && hello.worker() >= 0 && hello.worker() < most_workers,
          "it names no worker");
  if (hello.server() != job_.task || hello.servers() != std::ssize(job_.servers)) {
    fail(
        "the worker takes it for server {} of {}, but it is server {} of {}. Give every process "
        "the same list of servers.",
        hello.server(), hello.servers(), job_.task, job_.servers.size());
  }
  const std::lock_guard lock(mutex_);
  roster_.connect(hello.worker(), hello.incarnation());
  return hello.worker();
}

Message Server::answer(int worker, const Message& message) {
  const Envelope& request = message->head;
  if (request.has_beat()) {
    std::this_thread::sleep_for(longest_wait);
    return draft();
  }
  require(worker == 0 || !(request.has_create() || request.has_write() || request.has_open()),
          "only the chief makes a session");
  if (request.has_create()) {
    create(request.session(), request.create());
    return draft();
  }
  if (request.body_case() >= Envelope::kWrite && request.body_case() <= Envelope::kApply) {
    return ask_store(worker, message);
  }
  const Clock::time_point deadline = Clock::now() + longest_wait;
  std::unique_lock lock(mutex_);
  changed_.notify_all();  // They look once this has been decided, or is waiting in its turn.
  for (;;) {
    try {
      Message reply = decide(worker, message);
      changed_.notify_all();
      return reply;
    } catch (const Interruption& interruption) {
      if (interruption.status == Envelope::DROPPED ||
          changed_.wait_until(lock, deadline) == std::cv_status::timeout) {
        throw;
      }
    }
  }
}

Message Server::ask_store(int worker, const Message& sent) {
  const Envelope& request = sent->head;
  std::unique_lock lock(mutex_);
  const auto found = sessions_.find(request.session());
  const bool is_being_made = request.has_write() && found != sessions_.end() && found->second.store;
  const std::shared_ptr<Store> store =
      (is_being_made ? found->second : session_for(worker, request.session())).store;
  lock.unlock();
  switch (request.body_case()) {
    case Envelope::kRead:
      return store->read(request.read());
    case Envelope::kReadRows:
      return store->read_rows(request.read_rows(), elements_of<std::int64_t>(sent->blob()));
    case Envelope::kReadSum:
      return store->read_sum(request.read_sum());
    case Envelope::kPush:
      return message(0, &Envelope::mutable_summed, store->push(worker, sent));
    case Envelope::kWrite:
      store->write(request.write(), sent->blob());
      break;
    case Envelope::kApply:
      store->apply(request.apply());
      break;
    default:
      store->freeze(worker, array_of(request.has_thaw() ? request.thaw() : request.freeze()),
                    request.has_thaw());
  }
  return draft();
}

Message Server::decide(int worker, const Message& sent) {
  const Envelope& request = sent->head;
  const std::uint64_t id = request.session();
  const Draft reply = draft();
  const auto ledger = [&]() -> Ledger& {
    Session& session = session_for(worker, id);
    if (!session.error.empty()) {
      fail("{}", session.error);
    }
    return *session.ledger;
  };
  switch (request.body_case()) {
    case Envelope::kPool:
      assign(reply->head.mutable_pool()->mutable_values(), pool(worker, request.pool()));
      break;
    case Envelope::kFind:
      return message(0, &Envelope::set_number, find(worker, id, request.find()) ? 1 : 0);
    case Envelope::kBegin:
      return message(0, &Envelope::mutable_turn, ledger().begin(worker, request.begin()));
    case Envelope::kSum:
      return session_for(worker, id).ledger->sum(worker, sent);
    case Envelope::kCheck:
      reply->head.set_text(session_for(worker, id).ledger->check(worker, request.check()));
      break;
    case Envelope::kCommit:
      return message(0, &Envelope::mutable_committed,
                     session_for(worker, id).ledger->commit(worker, request.commit()));
    case Envelope::kGiveUp:
      ledger().give_up(worker, request.give_up(), request.text());
      break;
    case Envelope::kLetGo:
      ledger().let_go(worker);
      break;
    case Envelope::kOpen:
      open(id, request.open());
      break;
    case Envelope::kClose:
      close(worker, id, request.close());
      break;
    case Envelope::kRelease:
      if (const auto found = sessions_.find(id); found != sessions_.end()) {
        found->second.readers.erase(worker);
      }
      forget_old_sessions();
      break;
    case Envelope::kGoodbye:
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
  return reply;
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
    throw Interruption(Envelope::UNKNOWN_SESSION,
                       found != sessions_.end() ? "the chief to restore a server" : "");
  }
  found->second.readers.insert(worker);
  return found->second;
}

bool Server::find(int worker, std::uint64_t id, std::uint64_t previous) {
  const auto found = sessions_.find(id);
  const bool is_open = found != sessions_.end() && found->second.ledger;
  if (worker == 0 && !(is_open && found->second.error.empty())) {
    return false;
  }
  if (is_open || forgotten_.contains(id)) {
    static_cast<void>(session_for(worker, id));
    return true;
  }
  if (successors_.contains(previous) || (previous == 0 && !successors_.empty())) {
    fail(
        "this worker's trainer is not the chief's: its model, optimizer, seed or mode differs. Run "
        "the same program on all workers, and resume all from the same checkpoint.");
  }
  roster_.require_reachable(0, "to start the training");
  throw Interruption(Envelope::WAITING, roster_.name(0) + " to start the training");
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
    throw Interruption(Envelope::UNKNOWN_SESSION, "");
  }
  if (!found->second.ledger) {
    found->second.ledger.emplace(request, roster_);
    found->second.readers.insert(0);
    successors_[request.previous()] = id;
  }
}

void Server::close(int worker, std::uint64_t id, const std::string& error) {
  if (worker != 0 && !sessions_.contains(id)) {
    return;
  }
  Session& session = sessions_[id];
  if (worker == 0) {
    session.error = error;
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
  if (!pooled_.contains(request.key())) {
    pooled_order_.push_back(request.key());
    if (pooled_order_.size() > most_pooled) {
      pooled_.erase(pooled_order_.front());
      pooled_order_.pop_front();
    }
  }
  Pooled& pooled = pooled_[request.key()];
  const std::vector<double> own(request.values().begin(), request.values().end());
  if (!pooled.result && request.takes_first()) {
    pooled.result = own;
  }
  if (pooled.result) {
    return *pooled.result;
  }
  pooled.terms[worker] = own;
  std::vector<double> total(own.size());
  for (int other = 0; other < roster_.listed(); ++other) {
    const auto found = pooled.terms.find(other);
    if (found == pooled.terms.end()) {
      roster_.require_reachable(other, "for sum_over_workers");
      throw Interruption(Envelope::WAITING, roster_.name(other) + " in sum_over_workers");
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
