#pragma once

#include <tensorlite/strategy/peers.h>
#include <tensorlite/strategy/strategy.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/backend.h"

namespace tensorlite::detail {

class Team;
struct Training;

/// The seam between a Trainer and the hardware that it runs on.
class StrategyImpl {
 public:
  virtual ~StrategyImpl() = default;
  static const StrategyImpl& of(const Strategy& strategy) { return *strategy.impl_; }

  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual int threads() const = 0;
  /// The replicas that were asked for by name, or 0.
  [[nodiscard]] virtual int named_replicas() const = 0;
  /// The GPUs that were named, and how they are to be used.
  [[nodiscard]] virtual EngineOptions engine_options() const = 0;

  // As in Strategy. The defaults are those of a process that works alone.
  [[nodiscard]] virtual int worker_index() const { return 0; }
  [[nodiscard]] virtual int worker_count() const { return 1; }
  [[nodiscard]] virtual bool compresses() const { return false; }
  [[nodiscard]] virtual bool is_server() const { return false; }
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
};

/// How one process uses its own cores or GPUs under "auto".
[[nodiscard]] std::shared_ptr<const StrategyImpl> make_local_strategy(
    const StrategyOptions& options);

}  // namespace tensorlite::detail
