#include <tensorlite/core/attention.h>

#include <cmath>
#include <limits>

#include "io/onnx/operators/operator.h"

namespace tensorlite::detail::onnx {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// The inputs are the query and its factor, the transposed key and its factor, the value, a bias or
/// else a mask and its fill, and the share that is dropped.
template <bool is_guarded>
Tensor written_attention(In c) {
  const bool has_scale = c.is_fixed(1) && c.is_fixed(3) && c[1].numel() == 1 && c[3].numel() == 1 &&
                         c[1].dim() <= c[0].dim() && c[3].dim() <= c[2].dim();
  const double scale = has_scale ? c.real(1, 1) * c.real(3, 1) : 1;
  const Tensor query = has_scale ? c[0] : c[0] * c[1];
  const Tensor key = has_scale ? c[2] : c[2] * c[3];
  const double dropped = c.is_training() ? c.real(7, 0) : 0;
  const double fill = c.real(6, minus_infinity);
  const Tensor mask = c.optional(5);
  if (is_guarded && mask.defined() && std::isinf(fill)) {
    return scaled_dot_product_attention(query, key.transpose(-2, -1), c[4],
                                        {mask, dropped, false, scale});
  }
  // The compiler makes one op of these.
  Tensor scores = matmul(query, key) * scale;
  scores = !mask.defined() ? scores : c.has(6) ? where(mask, scores, fill) : scores + mask;
  return matmul(dropout(softmax(scores), dropped), c[4]);
}

/// From [rows, positions, heads * width], unless it is [rows, heads, positions, width] already.
Tensor by_head(const Tensor& x, std::int64_t heads) {
  require(x.dim() == 4 || (x.dim() == 3 && heads > 0), "number of heads");
  return x.dim() == 4 ? x
                      : x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads}).transpose(1, 2);
}

Tensor as_given(const Tensor& result, const Tensor& input) {
  return input.dim() == 4 ? result : result.transpose(1, 2).flatten(2);
}

/// What is added to the scores, apart from being causal. Undefined for nothing.
Tensor bias_of(In c, const Tensor& key) {
  const std::int64_t keys = key.size(2);
  Tensor bias = c.optional(3);
  if (bias.defined()) {
    bias = (bias.dtype() == boolean ? where(bias, 0, minus_infinity) : bias).to(key.dtype());
    if (bias.size(-1) < keys && (bias.size(-1) > 1 || c.step.operator_set >= 24)) {
      bias = pad(bias, {0, keys - bias.size(-1)}, {.value = minus_infinity});
    }
  }
  if (c.has(6)) {
    const Tensor is_key = arange(0, keys, 1, int64, key.device()) < c[6].reshape({-1, 1, 1, 1});
    bias = bias.defined() ? where(is_key, bias, minus_infinity)
                          : where(is_key, 0, minus_infinity).to(key.dtype());
  }
  return bias;
}

Tensor attention(In c) {
  const Tensor query = by_head(c[0], c.step.integer("q_num_heads", 0));
  Tensor key = by_head(c[1], c.step.integer("kv_num_heads", 0));
  Tensor value = by_head(c[2], c.step.integer("kv_num_heads", 0));
  key = c.has(4) ? cat({c[4], key}, 2) : key;
  value = c.has(5) ? cat({c[5], value}, 2) : value;
  c.give(1, key);
  c.give(2, value);
  const double scale = c.step.real("scale", 1 / std::sqrt(static_cast<double>(query.size(-1))));
  const AttentionOptions options{bias_of(c, key), 0, c.step.integer("is_causal", 0) != 0, scale,
                                 c.has(4) ? c[4].size(2) : 0};
  const double cap = c.step.real("softcap", 0);
  if (cap == 0 && !c.step.gives(3)) {
    return as_given(scaled_dot_product_attention(query, key, value, options), c[0]);
  }
  require(key.size(1) > 0, "number of heads");
  const auto for_each_head = [&](const Tensor& x) {
    return repeat_interleave(x, query.size(1) / key.size(1), 1);
  };
  const Tensor plain = matmul(query, for_each_head(key).transpose(2, 3)) * scale;
  Tensor masked = options.attn_mask.defined() ? plain + options.attn_mask : plain;
  if (options.is_causal) {
    masked = where(tril(ones(sizes(plain, 2, 4), boolean, plain.device()), options.query_offset),
                   masked, minus_infinity);
  }
  const Tensor capped = cap != 0 ? cap * tanh(masked / cap) : masked;
  const Tensor stages[] = {plain, masked, capped, softmax(capped)};
  c.give(3, stages[c.step.integer("qk_matmul_output_mode", 0)]);
  return as_given(matmul(stages[3], for_each_head(value)), c[0]);
}

/// Runtimes disagree on these.
std::string lacks_order(const Plan& /*plan*/, const Step& step) {
  const bool is_causal = step.integer("is_causal", 0) != 0;
  const bool has_lengths = step.input(6) != absent;
  if (step.real("softcap", 0) != 0 && (is_causal || has_lengths || step.input(3) != absent)) {
    return "with both softcap and a mask";
  }
  return is_causal && has_lengths ? "with both is_causal and nonpad_kv_seqlen" : "";
}

Tensor rotate(In c) {
  const Tensor x = by_head(c[0], c.step.integer("num_heads", 0));
  const std::int64_t named = c.step.integer("rotary_embedding_dim", 0);
  const std::int64_t width = named > 0 ? named : x.size(3);
  const auto angles = [&](std::size_t index) {
    return (c.has(3) ? embedding(c[3], c[index]) : c[index]).slice(-1, 0, width / 2).unsqueeze(1);
  };
  const Tensor cosines = angles(1);
  const Tensor sines = angles(2);
  const bool alternates = c.step.integer("interleaved", 0) != 0;
  const Tensor first = alternates ? x.slice(3, 0, width, 2) : x.slice(3, 0, width / 2);
  const Tensor second = alternates ? x.slice(3, 1, width, 2) : x.slice(3, width / 2, width);
  const Tensor turned = stack({first * cosines - second * sines, first * sines + second * cosines},
                              alternates ? 4 : 3);
  return as_given(cat({turned.flatten(3), x.slice(3, width)}, 3), c[0]);
}

constexpr Operator attention_table[] = {
    {"Attention", "xxxxxxx",
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap "
     "softmax_precision=1|10|16",
     attention, 4, lacks_order},
    {"RotaryEmbedding", "xssx", "interleaved num_heads rotary_embedding_dim", rotate},
    {"attention", "xxxxxxxx", "", written_attention<false>, 1, nullptr, 1, true},
    {"guarded attention", "xxxxxxxx", "", written_attention<true>, 1, nullptr, 1, true},
};

}  // namespace

Operators attention_operators() { return attention_table; }

}  // namespace tensorlite::detail::onnx
