#include "server/local_cluster.h"

#include "strategy/server/parameter_server.h"

namespace tensorlite::test {

namespace ps = detail::ps;

struct LocalCluster::Pipe {
  int worker = 0;
  int server = 0;
  std::mutex mutex{};
  std::condition_variable changed{};
  std::array<detail::Message, 2> waiting{};  // For the server, and for the worker.
  bool is_broken = false;

  void cut() {
    const std::lock_guard lock(mutex);
    is_broken = true;
    changed.notify_all();
  }
};

class LocalCluster::End final : public detail::Line {
 public:
  /// The server's end has no `cluster`.
  End(std::shared_ptr<Pipe> pipe, LocalCluster* cluster)
      : pipe_(std::move(pipe)), cluster_(cluster), side_(cluster != nullptr ? 1 : 0) {}
  ~End() override { pipe_->cut(); }

  void send(detail::Message message) override {
    if (cluster_ != nullptr && cluster_->fate && fault_.empty()) {
      fate_ = cluster_->fate(pipe_->worker, pipe_->server, message->head.body_case());
    }
    if (fate_ == Fate::worker_dies_before) {
      cluster_->kill_worker(pipe_->worker);
    }
    const std::lock_guard lock(pipe_->mutex);
    if (!pipe_->is_broken) {
      pipe_->waiting[1 - side_] = std::move(message);
      pipe_->changed.notify_all();
    }
  }

  detail::Message receive() override {
    std::unique_lock lock(pipe_->mutex);
    pipe_->changed.wait_for(lock, detail::longest_wait,
                            [this] { return pipe_->waiting[side_] || pipe_->is_broken; });
    detail::Message message = std::exchange(pipe_->waiting[side_], nullptr);
    const bool is_broken = message ? fate_ != Fate::arrives : pipe_->is_broken;
    lock.unlock();
    if (message && fate_ == Fate::worker_dies_after) {
      cluster_->kill_worker(pipe_->worker);
    }
    fault_ = is_broken ? "the test broke it" : "";
    return is_broken ? nullptr : message;
  }

  [[nodiscard]] std::string fault() const override { return fault_; }

 private:
  std::shared_ptr<Pipe> pipe_;
  LocalCluster* cluster_;
  int side_;
  Fate fate_ = Fate::arrives;
  std::string fault_;
};

LocalCluster::LocalCluster(int servers, int workers, StrategyOptions options)
    : workers_(workers), options_(std::move(options)), servers_(servers) {
  options_.threads = 1;
  for (int server = 0; server < servers; ++server) {
    restart_server(server);
  }
}

LocalCluster::~LocalCluster() {
  std::ranges::for_each(departures_, &std::future<void>::wait);
  break_pipes([](const Pipe&) { return true; });
  for (std::thread& thread : threads_) {
    thread.join();
  }
}

detail::Job LocalCluster::job_for(bool is_server, int task) const {
  detail::Job job;
  job.workers.resize(workers_);
  job.servers.resize(servers_.size());
  job.is_server = is_server;
  job.task = task;
  job.options = options_;
  return job;
}

void LocalCluster::break_pipes(const std::function<bool(const Pipe&)>& which) {
  for (const auto& pipe : pipes_) {
    if (which(*pipe)) {
      pipe->cut();
    }
  }
}

void LocalCluster::kill_worker(int worker) {
  const std::lock_guard lock(mutex_);
  ++lives_[worker];
  break_pipes([&](const Pipe& pipe) { return pipe.worker == worker; });
}

void LocalCluster::restart_server(int server) {
  const std::lock_guard lock(mutex_);
  break_pipes([&](const Pipe& pipe) { return pipe.server == server; });
  servers_[server] = std::make_shared<ps::Server>(job_for(true, server), 1);
}

std::shared_ptr<ps::Client> LocalCluster::connect(int worker) {
  const std::lock_guard outer(mutex_);
  const auto dial = [this, worker, life = lives_[worker]](int server, auto& /*obstacle*/,
                                                          const auto& /*goes_on*/) {
    const std::lock_guard lock(mutex_);
    if (lives_[worker] != life) {
      throw Error("killed");
    }
    const auto pipe = pipes_.emplace_back(std::make_shared<Pipe>());
    pipe->worker = worker;
    pipe->server = server;
    threads_.emplace_back([pipe, process = servers_[server]] {
      End end(pipe, nullptr);
      process->converse(end);
    });
    return std::make_unique<End>(pipe, this);
  };
  // A real process keeps its client until it exits. Here the last handle may go on one of the
  // client's own threads, which cannot wait for itself to end.
  const auto gone = std::make_shared<std::promise<void>>();
  const auto release = [gone, maker = std::this_thread::get_id()](ps::Client* client) {
    std::thread leaving([gone, client] {
      delete client;
      gone->set_value();
    });
    std::this_thread::get_id() == maker ? leaving.join() : leaving.detach();
  };
  departures_.push_back(gone->get_future());
  return {new ps::Client(job_for(false, worker), dial), release};
}

Strategy LocalCluster::start_worker(int worker) {
  struct Made : Strategy {
    explicit Made(std::shared_ptr<const detail::StrategyImpl> impl) : Strategy(std::move(impl)) {}
  };
  return Made(ps::make_worker(job_for(false, worker), connect(worker)));
}

std::vector<std::string> LocalCluster::run(const std::function<void(const Strategy&)>& work) {
  std::vector<std::string> errors(workers_);
  std::vector<std::jthread> threads;
  threads.reserve(workers_);
  for (int worker = 0; worker < workers_; ++worker) {
    threads.emplace_back([&, worker] {
      try {
        work(start_worker(worker));
      } catch (const Error& error) {
        errors[worker] = error.what();
      }
    });
  }
  threads.clear();
  return errors;
}

}  // namespace tensorlite::test
