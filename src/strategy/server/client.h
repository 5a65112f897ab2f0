#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "strategy/control/home_process.h"
#include "strategy/server/protocol.h"

namespace tensorlite::detail::ps {

/// As `dial`, for one of the job's servers.
using Dialer = std::function<std::unique_ptr<Line>(int server, std::string& obstacle,
                                                   const std::function<bool()>& goes_on)>;

/// What the chief puts back on a server that has been restarted.
class Restorable {
 public:
  /// Called on another thread whenever `server` has been reached anew.
  virtual void restore(int server) = 0;

 protected:
  ~Restorable() = default;
};

/// A worker's connections to the servers. From its start a thread keeps a line open to each, by
/// which the server knows that the worker lives however busy it is.
///
/// Any threads may call. A call is repeated until it has a reply that is `ok`, and throws Error if
/// it is refused or the server stays away, and an Interruption if its attempt has been dropped.
class Client {
 public:
  Client(Job job, Dialer dialer);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { leave(); }

  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] int servers() const { return static_cast<int>(job_.servers.size()); }
  [[nodiscard]] bool is_chief() const { return job_.task == 0; }

  /// `again`, if given, is what to send once the server has said that it is waiting.
  Message call(int server, Message message, const std::function<Message()>& again = {});
  /// One request, or null, for each server. They are under way at once.
  std::vector<Message> call_all(const std::vector<Message>& messages);
  void tell_all(const Message& message) { call_all(std::vector(servers(), message)); }

  /// Tells the servers that this worker is done. Later calls throw.
  void leave() noexcept;
  void watch(std::weak_ptr<Restorable> restorable);
  /// How often a server has turned out to be a new process.
  [[nodiscard]] std::int64_t restarts() const { return restarts_; }
  /// As in StrategyImpl.
  [[nodiscard]] bool chief_has_stopped() const { return chief_has_stopped_; }
  void set_chief_has_stopped(bool has) { chief_has_stopped_ = has; }
  /// As in StrategyImpl::describe_run.
  [[nodiscard]] std::string run() const;
  void set_run(std::string_view facts);
  /// The bytes and the waiting so far.
  [[nodiscard]] ClusterReport traffic() const;

  /// The number of this process's next session, and that of the one before it.
  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> next_session(std::uint64_t fingerprint);
  /// Says where in its program this process is, by which its `pool`s are matched with others'.
  void set_position(std::uint64_t position) { next_pool_ = position; }
  [[nodiscard]] std::vector<double> pool(const std::vector<double>& values, bool takes_first);

  /// Says, now and then, what a wait that began with this object is for.
  class Patience {
   public:
    explicit Patience(const Job& job) : job_(job) {}
    void waits_for(const std::string& what);

   private:
    const Job& job_;
    Clock::time_point start_ = Clock::now();
    double next_ = std::min(5.0, job_.options.peer_timeout_seconds);
  };

 private:
  using LinePtr = std::unique_ptr<Line>;
  struct Peer {
    std::vector<LinePtr> idle;
    std::uint64_t incarnation = 0;  // 0 until it has been reached.
    std::string failure;            // Once it has been given up.
    double seconds_waited = 0;
  };

  [[nodiscard]] LinePtr idle_line(int server);
  [[nodiscard]] LinePtr dial(int server, std::string& why_not);
  [[nodiscard]] Message finish_call(int server, LinePtr line, const Message& sent,
                                    std::string& why_not);
  [[nodiscard]] Message reach(int server, const Message& message);
  [[noreturn]] void give_up(int server, const std::string& failure);
  void keep_line_open(int server);

  Job job_;
  Dialer dialer_;
  HomeProcess home_;
  std::uint64_t incarnation_;
  std::atomic<std::int64_t> restarts_ = 0;
  std::atomic<std::uint64_t> next_pool_ = 0;
  std::atomic<bool> chief_has_stopped_ = false;
  std::atomic<Clock::time_point> end_{Clock::time_point::max()};  // Of all waiting.
  std::function<bool()> goes_on_ = [this] { return Clock::now() < end_.load(); };

  mutable std::mutex mutex_;  // For all below.
  std::vector<Peer> peers_;
  ClusterReport traffic_;
  std::string run_;
  std::vector<std::weak_ptr<Restorable>> watched_;
  std::map<std::uint64_t, std::uint64_t> sessions_;  // How many, by fingerprint.
  std::uint64_t last_session_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace tensorlite::detail::ps
