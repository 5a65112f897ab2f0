#include <mutex>

#include "strategy/cluster/workers/agreement.h"
#include "strategy/cluster/workers/worker_team.h"
#include "strategy/packing.h"
#include "strategy/strategy_impl.h"

namespace tensorlite::detail {
namespace {

class MultiWorker final : public StrategyImpl {
 public:
  explicit MultiWorker(const Job& job) : StrategyImpl("multi-worker", job.options, job) {
    if (sums_by_nccl(job)) {
      engine_.process = job.task;
      engine_.processes = static_cast<int>(job.workers.size());
    }
  }

  [[nodiscard]] std::unique_ptr<Team> make_team(Training& training) const override {
    return make_worker_team(*job(), engine_.gpus, training);
  }

  [[nodiscard]] Peers* peers() const override { return &group(); }

  void describe_run(std::string_view facts) const override {
    const std::lock_guard lock(mutex_);
    facts_ = exchange_facts(*job(), !engine_.gpus.empty()).append(facts);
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
    group_ = group_ ? group_ : Group::join(*job(), facts_);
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
