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

void exponentiate(const simd::ScoreBlock& given, const float* largest, float* totals) {
  const simd::ScoreBlock block = given;
  const std::int64_t size = block.keys * block.queries;
  for (std::int64_t query = 0; query < block.queries; query += lanes) {
    const Vector top = load(largest + query);
    Vector total = load(totals + query);
    for (std::int64_t at = query; at < size; at += block.queries) {
      const Vector power = exp_of_small(hn::Sub(load(block.scores + at), top));
      total = hn::Add(total, power);
      store(block.factors != nullptr ? hn::Mul(power, load(block.factors + at)) : power,
            block.scores + at);
    }
    store(total, totals + query);
  }
}

void pass_back(const simd::ScoreBlock& given, const simd::RowFacts& facts, float* gradient) {
  const simd::ScoreBlock block = given;
  for (std::int64_t query = 0; query < block.queries; query += lanes) {
    const Vector top = load(facts.largest + query);
    const Vector inverse = load(facts.inverse + query);
    const Vector level = load(facts.level + query);
    for (std::int64_t key = 0, at = query; key < block.keys; ++key, at += block.queries) {
      const Vector weight = hn::Mul(exp_of_small(hn::Sub(load(block.scores + at), top)), inverse);
      Vector kept = weight;
      Vector of_weight = load(gradient + at);
      if (block.factors != nullptr) {
        kept = hn::Mul(kept, load(block.factors + at));
        of_weight = hn::Mul(of_weight, load(block.factors + at));
      }
      Vector of_score = hn::Mul(weight, hn::Sub(of_weight, level));
      if (block.shown != nullptr) {
        of_score = hn::IfThenElseZero(lanes_of(block.shown[key], query), of_score);
      }
      store(kept, block.scores + at);
      store(of_score, gradient + at);
    }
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
