#pragma once

#include "strategy/job/job.h"
#include "strategy/strategy_impl.h"

namespace tensorlite::detail {

/// A process of a job, which uses its own cores or GPUs as "auto" would.
class ClusterStrategy : public StrategyImpl {
 public:
  explicit ClusterStrategy(const Job& job) : job_(job), local_(make_local_strategy(job.options)) {}

  [[nodiscard]] const Job& job() const { return job_; }

  [[nodiscard]] int threads() const override { return local_->threads(); }
  [[nodiscard]] int named_replicas() const override { return local_->named_replicas(); }
  [[nodiscard]] EngineOptions engine_options() const override { return local_->engine_options(); }
  [[nodiscard]] int worker_index() const override { return job_.is_server ? 0 : job_.task; }
  [[nodiscard]] int worker_count() const override { return static_cast<int>(job_.workers.size()); }
  [[nodiscard]] bool compresses() const override { return job_.options.compression != "none"; }
  [[nodiscard]] bool is_server() const override { return job_.is_server; }

 private:
  Job job_;
  std::shared_ptr<const StrategyImpl> local_;
};

}  // namespace tensorlite::detail
