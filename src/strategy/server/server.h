#pragma once

#include <atomic>

#include "strategy/server/ledger.h"
#include "strategy/server/store.h"

namespace tensorlite::detail::ps {

/// A parameter server, apart from how its lines are made.
class Server {
 public:
  Server(Job job, int threads);

  /// Answers the requests on `line` until it breaks or the server stops. Each line has a thread.
  void converse(Line& line);
  /// Stops the server once the job has ended, or as serve_until says. Throws Error for the loss of
  /// the chief.
  void wait(const std::function<bool()>& asks_to_stop = [] { return false; });
  void stop() { is_stopped_ = true; }

 private:
  struct Session {
    std::shared_ptr<Store> store;
    std::optional<Ledger> ledger;  // Once it is open. Only server 0's is asked.
    std::set<int> readers;
    std::int64_t ended_as = 0;  // Its place among those that the chief has closed.
    std::string error;
  };
  struct Pooled {
    std::map<int, std::vector<double>> terms;  // By worker.
    std::optional<std::vector<double>> result;
  };

  [[nodiscard]] int greet(const Envelope& request);
  [[nodiscard]] Message answer(int worker, const Message& message);
  [[nodiscard]] Message ask_store(int worker, const Message& sent);
  [[nodiscard]] Message decide(int worker, const Message& sent);
  [[nodiscard]] Session& session_for(int worker, std::uint64_t id);
  [[nodiscard]] bool find(int worker, std::uint64_t id, std::uint64_t previous);
  void create(std::uint64_t id, const Create& request);
  void open(std::uint64_t id, const Open& request);
  void close(int worker, std::uint64_t id, const std::string& error);
  [[nodiscard]] std::vector<double> pool(int worker, const Pool& request);
  void remove(int worker);
  void forget_old_sessions();

  Job job_;
  int threads_;
  std::uint64_t incarnation_;
  std::atomic<bool> is_stopped_ = false;

  std::mutex mutex_;  // For all below. A Store has its own.
  std::condition_variable changed_;
  Roster roster_;
  std::map<std::uint64_t, Session> sessions_;
  std::map<std::uint64_t, std::uint64_t> successors_;  // The session that the chief opened next.
  std::set<std::uint64_t> forgotten_;
  std::int64_t ended_ = 0;
  std::map<std::uint64_t, Pooled> pooled_;
  std::deque<std::uint64_t> pooled_order_;
};

/// Differs from call to call and from process to process, and is never 0.
[[nodiscard]] std::uint64_t unique_number();

}  // namespace tensorlite::detail::ps
