#pragma once

#include <tensorlite/train/trainer.h>

#include <future>
#include <set>

#include "strategy/server/client.h"
#include "strategy/server/server.h"

namespace tensorlite::test {

/// Servers and workers as threads of this process, on lines that can be broken at will.
class LocalCluster {
 public:
  using Kind = detail::Envelope::BodyCase;
  /// What becomes of a request.
  enum class Fate : std::uint8_t { arrives, reply_is_lost, worker_dies_before, worker_dies_after };

  LocalCluster(int servers, int workers, StrategyOptions options = {});
  LocalCluster(const LocalCluster&) = delete;
  LocalCluster& operator=(const LocalCluster&) = delete;
  ~LocalCluster();

  /// A new process with that number, which leaves when its last handle is gone.
  [[nodiscard]] Strategy start_worker(int worker);
  /// Runs `work` for each listed worker, on threads, and returns what each threw, or "".
  std::vector<std::string> run(const std::function<void(const Strategy&)>& work);
  /// A process of which the servers see nothing more.
  void kill_worker(int worker);
  void restart_server(int server);
  [[nodiscard]] std::shared_ptr<detail::ps::Client> connect(int worker);

  /// Called on the worker's threads. To be set before any worker is started.
  std::function<Fate(int worker, int server, Kind kind)> fate;

 private:
  struct Pipe;
  class End;

  [[nodiscard]] detail::Job job_for(bool is_server, int task) const;
  void break_pipes(const std::function<bool(const Pipe&)>& which);

  int workers_;
  StrategyOptions options_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<detail::ps::Server>> servers_;
  std::vector<std::shared_ptr<Pipe>> pipes_;
  std::map<int, int> lives_;  // By worker: how many of its processes have been killed.
  std::vector<std::thread> threads_;
  std::vector<std::future<void>> departures_;  // One for each client.
};

}  // namespace tensorlite::test
