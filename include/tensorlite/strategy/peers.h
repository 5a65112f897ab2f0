#pragma once

// What the workers of a job do together outside their steps.

#include <tensorlite/io/checkpoint.h>
#include <tensorlite/strategy/strategy.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorlite {

/// The workers of a multi-worker job, which all run the same program and make the same calls here.
/// Under any other strategy a process is its only peer.
///
/// `purpose` completes "worker 1 is ...", for the Error that they all get if they are not at the
/// same point of the program.
class Peers {
 public:
  /// It may wait for the others to start.
  [[nodiscard]] static Peers& of(const Strategy& strategy);

  [[nodiscard]] virtual int index() const = 0;
  [[nodiscard]] virtual int count() const = 0;
  /// Whether workers may be lost and return, by StrategyOptions::min_workers.
  [[nodiscard]] virtual bool may_change() const = 0;
  /// What `give` returns on each worker, in their order, and nothing for one that is away. It is
  /// told which of how many shares of a task is this worker's, and is called again if that changes.
  /// A worker that has returned has none, so its `share` is `shares`.
  [[nodiscard]] virtual std::vector<std::string> gather_shares(
      std::string_view purpose, const std::function<std::string(int share, int shares)>& give) = 0;
  /// Runs `work`. If that throws an error which the others do not know of, they get it too, at the
  /// next thing that they would have done together.
  virtual void guard(const std::function<void()>& work) = 0;

  [[nodiscard]] std::vector<std::string> gather(std::string_view purpose, std::string_view bytes) {
    return gather_shares(purpose, [bytes](int, int) { return std::string(bytes); });
  }
  /// Whether any worker says so.
  [[nodiscard]] bool any(std::string_view purpose, bool says_so);
  void wait_for_all(std::string_view purpose) { static_cast<void>(any(purpose, false)); }
  /// Throws Error, naming the first difference, unless all workers have the same `facts`, which are
  /// lines of a name, a tab and a value.
  void require_same(std::string_view purpose, std::string_view facts);
  /// What `load` gives on the chief, which alone calls it.
  [[nodiscard]] std::optional<Checkpoint> from_chief(
      std::string_view purpose, const std::function<std::optional<Checkpoint>()>& load);
  /// What `compute(0, rows)` would give, with each worker computing only `count` rows from `first`.
  [[nodiscard]] std::vector<double> share_rows(
      std::string_view purpose, std::int64_t rows,
      const std::function<std::vector<double>(std::int64_t first, std::int64_t count)>& compute);

 protected:
  ~Peers() = default;
};

/// Says what a worker must share with the chief, as Peers::require_same takes it, to be let in: to
/// a job that has yet to meet or, with parameter servers, to the trainers that start from now on.
/// A worker that differs is then refused alone, and the job goes on.
void introduce_run(const Strategy& strategy, std::string_view facts);

/// For workers with parameter servers, whose weights differ a little but who must decide alike: the
/// `values` of the first that came to this point of the program. For any other, its own.
[[nodiscard]] std::vector<double> agreed_values(const Strategy& strategy,
                                                std::vector<double> values);

/// Whether `tensorlite launch` has restarted this process, and `checkpoint` was written since the
/// job began. A run then resumes from it without being asked; an earlier job's file does not count.
[[nodiscard]] bool is_restarted_with(const std::filesystem::path& checkpoint);

}  // namespace tensorlite
