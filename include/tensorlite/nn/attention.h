#pragma once

// Multi-head attention. Its masks' meanings and its weights' names, layouts and initial values are
// PyTorch's. Unlike there, rows come first by default, since axis 0 of a Batch is its rows.

#include <tensorlite/nn/layers.h>
#include <tensorlite/nn/rotary.h>

#include <cstdint>
#include <optional>

namespace tensorlite::nn {

/// The keys and values that one attention layer has seen so far, for generating a sequence piece
/// by piece. Each is [rows, heads, positions, head width], or undefined at first.
struct KeyValueCache {
  Tensor keys{};
  Tensor values{};

  [[nodiscard]] std::int64_t length() const { return keys.defined() ? keys.size(-2) : 0; }
};

struct MultiheadAttentionOptions {
  double dropout = 0;  ///< In training mode, on the attention weights.
  bool bias = true;
  /// The widths of the key and the value. Default: `embed_dim`.
  std::optional<std::int64_t> kdim{};
  std::optional<std::int64_t> vdim{};
  /// `false` makes inputs and output [positions, rows, width], which is PyTorch's default.
  bool batch_first = true;
  /// Turns each head's queries and keys by their positions.
  std::optional<RotaryOptions> rotary{};
};

/// A bool mask here is true where a query may NOT look, which is the opposite of
/// `scaled_dot_product_attention`'s. A floating-point one is added to the scores. All may be
/// combined.
struct AttentionCall {
  Tensor key_padding_mask{};  ///< [rows, keys]
  Tensor attn_mask{};         ///< [queries, keys] or [rows * heads, queries, keys]
  /// Each query looks only at the keys up to its own position. It needs no `attn_mask`.
  bool is_causal = false;
  /// Also returns the weights, which takes memory for every pair of a query and a key.
  bool need_weights = false;
  bool average_attn_weights = true;  ///< Over the heads.
  /// The call's positions follow the cached ones, and its keys and values are appended, unless it
  /// throws. The masks then cover the cached keys too.
  KeyValueCache* cache = nullptr;
  /// For `is_causal` and rotary positions: the position of the first query among the keys. Default:
  /// the length of the cache, or 0.
  std::optional<std::int64_t> query_offset{};
};

struct AttentionResult {
  Tensor output{};  ///< In the shape of the query.
  /// With `need_weights`: [rows, queries, keys], or [rows, heads, queries, keys] if not averaged.
  Tensor weights{};
};

///     const nn::MultiheadAttention attention(128, 4);
///     const Tensor mixed = attention(x, x, x, {.is_causal = true}).output;
class MultiheadAttention : public Module<MultiheadAttention> {
 public:
  /// Throws Error unless `num_heads` divides `embed_dim`.
  MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads,
                     const MultiheadAttentionOptions& options = {});
  MultiheadAttention(const MultiheadAttention&) = default;
  MultiheadAttention& operator=(const MultiheadAttention&) & = default;

  /// `query` is [rows, queries, embed_dim], `key` [rows, keys, kdim] and `value` [rows, keys,
  /// vdim]; or all three lack the rows. A query that may look at no key gives `out_proj`'s bias.
  [[nodiscard]] AttentionResult forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                        const AttentionCall& call = {}) const;
  /// Spelled out so that braces can be an argument.
  AttentionResult operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                             const AttentionCall& call = {}) const {
    return forward(query, key, value, call);
  }
  void members(Members& members);

  /// [3 * embed_dim, embed_dim], for queries, keys and values in that order. If `kdim` or `vdim`
  /// is another width, it is undefined and the next three take its place.
  Tensor in_proj_weight;
  Tensor q_proj_weight;
  Tensor k_proj_weight;
  Tensor v_proj_weight;
  Tensor in_proj_bias;  ///< [3 * embed_dim], or undefined.
  Linear out_proj;

 private:
  /// Each is [rows, heads, positions, head width].
  struct Heads {
    Tensor query;
    Tensor key;
    Tensor value;
  };

  void require_inputs(const Tensor& query, const Tensor& key, const Tensor& value) const;
  [[nodiscard]] Heads project(const Tensor& query, const Tensor& key, const Tensor& value) const;

  std::int64_t embed_dim_;
  std::int64_t num_heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace tensorlite::nn
