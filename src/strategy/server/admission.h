#pragma once

#include <map>
#include <optional>
#include <set>

#include "strategy/server/protocol.h"

namespace tensorlite::detail::ps {

/// Finds the workers whose run or batches are not the chief's. The chief is right whoever comes
/// first, so a batch that it has yet to see is judged once it has.
class Admission {
 public:
  /// `run` is the chief's, as in Open.
  explicit Admission(std::string run) : run_(std::move(run)) {}

  /// Takes what `worker` says of itself. Returns those that turn out to differ, and how.
  [[nodiscard]] std::map<int, std::string> judge(int worker, const Begin& request);
  /// Whether a batch of the worker's has been found equal to the chief's.
  [[nodiscard]] bool has_agreed(int worker) const {
    return worker == 0 || agreed_.contains(worker);
  }
  /// For a step that has failed, which the program may take again with another batch.
  void pass_over(std::int64_t step);
  void forget(int worker);

 private:
  /// False if they differ.
  [[nodiscard]] bool compare(int worker, std::uint64_t own, std::optional<std::uint64_t> chiefs);

  std::string run_;
  /// By step: its first batch and its latest. Nothing for a step that is passed over.
  std::map<std::int64_t, std::optional<std::uint64_t>> chiefs_;
  std::map<std::int64_t, std::map<int, std::uint64_t>> unjudged_;  // By step and worker.
  std::set<int> agreed_;
};

}  // namespace tensorlite::detail::ps
