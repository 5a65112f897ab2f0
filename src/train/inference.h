#pragma once

#include <tensorlite/data/batch.h>
#include <tensorlite/strategy/strategy.h>

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace tensorlite::detail {

/// Runs calls that train nothing as compiled programs, which it keeps for the next call with the
/// same ops and shapes. Threads may use it at once: each then has programs and memory of its own.
class Inference {
 public:
  Inference();
  ~Inference();

  /// The result of `call`, which reads `batch`, computed on `device` or on the strategy's cores.
  /// With `may_run_eagerly`, calls whose shapes keep changing run op by op, which sums over the
  /// rows in another order.
  [[nodiscard]] Tensor run(const Strategy& strategy, Device device, const Batch& batch,
                           const std::function<Tensor()>& call, bool may_run_eagerly);
  /// Forgets the programs, which are for one strategy and device. No call may be running.
  void clear();

 private:
  class Lane;

  bool never_records_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> idle_;
};

}  // namespace tensorlite::detail
