#pragma once

#include <tensorlite/strategy/peers.h>

#include <span>

#include "compiler/backend.h"
#include "strategy/job/job.h"

namespace tensorlite::detail {

class Team;
struct Training;

/// The seam between a Trainer and the hardware that it runs on. As it is, it is that of a process
/// that works alone. The cluster strategies add the other processes of their job.
class StrategyImpl {
 public:
  /// Throws Error for devices or limits that cannot be had.
  StrategyImpl(std::string name, const StrategyOptions& options, std::optional<Job> job = {});
  virtual ~StrategyImpl() = default;
  static const StrategyImpl& of(const Strategy& strategy) { return *strategy.impl_; }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int threads() const { return threads_; }
  /// The replicas that were asked for by name, or 0.
  [[nodiscard]] int named_replicas() const { return named_replicas_; }
  /// The GPUs that were named, and how they are to be used.
  [[nodiscard]] const EngineOptions& engine_options() const { return engine_; }
  /// Null for a process that works alone.
  [[nodiscard]] const Job* job() const { return job_ ? &*job_ : nullptr; }
  [[nodiscard]] bool compresses() const { return job_ && job_->options.compression != "none"; }

  virtual void serve(const std::function<bool()>& asks_to_stop) const;  // As in serve_until.
  virtual void sum_over_workers(std::span<double> /*values*/) const {}
  /// As `agreed_values` and `introduce_run`.
  [[nodiscard]] virtual std::vector<double> agreed(std::vector<double> values) const {
    return values;
  }
  virtual void describe_run(std::string_view /*facts*/) const {}
  /// Whether the last step changed nothing, nor will later ones, as the chief's trainer has ended.
  [[nodiscard]] virtual bool chief_has_stopped() const { return false; }

  [[nodiscard]] virtual std::unique_ptr<Team> make_team(Training& training) const;
  /// Null unless the workers are a fixed set. It may wait for them to start.
  [[nodiscard]] virtual Peers* peers() const { return nullptr; }

 protected:
  EngineOptions engine_;

 private:
  std::string name_;
  int threads_;
  int named_replicas_;
  std::optional<Job> job_;
};

// Defined by the cluster library. They must not block: every default Strategy makes one.
[[nodiscard]] std::shared_ptr<const StrategyImpl> make_multi_worker(const Job& job);
[[nodiscard]] std::shared_ptr<const StrategyImpl> make_parameter_server(const Job& job);

}  // namespace tensorlite::detail
