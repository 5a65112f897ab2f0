#pragma once

#include <tensorlite/core/attention.h>

namespace tensorlite::detail {

/// What `scaled_dot_product_attention` multiplies the values by, [..., queries, keys], after
/// dropout. It takes memory for all of them.
[[nodiscard]] Tensor attention_weights(const Tensor& query, const Tensor& key,
                                       const AttentionOptions& options);

}  // namespace tensorlite::detail
