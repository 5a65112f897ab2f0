#pragma once

#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <optional>

namespace tensorlite {

struct AttentionOptions {
  /// Broadcasts to the scores, [..., queries, keys]. A bool mask is true where a query may look; a
  /// floating-point one is added to the scores.
  Tensor attn_mask{};
  /// The probability of dropping each weight. It is applied in any mode, so pass 0 to evaluate.
  double dropout_p = 0;
  /// Query i looks only at the keys up to `query_offset + i`. It may be combined with a mask.
  bool is_causal = false;
  std::optional<double> scale{};  ///< Default: one over the square root of the queries' width.
  /// The position of the first query among the keys: the length of a cache that came before it.
  std::int64_t query_offset = 0;
};

/// `softmax(query * key^T * scale + mask) * value`, in memory that is linear in the lengths.
///
/// `query` is [..., heads, queries, width], `key` is [..., heads, keys, width] and `value` is
/// [..., heads, keys, any width]. The keys and values may have fewer heads, each shared by a group
/// of neighbouring query heads. A query that may look at no key gives zeros.
[[nodiscard]] Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key,
                                                  const Tensor& value,
                                                  const AttentionOptions& options = {});

}  // namespace tensorlite
