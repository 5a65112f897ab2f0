#include "backends/cpu/simd/scores.h"

#include "backends/cpu/simd/targets.h"
#include "core/random_bits.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/scores.cpp"
#include <hwy/foreach_target.h>
// These come after the line above, which includes this file again for each instruction set.
#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE hn::Mask<Floats> lanes_of(std::uint64_t bits, std::int64_t query) {
  const auto bytes = std::bit_cast<std::array<std::uint8_t, 8>>(bits >> query);
  return hn::LoadMaskBits(floats, bytes.data());
}

template <bool HasMask, bool HasBias>
void finish(const simd::ScoreBlock block, float* largest) {
  for (std::int64_t query = 0; query < block.queries; query += lanes) {
    Vector top = load(largest + query);
    for (std::int64_t key = 0; key < block.keys; ++key) {
      float* const at = block.scores + key * block.queries + query;
      Vector score = load(at);
      Vector fill = splat(block.fill);
      if constexpr (HasBias) {
        const Vector bias =
            load(block.bias.data + key * block.bias.row_stride + query * block.bias.step);
        score = hn::Add(score, bias);
        fill = block.fill_takes_bias ? hn::Add(fill, bias) : fill;
      }
      if constexpr (HasMask) {
        score = hn::IfThenElse(lanes_of(block.shown[key], query), score, fill);
      }
      if constexpr (HasMask || HasBias) {
        store(score, at);
      }
      top = hn::Max(top, score);  // A NaN that this passes over still reaches the total.
    }
    store(top, largest + query);
  }
}

/// Calls `finish(key, exponential)` for each key in order, on a vector of queries. It computes a
/// few at once, since one leaves the processor waiting.
template <class Finish>
HWY_INLINE void for_exponentials(const simd::ScoreBlock& block, std::int64_t query, Vector top,
                                 Finish finish) {
  constexpr int interleaved = 4;
  const float* const scores = block.scores + query;
  std::int64_t key = 0;
  for (; key + interleaved <= block.keys; key += interleaved) {
    Vector powers[interleaved];
#pragma GCC unroll 4
    for (int v = 0; v < interleaved; ++v) {
      powers[v] = exp_of_small(hn::Sub(load(scores + (key + v) * block.queries), top));
    }
#pragma GCC unroll 4
    for (int v = 0; v < interleaved; ++v) {
      finish(key + v, powers[v]);
    }
  }
  for (; key < block.keys; ++key) {
    finish(key, exp_of_small(hn::Sub(load(scores + key * block.queries), top)));
  }
}

template <bool HasDropout>
void exponentiate_all(const simd::ScoreBlock block, const float* largest, float* totals) {
  for (std::int64_t query = 0; query < block.queries; query += lanes) {
    Vector total = load(totals + query);
    for_exponentials(
        block, query, load(largest + query), [&](std::int64_t key, Vector power) HWY_ATTR {
          const std::int64_t at = key * block.queries + query;
          total = hn::Add(total, power);
          store(HasDropout ? hn::Mul(power, load(block.factors + at)) : power, block.scores + at);
        });
    store(total, totals + query);
  }
}

template <bool HasMask, bool HasDropout>
void pass_all(const simd::ScoreBlock block, const simd::RowFacts& facts, float* gradient) {
  for (std::int64_t query = 0; query < block.queries; query += lanes) {
    const Vector inverse = load(facts.inverse + query);
    const Vector level = load(facts.level + query);
    for_exponentials(block, query, load(facts.largest + query),
                     [&](std::int64_t key, Vector power) HWY_ATTR {
                       const std::int64_t at = key * block.queries + query;
                       const Vector weight = hn::Mul(power, inverse);
                       Vector kept = weight;
                       Vector of_weight = load(gradient + at);
                       if constexpr (HasDropout) {
                         kept = hn::Mul(kept, load(block.factors + at));
                         of_weight = hn::Mul(of_weight, load(block.factors + at));
                       }
                       Vector of_score = hn::Mul(weight, hn::Sub(of_weight, level));
                       if constexpr (HasMask) {
                         of_score = hn::IfThenElseZero(lanes_of(block.shown[key], query), of_score);
                       }
                       store(kept, block.scores + at);
                       store(of_score, gradient + at);
                     });
  }
}

}  // namespace

void draw_factors(const simd::DropoutRows& given, std::int64_t first_key, std::int64_t keys,
                  std::int64_t queries, float* factors) {
  const simd::DropoutRows rows = given;
  for (std::int64_t key = 0; key < keys; ++key, factors += queries) {
    const auto position = static_cast<std::uint32_t>(first_key + key);
    for (std::int64_t query = 0; query < queries; ++query) {  // The compiler vectorises this.
      factors[query] =
          uniform_float(rows.key_low[query], rows.key_high[query], rows.first[query] + position);
    }
    for (std::int64_t query = 0; query < queries; query += lanes) {
      const auto drops = hn::Lt(load(factors + query), splat(rows.dropped));
      store(hn::IfThenZeroElse(drops, splat(rows.kept_scale)), factors + query);
    }
  }
}

void finish_scores(const simd::ScoreBlock& block, float* largest) {
  if (block.bias.data != nullptr) {
    (block.shown != nullptr ? finish<true, true> : finish<false, true>)(block, largest);
  } else {
    (block.shown != nullptr ? finish<true, false> : finish<false, false>)(block, largest);
  }
}

void exponentiate(const simd::ScoreBlock& block, const float* largest, float* totals) {
  (block.factors != nullptr ? exponentiate_all<true> : exponentiate_all<false>)(block, largest,
                                                                                totals);
}

void pass_back(const simd::ScoreBlock& block, const simd::RowFacts& facts, float* gradient) {
  if (block.factors != nullptr) {
    (block.shown != nullptr ? pass_all<true, true> : pass_all<false, true>)(block, facts, gradient);
  } else {
    (block.shown != nullptr ? pass_all<true, false> : pass_all<false, false>)(block, facts,
                                                                              gradient);
  }
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorlite::detail::cpu::simd {

void draw_factors(const DropoutRows& rows, std::int64_t first_key, std::int64_t keys,
                  std::int64_t queries, float* factors) {
  TENSORLITE_FOR_ISA(draw_factors)(rows, first_key, keys, queries, factors);
}

void finish_scores(const ScoreBlock& block, float* largest) {
  TENSORLITE_FOR_ISA(finish_scores)(block, largest);
}

void exponentiate(const ScoreBlock& block, const float* largest, float* totals) {
  TENSORLITE_FOR_ISA(exponentiate)(block, largest, totals);
}

void pass_back(const ScoreBlock& block, const RowFacts& facts, float* gradient) {
  TENSORLITE_FOR_ISA(pass_back)(block, facts, gradient);
}

}  // namespace tensorlite::detail::cpu::simd
#endif
