#pragma once

// What a node has to share out among its processes.

#include "launch.h"
#include "system.h"

namespace tensorlite::cli {

/// What one process gets.
struct Share {
  std::vector<int> cores{};
  int threads = 0;  ///< If a CPU quota allows fewer than its cores.
  /// For CUDA_VISIBLE_DEVICES. Nothing: that stays as it is.
  std::optional<std::string> gpus{};
};

struct Hardware {
  std::vector<int> cores{};  ///< With the threads of one physical core side by side.
  int quota = 0;             ///< How many of them may be busy at once.
  std::vector<std::string> gpus{};
};

/// Throws the library's Error if `options` ask for GPUs and there is none.
[[nodiscard]] Hardware find_hardware(const LaunchOptions& options);

/// For the workers, which get equal shares, and then for the servers. Throws Error if there are
/// fewer GPUs than asked for.
[[nodiscard]] std::vector<Share> share_out(const Hardware& hardware, const LaunchOptions& options);

struct Port {
  Descriptor socket;
  int number = 0;
};

/// Keeps `port`, or a free one for 0, from being given away, without listening on it. A process
/// that sets SO_REUSEADDR can still listen there.
[[nodiscard]] Port reserve_port(int port);

/// 128 random bits in hexadecimal.
[[nodiscard]] std::string fresh_token();

}  // namespace tensorlite::cli
