#pragma once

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
  double grace_seconds = 30;

  int nodes = 1;
  int node_rank = 0;
  std::string chief{};  ///< Where the launchers meet: "host" or "host:port".
  double start_timeout_seconds = 600;
  std::string token{};    ///< The job's secret, if the user has one.
  bool insecure = false;  ///< Lets the job listen beyond loopback without.
};

/// Runs this node's part of a job to its end, and returns the exit status.
[[nodiscard]] int launch(const LaunchOptions& options);

}  // namespace tensorlite::cli
