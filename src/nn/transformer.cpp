#include <tensorlite/nn/transformer.h>

#include "core/fail.h"

namespace tensorlite {

namespace {

nn::MultiheadAttention new_attention(std::int64_t width, std::int64_t heads,
                                     const nn::TransformerLayerOptions& options,
                                     const std::optional<RotaryOptions>& rotary) {
  return {width,
          heads,
          {.dropout = options.dropout,
           .bias = options.bias,
           .batch_first = options.batch_first,
           .rotary = rotary}};
}

nn::LayerNorm new_norm(std::int64_t width, const nn::TransformerLayerOptions& options) {
  return nn::LayerNorm(width, {.epsilon = options.layer_norm_eps, .bias = options.bias});
}

}  // namespace

namespace detail {

TransformerParts::TransformerParts(const char* name, std::int64_t d_model, std::int64_t nhead,
                                   const nn::TransformerLayerOptions& options)
    : self_attn(new_attention(d_model, nhead, options, options.rotary)),
      linear1(d_model, options.dim_feedforward, {.bias = options.bias}),
      linear2(options.dim_feedforward, d_model, {.bias = options.bias}),
      norm1(new_norm(d_model, options)),
      norm2(new_norm(d_model, options)),
      name_(name),
      options_(options) {}

void TransformerParts::require_input(const char* role, const Tensor& x) const {
  const std::int64_t width = linear1.weight.size(1);
  if (x.dim() < 2 || x.dim() > 3 || x.size(-1) != width || x.dtype() != linear1.weight.dtype()) {
    fail("{}: {} is {}, and the layer takes a width of {}. Give it as {}[{}, {}].", name_, role, x,
         width, linear1.weight.dtype(),
         options_.batch_first ? "rows, positions" : "positions, rows", width);
  }
}

template <class Block>
Tensor TransformerParts::residual(const Tensor& x, const nn::LayerNorm& norm, bool training,
                                  const Block& block) const {
  const Tensor sum =
      x + dropout(block(options_.norm_first ? norm(x) : x), options_.dropout, training);
  return options_.norm_first ? sum : norm(sum);
}

Tensor TransformerParts::feed_forward(const Tensor& x, const nn::LayerNorm& norm,
                                      bool training) const {
  return residual(x, norm, training, [&](const Tensor& in) {
    return linear2(dropout(options_.activation.forward(linear1(in)), options_.dropout, training));
  });
}

}  // namespace detail

namespace nn {

TransformerEncoderLayer::TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead,
                                                 const TransformerLayerOptions& options)
    : TransformerParts("TransformerEncoderLayer", d_model, nhead, options) {}

Tensor TransformerEncoderLayer::forward(const Tensor& src, const EncoderCall& call) const {
  require_input("src", src);
  const AttentionCall own{.key_padding_mask = call.src_key_padding_mask,
                          .attn_mask = call.src_mask,
                          .is_causal = call.is_causal,
                          .cache = call.cache};
  const Tensor x = residual(src, norm1, is_training(),
                            [&](const Tensor& in) { return self_attn(in, in, in, own).output; });
  return feed_forward(x, norm2, is_training());
}

void TransformerEncoderLayer::members(Members& members) {
  members.module("self_attn", self_attn);
  members.module("linear1", linear1);
  members.module("linear2", linear2);
  members.module("norm1", norm1);
  members.module("norm2", norm2);
  list_activation(members);
}

TransformerDecoderLayer::TransformerDecoderLayer(std::int64_t d_model, std::int64_t nhead,
                                                 const TransformerLayerOptions& options)
    : TransformerParts("TransformerDecoderLayer", d_model, nhead, options),
      multihead_attn(new_attention(d_model, nhead, options, std::nullopt)),
      norm3(new_norm(d_model, options)) {}

Tensor TransformerDecoderLayer::forward(const Tensor& tgt, const Tensor& memory,
                                        const DecoderCall& call) const {
  require_input("tgt", tgt);
  require_input("memory", memory);
  // A copy, so that an error about the memory leaves the caller's cache as it was.
  KeyValueCache cache = call.cache != nullptr ? *call.cache : KeyValueCache();
  const AttentionCall own{.key_padding_mask = call.tgt_key_padding_mask,
                          .attn_mask = call.tgt_mask,
                          .is_causal = call.tgt_is_causal,
                          .cache = &cache};
  const AttentionCall across{.key_padding_mask = call.memory_key_padding_mask,
                             .attn_mask = call.memory_mask,
                             .is_causal = call.memory_is_causal,
                             .query_offset = cache.length()};
  Tensor x = residual(tgt, norm1, is_training(),
                      [&](const Tensor& in) { return self_attn(in, in, in, own).output; });
  x = residual(x, norm2, is_training(),
               [&](const Tensor& in) { return multihead_attn(in, memory, memory, across).output; });
  x = feed_forward(x, norm3, is_training());
  if (call.cache != nullptr) {
    *call.cache = cache;
  }
  return x;
}

void TransformerDecoderLayer::members(Members& members) {
  members.module("self_attn", self_attn);
  members.module("multihead_attn", multihead_attn);
  members.module("linear1", linear1);
  members.module("linear2", linear2);
  members.module("norm1", norm1);
  members.module("norm2", norm2);
  members.module("norm3", norm3);
  list_activation(members);
}

}  // namespace nn
}  // namespace tensorlite
