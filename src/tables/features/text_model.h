#pragma once

#include <tensorlite/data/table.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "tables/features/signal.h"

namespace tensorlite::detail {

/// Which weights score a text. The models that learn from the scores must not get better ones than
/// a new text will have, so a training row's come from a fit that has not seen its text.
enum class Scoring : std::uint8_t { of_new_rows, of_training_rows };

/// A ridge regression of the Signal on a text's grams, weighted by their rarity (tf-idf).
struct TextModel {
  static constexpr std::int64_t folds = 5;
  static constexpr std::int64_t least_buckets = 1 << 10;
  static constexpr std::int64_t most_buckets = 1 << 18;

  std::int64_t buckets = 0;
  std::int64_t scores = 0;
  /// [buckets, 1 + scores]: the rarity, and then the weights.
  std::vector<float> weights{};
  /// [folds, buckets, scores]. A saved model has none.
  std::vector<float> fold_weights{};

  /// Writes the `scores`, which have about the spread of 1.
  void score(std::string_view text, Scoring scoring, float* out) const;
};

/// `column` is categorical, and has the signal's rows.
[[nodiscard]] TextModel fit_text_model(const Column& column, const Signal& signal);

}  // namespace tensorlite::detail
