#pragma once

// What the workers of a job do together outside their steps.

#include <tensorlite/io/checkpoint.h>
#include <tensorlite/strategy/strategy.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tensorlite::detail {

/// A fixed set of workers that run the same program. `purpose` completes "worker 1 is ...", for the
/// Error that they all get if they are not at the same point of it.
class Peers {
 public:
  /// The strategy's, or those of a process that works alone.
  [[nodiscard]] static Peers& of(const Strategy& strategy);

  [[nodiscard]] virtual int index() const = 0;
  [[nodiscard]] virtual int count() const = 0;
  /// Every worker's `bytes`, in the workers' order.
  [[nodiscard]] virtual std::vector<std::string> gather(std::string_view purpose,
                                                        std::string_view bytes) = 0;
  /// Runs `work`. If that throws an error which the others do not know of, they get it too, at the
  /// next thing that they would have done together.
  virtual void guard(const std::function<void()>& work) = 0;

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

/// The first line in which two workers' facts, as Peers::require_same takes them, differ.
[[nodiscard]] std::string first_difference(std::string_view chiefs, std::string_view others,
                                           int worker);

/// A hash of a tensor's dtype, shape and values, going on from `seed`.
[[nodiscard]] std::uint64_t hash_of(const Tensor& tensor, std::uint64_t seed);
[[nodiscard]] std::uint64_t hash_of(std::span<const std::byte> bytes, std::uint64_t seed);

}  // namespace tensorlite::detail
