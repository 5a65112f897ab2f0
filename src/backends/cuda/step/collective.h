#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/cuda/gpu.h"
#include "compiler/exchange.h"

struct ncclComm;

namespace tensorlite::detail::cuda {

/// Sums over distinct GPUs by NCCL. Its members need the Lock.
class Collective {
 public:
  /// Those of this process. They take a second to connect, so each set of them does that once.
  [[nodiscard]] static std::shared_ptr<Collective> among(std::span<Gpu* const> gpus);
  /// With those of `processes` processes, which all make it at the same point. While it lives,
  /// waiting for one of these GPUs ends with an Error if another, a link or a process has failed.
  Collective(std::span<Gpu* const> gpus, int process, int processes, Exchange* exchange);
  Collective(const Collective&) = delete;
  Collective& operator=(const Collective&) = delete;
  ~Collective();

  /// After a failure. It then ends with its last owner, which frees the GPUs that wait in it.
  void give_up();

  /// The exchange of the run in progress, or the last, which has to outlive its use here.
  void watch_through(Exchange* exchange) { exchange_ = exchange; }
  /// Queues a sum in place, with an array for each GPU, on their main or their side streams.
  void all_sum(std::span<std::byte* const> arrays, std::int64_t count, DType dtype, bool on_side);

 private:
  void connect(int process, int processes);
  void settle(int status, const char* call);
  void check_gpus() const;
  void check_peers();
  void flush();
  void abort() noexcept;

  std::vector<Gpu*> gpus_;
  std::vector<ncclComm*> communicators_;
  Exchange* exchange_;
  bool is_given_up_ = false;
};

}  // namespace tensorlite::detail::cuda
