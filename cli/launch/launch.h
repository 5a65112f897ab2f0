#pragma once

#include <tensorlite/strategy/strategy.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tensorlite::cli {

struct LaunchOptions {
  std::vector<std::string> command{};
  /// On this node.
  int workers = 0;
  int servers = 0;
  std::optional<int> gpus{};  ///< For each worker.
  int first_port = 0;         ///< 0: any that are free.
  int max_restarts = 0;
  int min_workers = 0;  ///< Over all nodes. 0: the job needs all.
  double grace_seconds = 30;

  int nodes = 1;
  int node_rank = 0;
  std::string chief{};  ///< Where the launchers meet: "host" or "host:port".
  /// The token, TLS, `insecure` and the start timeout.
  StrategyOptions control{};
};

/// Runs this node's part of a job to its end, and returns the exit status.
[[nodiscard]] int launch(const LaunchOptions& options);

}  // namespace tensorlite::cli
