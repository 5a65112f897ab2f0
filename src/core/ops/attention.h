#pragma once

// What the two attention ops share.
//
// The scores are `query * key^T * scale`, plus any bias, and `fill` where the mask hides them.
// `Op::attention` gives their softmax, after any dropout, times `value`. Its second result,
// [..., queries, 2], is each row's log-sum-exp in two parts: the largest score, and one over the
// sum of the exponentials below it. One number would lose the sum beside a fill such as -1e9.
//
// `Op::attention_back` takes the same operands, those two results and the first one's gradient. It
// gives the gradients of the queries, keys and values.
//
// The three have equal leading axes, except that the last of those, the heads, may be a multiple
// as long for the queries. The mask and the bias broadcast to the scores.

#include "core/ops/op.h"

namespace tensorlite::detail {

/// An operand that the attributes do not ask for is any tensor, and is not read.
struct AttentionInput {
  enum : int {
    query,
    key,
    value,
    scale,
    mask,
    fill,
    bias,
    seed,        // Dropout is as `dropout` on the weights with this key,
    dropped,     // this probability
    kept_scale,  // and this factor for the others.
    output,
    statistics,
    gradient
  };
};

struct AttentionAttributes {
  bool is_causal = false;  // It hides keys as a mask does.
  bool has_mask = false;
  bool true_hides = false;  // Otherwise the mask is true where a score is kept.
  bool has_bias = false;
  bool fill_takes_bias = false;  // The bias is added after the mask.
  bool has_dropout = false;
  bool empty_is_zero = false;  // A row of only minus infinity gives zeros, and not NaN.
  std::int64_t query_offset = 0;

  [[nodiscard]] Attributes attributes() const {
    std::int64_t flags = 0;
    for (const bool flag :
         {empty_is_zero, has_dropout, fill_takes_bias, has_bias, true_hides, has_mask, is_causal}) {
      flags = 2 * flags + (flag ? 1 : 0);
    }
    return {flags, no_axis, 0, 0, query_offset};  // The middle three are RandomAttributes'.
  }
  [[nodiscard]] static AttentionAttributes from(const Attributes& a) {
    const auto flag = [&a](int bit) { return (a[0] >> bit & 1) != 0; };
    return {flag(0), flag(1), flag(2), flag(3), flag(4), flag(5), flag(6), a[4]};
  }
};

/// [..., queries, keys]
[[nodiscard]] inline Shape scores_shape(const Shape& query, const Shape& key) {
  Shape shape = query;
  shape.back() = key[key.size() - 2];
  return shape;
}

}  // namespace tensorlite::detail
