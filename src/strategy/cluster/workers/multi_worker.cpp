#include <mutex>

#include "strategy/cluster/cluster_strategy.h"
#include "strategy/cluster/workers/agreement.h"
#include "strategy/cluster/workers/worker_team.h"
#include "strategy/packing.h"

namespace tensorlite::detail {
namespace {

class MultiWorker final : public ClusterStrategy {
 public:
  using ClusterStrategy::ClusterStrategy;

  [[nodiscard]] std::string name() const override { return "multi-worker"; }

  [[nodiscard]] EngineOptions engine_options() const override {
    EngineOptions options = ClusterStrategy::engine_options();
    if (sums_by_nccl(job())) {
      options.process = worker_index();
      options.processes = worker_count();
    }
    return options;
  }

  [[nodiscard]] std::unique_ptr<Team> make_team(Training& training) const override {
    return make_worker_team(job(), engine_options().gpus, training);
  }

  [[nodiscard]] Peers* peers() const override { return &group(); }

  void describe_run(std::string_view facts) const override {
    const std::lock_guard lock(mutex_);
    facts_ = exchange_facts(job(), !engine_options().gpus.empty()).append(facts);
  }

  void sum_over_workers(std::span<double> values) const override {
    Group& all = group();
    const std::span<std::byte> bytes = std::as_writable_bytes(values);
    const std::string sums = all.transact("summing values", [&] {
      if (all.piece().count < all.count()) {
        fail(
            "sum_over_workers: it needs every worker, and the job has lost one. Use "
            "Peers::share_rows.");
      }
      std::string own(as_text(bytes));
      all.channel().sum({"summing values"}, nullptr, reinterpret_cast<std::byte*>(own.data()),
                        std::ssize(values), float64);
      return own;
    });
    sums.copy(reinterpret_cast<char*>(bytes.data()), bytes.size());
  }

 private:
  [[nodiscard]] Group& group() const {
    const std::lock_guard lock(mutex_);
    group_ = group_ ? group_ : Group::join(job(), facts_);
    return *group_;
  }

  mutable std::mutex mutex_;
  mutable std::string facts_;
  mutable std::shared_ptr<Group> group_;
};

}  // namespace

std::shared_ptr<const StrategyImpl> make_multi_worker(const Job& job) {
  return std::make_shared<MultiWorker>(job);
}

}  // namespace tensorlite::detail
