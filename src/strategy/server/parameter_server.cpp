#include "strategy/server/parameter_server.h"

#include "strategy/control/addresses.h"
#include "strategy/server/server.h"
#include "strategy/server/server_team.h"

namespace tensorlite::detail {
namespace ps {
namespace {

/// A process joins a job once, and leaves it when it exits.
class Clients {
 public:
  static std::shared_ptr<Client> of(const Job& job) {
    outlast_statics();
    static Clients clients;
    clients.home_.require_current();
    const std::lock_guard lock(clients.mutex_);
    for (const std::shared_ptr<Client>& client : clients.all_) {
      if (client->job().servers == job.servers && client->job().task == job.task) {
        return client;
      }
    }
    const auto call = [job](int server, std::string& obstacle,
                            const std::function<bool()>& goes_on) {
      return dial(job, job.servers[server], job.server_name(server), obstacle, goes_on);
    };
    return clients.all_.emplace_back(owned_at_home(new Client(job, call)));
  }

  ~Clients() {
    for (const std::shared_ptr<Client>& client : all_) {
      client->leave();
    }
  }

 private:
  HomeProcess home_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Client>> all_;
};

class ParameterServer final : public StrategyImpl {
 public:
  ParameterServer(const Job& job, std::shared_ptr<Client> client)
      : StrategyImpl("parameter-server", job.options, job), client_(std::move(client)) {}

  void serve(const std::function<bool()>& asks_to_stop) const override {
    const Job& own = *job();
    if (!own.is_server) {
      StrategyImpl::serve(asks_to_stop);
    }
    Server server(own, threads());
    const std::shared_ptr<void> listener =
        listen(own, listening_address(own, own.servers[own.task], own.server_name(own.task)),
               [&server](Line& line) { server.converse(line); });
    server.wait(asks_to_stop);
  }

  [[nodiscard]] std::unique_ptr<Team> make_team(Training& training) const override {
    return std::make_unique<ServerTeam>(training, client("Trainer"), job()->options);
  }

  void sum_over_workers(std::span<double> values) const override {
    const std::vector<double> sums =
        client("sum_over_workers")->pool({values.begin(), values.end()}, false);
    require(sums.size() == values.size(), "a reply has the wrong size");
    std::ranges::copy(sums, values.begin());
  }

  [[nodiscard]] std::vector<double> agreed(std::vector<double> values) const override {
    return client("train")->pool(values, true);
  }

  void describe_run(std::string_view facts) const override { client("train")->set_run(facts); }

  [[nodiscard]] bool chief_has_stopped() const override {
    return client("train")->chief_has_stopped();
  }

 private:
  [[nodiscard]] std::shared_ptr<Client> client(std::string_view user) const {
    if (job()->is_server) {
      fail("{}: this process is a parameter server. Where is_server(), call serve() instead.",
           user);
    }
    return client_ ? client_ : Clients::of(*job());
  }

  std::shared_ptr<Client> client_;  // Null: the process's.
};

}  // namespace

std::shared_ptr<const StrategyImpl> make_worker(const Job& job, std::shared_ptr<Client> client) {
  return std::make_shared<ParameterServer>(job, std::move(client));
}

}  // namespace ps

std::shared_ptr<const StrategyImpl> make_parameter_server(const Job& job) {
  return std::make_shared<ps::ParameterServer>(job, nullptr);
}

}  // namespace tensorlite::detail
