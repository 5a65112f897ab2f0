#pragma once

// What attention does to a block of scores between its products. A block has a row for each key and
// a column for each query, so that a query's softmax goes down one lane.

#include <array>
#include <cstdint>

#include "backends/cpu/simd/loop.h"

namespace tensorlite::detail::cpu::simd {

/// A block's queries are a multiple of `spread_size`, up to this.
inline constexpr std::int64_t most_queries = 64;

struct ScoreBlock {
  float* scores = nullptr;
  std::int64_t keys = 0;
  std::int64_t queries = 0;
  const std::uint64_t* shown = nullptr;  // By key, a bit for each query. Null: all are.
  float fill = 0;
  bool fill_takes_bias = false;
  Rows<float> bias{};              // May be absent.
  const float* factors = nullptr;  // Dropout's, laid out as the scores. May be absent.
};

/// Where each query's row begins in dropout's draw.
struct DropoutRows {
  std::array<std::uint32_t, most_queries> key_low;
  std::array<std::uint32_t, most_queries> key_high;
  std::array<std::uint32_t, most_queries> first;
  float dropped;
  float kept_scale;
};

void draw_factors(const DropoutRows& rows, std::int64_t first_key, std::int64_t keys,
                  std::int64_t queries, float* factors);

/// Applies the bias and the mask, and raises each query's `largest`.
void finish_scores(const ScoreBlock& block, float* largest);
/// Turns the scores into their exponentials below `largest`, adds those to `totals`, and drops
/// some.
void exponentiate(const ScoreBlock& block, const float* largest, float* totals);

/// By query.
struct RowFacts {
  const float* largest;
  const float* inverse;  // Of the total.
  const float* level;    // The output's product with its gradient.
};

/// Turns the scores into what the values were weighted by, and `gradient` from that of those
/// weights into that of the scores.
void pass_back(const ScoreBlock& block, const RowFacts& facts, float* gradient);

}  // namespace tensorlite::detail::cpu::simd
