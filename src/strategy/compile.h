#pragma once

#include <memory>
#include <vector>

#include "compiler/backend.h"
#include "compiler/shard.h"
#include "strategy/strategy_impl.h"

namespace tensorlite::detail {

/// A recording, ready to run on this process's hardware.
struct Compiled {
  std::unique_ptr<Executable> executable;
  std::vector<std::int64_t> rows_per_replica;
  int threads = 1;
  bool is_mirrored = false;
  std::vector<Tensor> constants;  // To be bound after the recording's inputs.
  std::vector<Node> gathered;     // These two are as in Plan.
  double crowding = 1;
  double flops = 0;  // Of one run, on all replicas.
  /// With a Share, by result: it is this process's part of a sum, and not the same in all.
  std::vector<bool> is_part;
};

/// For an engine of `backend` with `gpus` replicas on GPUs, or none. With `share`, only those of
/// the batch's `rows` are computed here, and running needs an Exchange.
[[nodiscard]] Compiled compile(const StrategyImpl& strategy, const Backend& backend, Engine& engine,
                               int gpus, const Graph& graph, const Goals& goals, std::int64_t rows,
                               const Share* share);

}  // namespace tensorlite::detail
