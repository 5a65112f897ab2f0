#pragma once

// The layers of a transformer. Their formulas, their masks' meanings and their weights' names,
// layouts and initial values are PyTorch's. Unlike there, rows come first by default.

#include <tensorlite/nn/attention.h>
#include <tensorlite/nn/normalization.h>
#include <tensorlite/nn/sequential.h>

#include <cstdint>
#include <optional>

namespace tensorlite {

namespace nn {

struct TransformerLayerOptions {
  std::int64_t dim_feedforward = 2048;
  /// In training mode: on the attention weights, after the activation, and on each block's output.
  double dropout = 0.1;
  /// A function or a module, as in a Sequential.
  detail::AnyLayer activation = relu;
  double layer_norm_eps = 1e-5;
  /// `false` makes inputs and output [positions, rows, width], which is PyTorch's default.
  bool batch_first = true;
  /// Normalises each block's input, as GPT-2 does, in place of the sum after it, as BERT does.
  bool norm_first = false;
  bool bias = true;                       ///< Of the linear maps and of the norms.
  std::optional<RotaryOptions> rotary{};  ///< For self-attention.
};

/// Each means what it does in AttentionCall: a bool mask is true where a position may NOT look.
struct EncoderCall {
  Tensor src_mask{};
  Tensor src_key_padding_mask{};
  bool is_causal = false;
  KeyValueCache* cache = nullptr;
};

/// Likewise. `tgt_` is for self-attention, and `memory_` for attention to the encoder's output.
struct DecoderCall {
  Tensor tgt_mask{};
  Tensor memory_mask{};
  Tensor tgt_key_padding_mask{};
  Tensor memory_key_padding_mask{};
  bool tgt_is_causal = false;
  bool memory_is_causal = false;
  KeyValueCache* cache = nullptr;  ///< For self-attention.
};

}  // namespace nn

namespace detail {

/// All that an encoder's and a decoder's layer have in common.
class TransformerParts {
 public:
  nn::MultiheadAttention self_attn;
  nn::Linear linear1;
  nn::Linear linear2;
  nn::LayerNorm norm1;
  nn::LayerNorm norm2;

 protected:
  TransformerParts(const char* name, std::int64_t d_model, std::int64_t nhead,
                   const nn::TransformerLayerOptions& options);

  void require_input(const char* role, const Tensor& x) const;
  /// Adds what `block` makes of `x` to it, with `norm` before or after.
  template <class Block>
  [[nodiscard]] Tensor residual(const Tensor& x, const nn::LayerNorm& norm, bool training,
                                const Block& block) const;
  [[nodiscard]] Tensor feed_forward(const Tensor& x, const nn::LayerNorm& norm,
                                    bool training) const;
  void list_activation(nn::Members& members) { options_.activation.list("activation", members); }

 private:
  const char* name_;
  nn::TransformerLayerOptions options_;
};

}  // namespace detail

namespace nn {

/// Self-attention and a feed-forward network. With `is_causal` it is also the block of a GPT.
class TransformerEncoderLayer : public Module<TransformerEncoderLayer>,
                                public detail::TransformerParts {
 public:
  TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead,
                          const TransformerLayerOptions& options = {});
  TransformerEncoderLayer(const TransformerEncoderLayer&) = default;
  TransformerEncoderLayer& operator=(const TransformerEncoderLayer&) & = default;

  /// `src` and the result are [rows, positions, d_model], or lack the rows.
  [[nodiscard]] Tensor forward(const Tensor& src, const EncoderCall& call = {}) const;
  /// Spelled out so that braces can be an argument.
  Tensor operator()(const Tensor& src, const EncoderCall& call = {}) const {
    return forward(src, call);
  }
  void members(Members& members);
};

/// Self-attention, attention to an encoder's output, and a feed-forward network.
class TransformerDecoderLayer : public Module<TransformerDecoderLayer>,
                                public detail::TransformerParts {
 public:
  TransformerDecoderLayer(std::int64_t d_model, std::int64_t nhead,
                          const TransformerLayerOptions& options = {});
  TransformerDecoderLayer(const TransformerDecoderLayer&) = default;
  TransformerDecoderLayer& operator=(const TransformerDecoderLayer&) & = default;

  /// `tgt` and the result are [rows, positions, d_model]. `memory` may have other positions.
  [[nodiscard]] Tensor forward(const Tensor& tgt, const Tensor& memory,
                               const DecoderCall& call = {}) const;
  /// Spelled out so that braces can be an argument.
  Tensor operator()(const Tensor& tgt, const Tensor& memory, const DecoderCall& call = {}) const {
    return forward(tgt, memory, call);
  }
  void members(Members& members);

  MultiheadAttention multihead_attn;
  LayerNorm norm3;
};

}  // namespace nn
}  // namespace tensorlite
