#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tensorlite::detail {

/// Boosted trees that are oblivious: each asks one question on each of its levels, whatever the
/// answers above it. The answers are the bits of a leaf's number, the first the lowest.
struct Forest {
  static constexpr std::int64_t most_depth = 10;

  /// What a question is about: a slot's value or, for a category, a number that stands for it.
  struct Input {
    std::int64_t slot = 0;
    std::vector<float> table{};  ///< By the category plus 1. Empty: the value itself.

    [[nodiscard]] float of(const float* slots) const {
      return table.empty() ? slots[slot] : table[static_cast<std::size_t>(slots[slot] + 1)];
    }
  };

  std::vector<Input> inputs{};
  std::int64_t depth = 1;
  /// The model's outputs, but for two classes only the second.
  std::int64_t outputs = 1;
  /// [trees, depth]: whether this input is above that threshold.
  std::vector<std::int32_t> asked{};
  std::vector<float> thresholds{};
  std::vector<float> leaves{};  ///< [trees, 2^depth, outputs]

  [[nodiscard]] std::int64_t trees() const { return std::ssize(asked) / depth; }
  /// Adds the leaves of one encoded row to the last of `sums`. It works in `room`, which has a
  /// place for each input.
  void add_row(const float* slots, std::span<float> room, std::span<double> sums) const;
};

}  // namespace tensorlite::detail
