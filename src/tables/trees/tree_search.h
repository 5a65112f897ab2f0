#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tables/trees/binned_inputs.h"

namespace tensorlite::detail {

/// Of the loss, for one row or summed over several.
struct Derivatives {
  float slope = 0;
  float curvature = 0;
};

/// Whether the row's bin of an input is above this one.
struct Question {
  std::int32_t input = 0;
  std::uint8_t bin = 0;
};

/// Finds a tree's questions level by level, each the one that promises the lowest loss. It keeps
/// its memory from tree to tree.
class TreeSearch {
 public:
  struct Settings {
    std::int64_t depth = 1;
    float penalty = 1;  ///< Is added to each leaf's curvature.
    /// Each input's gain is moved at random by about so many times what chance would give it.
    float noise = 0;
  };

  /// `derivatives` has those of each of the `rows`. Only the `offered` inputs are asked about.
  [[nodiscard]] std::vector<Question> find(const std::vector<BinnedInput>& inputs,
                                           std::span<const std::int32_t> offered,
                                           std::span<const std::int32_t> rows,
                                           std::span<const Derivatives> derivatives,
                                           const Settings& settings, std::uint64_t key);

 private:
  /// One input's sums over the rows up to each bin, as [leaves, bins].
  struct Sums {
    std::vector<float> slopes;
    std::vector<float> curvatures;
    std::vector<Derivatives> histogram;  // [leaves of the level above, bins]
  };
  /// A row that is added to the sums of a level.
  struct Entry {
    std::int32_t row;
    std::int32_t leaf;  // Of the level above.
    Derivatives derivatives;
  };
  struct Best {
    float gain;
    std::uint8_t bin;
  };

  /// Adds the `entries_` to the histograms of some inputs, from the `first` of those offered on.
  /// Rows often fall into the same bin, so the sums of one input alone would wait for each other.
  template <std::size_t Count>
  void count(const std::vector<BinnedInput>& inputs, std::span<const std::int32_t> offered,
             std::size_t first, std::int64_t level);
  /// The histogram is of the rows on one side of the last question, or for the first of all rows.
  static void add_level(Sums& sums, std::int64_t bins, std::int64_t level, bool are_above);
  /// Lists the rows on the side that has fewer, as the other's sums follow from theirs. Returns
  /// whether that is the side above.
  bool divide_rows(const BinnedInput& input, Question question, std::span<const std::int32_t> rows,
                   std::span<const Derivatives> derivatives, std::int64_t level);
  [[nodiscard]] Best best_of(const Sums& sums, std::int64_t bins, std::int64_t level,
                             float penalty);

  std::vector<Sums> sums_;  // By offered input.
  std::vector<Entry> entries_;
  std::size_t listed_ = 0;  // So many of those are in use.
  std::vector<std::int32_t> leaves_;
  std::vector<float> gains_;
};

}  // namespace tensorlite::detail
