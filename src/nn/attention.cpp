#include "core/functions/attention.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/attention.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/fail.h"

namespace tensorlite::nn {

using detail::fail;

namespace {

/// Returns `embed_dim`.
std::int64_t checked_width(std::int64_t embed_dim, std::int64_t num_heads,
                           const MultiheadAttentionOptions& options) {
  if (embed_dim < 1 || num_heads < 1 || embed_dim % num_heads != 0) {
    fail(
        "MultiheadAttention: cannot split a width of {} into {} heads. Give a positive width that "
        "is a multiple of the number of heads.",
        embed_dim, num_heads);
  }
  if (options.kdim.value_or(1) < 1 || options.vdim.value_or(1) < 1) {
    fail("MultiheadAttention: kdim is {} and vdim is {}. Give positive widths.",
         options.kdim.value_or(embed_dim), options.vdim.value_or(embed_dim));
  }
  if (std::isnan(options.dropout) || options.dropout < 0 || options.dropout > 1) {
    fail("MultiheadAttention: dropout is {}. Give a probability from 0 to 1.", options.dropout);
  }
  return embed_dim;
}

/// Glorot's uniform distribution.
Tensor new_projection(std::int64_t outputs, std::int64_t inputs) {
  const double bound = std::sqrt(6 / static_cast<double>(outputs + inputs));
  return detail::lazy_uniform({outputs, inputs}, -bound, bound).set_requires_grad();
}

Tensor rows_first(const Tensor& x, bool batch_first) {
  if (x.dim() == 2) {
    return x.unsqueeze(0);
  }
  return batch_first ? x : x.transpose(0, 1);
}

/// The `added` keys or values after the `cached` ones.
Tensor appended(const Tensor& cached, const Tensor& added) {
  if (!cached.defined()) {
    return added;
  }
  if (cached.dim() != 4 || cached.dtype() != added.dtype() || cached.size(0) != added.size(0) ||
      cached.size(1) != added.size(1) || cached.size(3) != added.size(3)) {
    fail(
        "MultiheadAttention: the cache holds {} and this call adds {}, as [rows, heads, positions, "
        "head width]. Keep one cache for each layer, and start a new one for other rows.",
        cached, added);
  }
  return cat({cached, added}, 2);
}

/// Makes the one mask of `scaled_dot_product_attention` from a call's two.
class Masks {
 public:
  /// `query` and `key` are as the caller gave them; `scores` is [rows, heads, queries, keys].
  Masks(const Tensor& query, const Tensor& key, const Shape& scores)
      : query_(query), key_(key), scores_(scores) {}

  [[nodiscard]] Tensor merged(const AttentionCall& call) const {
    const Tensor first = padding(call.key_padding_mask);
    const Tensor second = pairs(call.attn_mask);
    if (!first.defined() || !second.defined()) {
      const Tensor& only = first.defined() ? first : second;
      return only.defined() && only.dtype() == boolean ? ~only : only;
    }
    if (first.dtype() == boolean && second.dtype() == boolean) {
      return ~(first | second);
    }
    return additive(first) + additive(second);
  }

 private:
  void require(std::string_view name, const Tensor& mask, bool fits,
               const std::string& wanted) const {
    if (mask.dtype() != boolean && mask.dtype() != float32 && mask.dtype() != query_.dtype()) {
      fail(
          "MultiheadAttention: {} is {} and the query is {}. Give a bool mask that is true where a "
          "query may not look, or one of the query's dtype to add to the scores.",
          name, mask, query_);
    }
    if (!fits) {
      fail("MultiheadAttention: {} is {}, for the query {} and the key {}. Give it as {}.", name,
           mask, query_, key_, wanted);
    }
  }

  [[nodiscard]] Tensor padding(const Tensor& mask) const {
    if (!mask.defined()) {
      return {};
    }
    const bool has_rows = query_.dim() == 3;
    const Shape shape = has_rows ? Shape{scores_[0], scores_[3]} : Shape{scores_[3]};
    require("key_padding_mask", mask, mask.shape() == shape,
            detail::text("{}, which is [{}keys]", shape, has_rows ? "rows, " : ""));
    return mask.reshape({scores_[0], 1, 1, scores_[3]});
  }

  [[nodiscard]] Tensor pairs(const Tensor& mask) const {
    if (!mask.defined()) {
      return {};
    }
    const Shape shared{scores_[2], scores_[3]};
    const Shape each{scores_[0] * scores_[1], scores_[2], scores_[3]};
    require("attn_mask", mask, mask.shape() == shared || mask.shape() == each,
            detail::text("{} or {}, which is [rows * heads, queries, keys]", shared, each));
    return mask.dim() == 2 ? mask : mask.reshape(scores_);
  }

  [[nodiscard]] static Tensor additive(const Tensor& mask) {
    constexpr double hidden = -std::numeric_limits<double>::infinity();
    return mask.dtype() == boolean ? where(mask, hidden, 0.0) : mask;
  }

  Tensor query_;
  Tensor key_;
  Shape scores_;
};

}  // namespace

MultiheadAttention::MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : out_proj(checked_width(embed_dim, num_heads, options), embed_dim, {.bias = false}),
      embed_dim_(embed_dim),
      num_heads_(num_heads),
      options_(options) {
  const std::int64_t kdim = options.kdim.value_or(embed_dim);
  const std::int64_t vdim = options.vdim.value_or(embed_dim);
  if (kdim == embed_dim && vdim == embed_dim) {
    in_proj_weight = new_projection(3 * embed_dim, embed_dim);
  } else {
    q_proj_weight = new_projection(embed_dim, embed_dim);
    k_proj_weight = new_projection(embed_dim, kdim);
    v_proj_weight = new_projection(embed_dim, vdim);
  }
  if (options.bias) {
    in_proj_bias = zeros({3 * embed_dim}).set_requires_grad();
    out_proj.bias = zeros({embed_dim}).set_requires_grad();
  }
}

void MultiheadAttention::members(Members& members) {
  members.parameter("in_proj_weight", in_proj_weight);
  members.parameter("q_proj_weight", q_proj_weight);
  members.parameter("k_proj_weight", k_proj_weight);
  members.parameter("v_proj_weight", v_proj_weight);
  members.parameter("in_proj_bias", in_proj_bias);
  members.module("out_proj", out_proj);
}

void MultiheadAttention::require_inputs(const Tensor& query, const Tensor& key,
                                        const Tensor& value) const {
  const char* const leading = options_.batch_first ? "rows, positions" : "positions, rows";
  const auto require = [&](std::string_view role, const Tensor& x, std::int64_t width) {
    if (x.dim() < 2 || x.dim() > 3 || x.size(-1) != width || x.dtype() != out_proj.weight.dtype()) {
      fail(
          "MultiheadAttention: the {} is {}, and the layer takes a width of {}. Give it as {}[{}, "
          "{}].",
          role, x, width, out_proj.weight.dtype(), leading, width);
    }
  };
  require("query", query, embed_dim_);
  require("key", key, options_.kdim.value_or(embed_dim_));
  require("value", value, options_.vdim.value_or(embed_dim_));
  const std::int64_t rows = options_.batch_first ? 0 : 1;
  if (query.dim() != key.dim() || (query.dim() == 3 && query.size(rows) != key.size(rows))) {
    fail(
        "MultiheadAttention: the query {} and the key {} differ in their rows. Give both as [{}, "
        "width].",
        query, key, leading);
  }
  if (!std::equal(key.shape().begin(), key.shape().end() - 1, value.shape().begin(),
                  value.shape().end() - 1)) {
    fail(
        "MultiheadAttention: the key {} and the value {} differ in their rows or positions. Give a "
        "value for each key.",
        key, value);
  }
}

MultiheadAttention::Heads MultiheadAttention::project(const Tensor& query, const Tensor& key,
                                                      const Tensor& value) const {
  const std::int64_t head_width = embed_dim_ / num_heads_;
  if (in_proj_weight.defined() && query.is_same(key) && key.is_same(value)) {
    const Tensor x = rows_first(query, options_.batch_first);
    const Tensor all = linear(x, in_proj_weight, in_proj_bias)
                           .reshape({x.size(0), x.size(1), 3, num_heads_, head_width})
                           .permute({2, 0, 3, 1, 4});
    return {all[0], all[1], all[2]};
  }
  const auto one = [&](const Tensor& input, const Tensor& own_weight, std::int64_t index) {
    const auto part = [&](const Tensor& all) {
      return all.defined() ? all.slice(0, index * embed_dim_, (index + 1) * embed_dim_) : all;
    };
    const Tensor x = rows_first(input, options_.batch_first);
    return linear(x, own_weight.defined() ? own_weight : part(in_proj_weight), part(in_proj_bias))
        .reshape({x.size(0), x.size(1), num_heads_, head_width})
        .transpose(1, 2);
  };
  return {one(query, q_proj_weight, 0), one(key, k_proj_weight, 1), one(value, v_proj_weight, 2)};
}

AttentionResult MultiheadAttention::forward(const Tensor& query, const Tensor& key,
                                            const Tensor& value, const AttentionCall& call) const {
  require_inputs(query, key, value);
  auto [q, k, v] = project(query, key, value);
  const std::int64_t cached = call.cache != nullptr ? call.cache->length() : 0;
  const std::int64_t offset = call.query_offset.value_or(cached);
  if (options_.rotary) {
    q = rotary_embedding(q, offset, *options_.rotary);
    k = rotary_embedding(k, cached, *options_.rotary);
  }
  if (call.cache != nullptr) {
    k = appended(call.cache->keys, k);
    v = appended(call.cache->values, v);
  }

  const Masks masks(query, key, {q.size(0), num_heads_, q.size(2), k.size(2)});
  const AttentionOptions options{.attn_mask = masks.merged(call),
                                 .dropout_p = is_training() ? options_.dropout : 0,
                                 .is_causal = call.is_causal,
                                 .query_offset = offset};
  Tensor weights = call.need_weights ? detail::attention_weights(q, k, options) : Tensor();
  const Tensor mixed =
      call.need_weights ? matmul(weights, v) : scaled_dot_product_attention(q, k, v, options);
  const Tensor output = out_proj(mixed.transpose(1, 2).flatten(2));
  if (call.need_weights && call.average_attn_weights) {
    weights = mean(weights, 1);
  }
  if (call.cache != nullptr) {
    *call.cache = {k, v};
  }
  if (query.dim() == 2) {
    return {output[0], call.need_weights ? weights[0] : weights};
  }
  return {options_.batch_first ? output : output.transpose(0, 1).contiguous(), weights};
}

}  // namespace tensorlite::nn
