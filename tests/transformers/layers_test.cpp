#include <tensorlite/nn/activations.h>
#include <tensorlite/nn/transformer.h>

#include <cmath>
#include <numbers>

#include "transformers/support.h"

namespace tensorlite::test {
namespace {

using reference::Matrix;
using reference::matrix_of;
using ::testing::ElementsAre;

constexpr std::int64_t rows = 3;
constexpr std::int64_t heads = 2;
constexpr std::int64_t width = 6;

/// New layers have biases of 0 and norms that scale by 1, which would hide a mix-up of them.
template <class Layer>
Layer randomised(const Layer& layer) {
  const auto guard = no_grad();
  for (const Tensor& parameter : layer.parameters()) {
    parameter.copy_(0.5 * randn_like(parameter));
  }
  return layer;
}

template <class Layer>
std::vector<std::string> described(const Layer& layer) {
  std::vector<std::string> all;
  for (const auto& [name, parameter] : layer.named_parameters()) {
    all.push_back(name + to_string(parameter.shape()));
  }
  return all;
}

/// What the masks of `call` add to the scores of one row.
reference::Bias bias_of(const nn::AttentionCall& call, std::int64_t row) {
  const auto added = [](const Tensor& element) {
    return element.dtype() == boolean ? std::log(1 - element.item()) : element.item();
  };
  return [=](std::int64_t head, std::int64_t i, std::int64_t j) {
    double bias = call.is_causal && j > i ? hidden : 0;
    if (call.key_padding_mask.defined()) {
      bias += added(call.key_padding_mask[row][j]);
    }
    if (const Tensor& mask = call.attn_mask; mask.defined()) {
      bias += added((mask.dim() == 3 ? mask[row * heads + head] : mask)[i][j]);
    }
    return bias;
  };
}

/// Row 0 is whole, row 1 has two keys and row 2 has none.
Tensor padding(std::int64_t keys) { return arange(keys) >= tensor({keys, 2L, 0L}).unsqueeze(1); }

std::vector<nn::AttentionCall> calls(std::int64_t queries, std::int64_t keys) {
  return {
      {},
      {.is_causal = true},
      {.key_padding_mask = padding(keys)},
      {.key_padding_mask = randn({rows, keys}), .is_causal = true},
      {.attn_mask = rand({queries, keys}) < 0.4},
      {.attn_mask = randn({rows * heads, queries, keys})},
      {.key_padding_mask = padding(keys), .attn_mask = rand({rows * heads, queries, keys}) < 0.4},
      {.key_padding_mask = padding(keys), .attn_mask = randn({queries, keys})}};
}

void expect_attention(const nn::MultiheadAttention& layer, const Tensor& q, const Tensor& k,
                      const Tensor& v) {
  const reference::Layer loops{layer.state_dict(), heads};
  for (nn::AttentionCall call : calls(q.size(1), k.size(1))) {
    std::vector<Matrix> outputs(rows);
    std::vector<Matrix> weights;
    for (std::int64_t row = 0; row < rows; ++row) {
      outputs[row] = loops.attention("", matrix_of(q[row]), matrix_of(k[row]), matrix_of(v[row]),
                                     bias_of(call, row), &weights);
    }
    const Tensor output = reference::tensor_of(outputs, q.shape());
    const Tensor each = reference::tensor_of(weights, {rows, heads, q.size(1), k.size(1)});
    EXPECT_THAT(layer(q, k, v, call).output, IsNear(output));
    EXPECT_FALSE(layer(q, k, v, call).weights.defined());
    call.need_weights = true;
    EXPECT_THAT(layer(q, k, v, call).output, IsNear(output));
    EXPECT_THAT(layer(q, k, v, call).weights, IsNear(mean(each, 1)));
    call.average_attn_weights = false;
    EXPECT_THAT(layer(q, k, v, call).weights, IsNear(each));
  }
}

TEST(MultiheadAttention, MatchesLoopsInFloat64) {
  const Tensor x = randn({rows, 5, width});
  for (const bool bias : {true, false}) {
    const auto packed = randomised(nn::MultiheadAttention(width, heads, {.bias = bias}));
    expect_attention(packed, x, x, x);
    expect_attention(packed, x, randn({rows, 3, width}), randn({rows, 3, width}));
    expect_attention(
        randomised(nn::MultiheadAttention(width, heads, {.bias = bias, .kdim = 3, .vdim = 7})), x,
        randn({rows, 7, 3}), randn({rows, 7, 7}));
  }
}

TEST(MultiheadAttention, HasPyTorchsWeights) {
  EXPECT_THAT(described(nn::MultiheadAttention(6, 2)),
              ElementsAre("in_proj_weight[18, 6]", "in_proj_bias[18]", "out_proj.weight[6, 6]",
                          "out_proj.bias[6]"));
  EXPECT_THAT(described(nn::MultiheadAttention(6, 2, {.bias = false, .kdim = 3})),
              ElementsAre("q_proj_weight[6, 6]", "k_proj_weight[6, 3]", "v_proj_weight[6, 6]",
                          "out_proj.weight[6, 6]"));
  const nn::MultiheadAttention layer(96, 4);
  EXPECT_NEAR(amax(abs(layer.in_proj_weight)).item(), std::sqrt(6.0 / (4 * 96)), 1e-3);
  EXPECT_THAT(cat({layer.in_proj_bias, layer.out_proj.bias}), IsCloseTo(zeros({384})));
}

TEST(MultiheadAttention, TakesPositionsFirstOrOneSequence) {
  const auto layer = randomised(nn::MultiheadAttention(width, heads));
  const nn::MultiheadAttention turned(width, heads, {.batch_first = false});
  turned.load_state_dict(layer.state_dict());
  const Tensor x = randn({rows, 4, width});
  const Tensor memory = randn({rows, 5, width});
  nn::AttentionCall call{.key_padding_mask = padding(5), .need_weights = true};
  const auto [output, weights] = layer(x, memory, memory, call);

  const auto first =
      turned(x.transpose(0, 1), memory.transpose(0, 1), memory.transpose(0, 1), call);
  expect_all_near({first.output, first.weights}, {output.transpose(0, 1), weights});
  call.key_padding_mask = call.key_padding_mask[1];
  const auto alone = turned(x[1], memory[1], memory[1], call);
  expect_all_near({alone.output, alone.weights}, {output[1], weights[1]});
}

TEST(MultiheadAttention, TakesEmptyInputs) {
  const auto layer = randomised(nn::MultiheadAttention(width, heads));
  const Tensor none = zeros({rows, 0, width});
  EXPECT_THAT(layer(randn({rows, 2, width}), none, none).output,
              IsCloseTo(layer.out_proj.bias.expand({rows, 2, width})));
  for (const Tensor& x : {none, zeros({0, 4, width})}) {
    EXPECT_EQ(layer(x, x, x, {.is_causal = true}).output.shape(), x.shape());
    EXPECT_EQ(nn::TransformerDecoderLayer(width, heads)(x, x).shape(), x.shape());
  }
}

TEST(MultiheadAttention, WithRotaryPositionsSeesOnlyDistances) {
  const auto layer = randomised(nn::MultiheadAttention(8, heads, {.rotary = RotaryOptions{}}));
  const Tensor x = randn({1, 7, 8});
  const Tensor end = x.slice(1, 3);
  const Tensor wanted = layer(end, end, end).output;
  EXPECT_THAT(layer(x, x, x, {.key_padding_mask = arange(7).unsqueeze(0) < 3}).output.slice(1, 3),
              IsNear(wanted));
  const nn::MultiheadAttention plain(8, heads);
  plain.load_state_dict(layer.state_dict());
  EXPECT_THAT(plain(end, end, end).output, ::testing::Not(IsNear(wanted, 0.01)));
}

TEST(MultiheadAttention, ErrorsNameBothOperands) {
  EXPECT_ERROR(nn::MultiheadAttention(10, 4), "width of 10", "4 heads");
  EXPECT_ERROR(nn::MultiheadAttention(10, 0), "0 heads");
  EXPECT_ERROR(nn::MultiheadAttention(8, 2, {.kdim = 0}), "kdim is 0");
  EXPECT_ERROR(nn::MultiheadAttention(8, 2, {.dropout = 2}), "dropout is 2");
  const nn::MultiheadAttention layer(width, heads);
  const Tensor q = zeros({3, 4, 6});
  const Tensor k = zeros({3, 5, 6});
  const char* const query = "float32[3, 4, 6]";
  EXPECT_ERROR(layer(q, zeros({3, 5, 7}), k), "key is float32[3, 5, 7]", "width of 6");
  EXPECT_ERROR(layer(q.to(float64), k, k), "float64[3, 4, 6]", "float32");
  EXPECT_ERROR(layer(q, k.slice(0, 1), k.slice(0, 1)), query, "float32[2, 5, 6]");
  EXPECT_ERROR(layer(q, k, q), query, "float32[3, 5, 6]");
  EXPECT_ERROR(layer(q, k, k, {.key_padding_mask = zeros({3, 4}, boolean)}), "bool[3, 4]", query,
               "[3, 5]");
  EXPECT_ERROR(layer(q, k, k, {.key_padding_mask = zeros({3, 5}, int64)}), "int64[3, 5]", query);
  EXPECT_ERROR(layer(q, k, k, {.attn_mask = zeros({3, 4, 5})}), "float32[3, 4, 5]", query,
               "[6, 4, 5]");
  EXPECT_ERROR(nn::TransformerEncoderLayer(8, 2)(q), "TransformerEncoderLayer", query,
               "width of 8");
}

TEST(TransformerLayers, MatchLoopsInFloat64) {
  const Tensor x = randn({rows, 5, width});
  const Tensor memory = randn({rows, 3, width});
  const std::vector<nn::AttentionCall> own = calls(5, 5);
  const std::vector<nn::AttentionCall> across = calls(5, 3);
  for (std::size_t index = 0; index < own.size(); ++index) {
    SCOPED_TRACE(index);
    const nn::TransformerLayerOptions options{.dim_feedforward = 7,
                                              .activation = nn::Tanh(),
                                              .layer_norm_eps = 0.01,
                                              .norm_first = index % 2 == 1,
                                              .bias = index % 4 < 2};
    const auto encoder = randomised(nn::TransformerEncoderLayer(width, heads, options));
    const auto decoder = randomised(nn::TransformerDecoderLayer(width, heads, options));
    encoder.eval();
    decoder.eval();
    const nn::AttentionCall& a = own[index];
    const nn::AttentionCall& b = across[own.size() - 1 - index];
    std::vector<Matrix> encoded(rows);
    std::vector<Matrix> decoded(rows);
    for (std::int64_t row = 0; row < rows; ++row) {
      encoded[row] = reference::Layer{encoder.state_dict(), heads}.transformer(
          matrix_of(x[row]), bias_of(a, row), options.norm_first, 0.01);
      decoded[row] = reference::Layer{decoder.state_dict(), heads}.transformer(
          matrix_of(x[row]), bias_of(a, row), options.norm_first, 0.01, matrix_of(memory[row]),
          bias_of(b, row));
    }
    EXPECT_THAT(encoder(x, {a.attn_mask, a.key_padding_mask, a.is_causal}),
                IsNear(reference::tensor_of(encoded, x.shape())));
    EXPECT_THAT(decoder(x, memory,
                        {a.attn_mask, b.attn_mask, a.key_padding_mask, b.key_padding_mask,
                         a.is_causal, b.is_causal}),
                IsNear(reference::tensor_of(decoded, x.shape())));
  }
}

TEST(TransformerLayers, HavePyTorchsWeights) {
  EXPECT_THAT(
      described(nn::TransformerDecoderLayer(4, 2, {.bias = false})),
      ElementsAre("self_attn.in_proj_weight[12, 4]", "self_attn.out_proj.weight[4, 4]",
                  "multihead_attn.in_proj_weight[12, 4]", "multihead_attn.out_proj.weight[4, 4]",
                  "linear1.weight[2048, 4]", "linear2.weight[4, 2048]", "norm1.weight[4]",
                  "norm2.weight[4]", "norm3.weight[4]"));
  EXPECT_EQ(nn::TransformerEncoderLayer(4, 2).parameters().size(), 12);
  const nn::TransformerEncoderLayer learning(
      4, 2, {.dim_feedforward = 3, .activation = nn::Linear(3, 3)});
  EXPECT_TRUE(learning.state_dict().contains("activation.weight"));
}

TEST(TransformerLayers, HaveFirstAndSecondDerivatives) {
  const nn::TransformerLayerOptions options{
      .dim_feedforward = 3, .activation = gelu_tanh, .rotary = RotaryOptions{}};
  const auto layer = randomised(nn::TransformerDecoderLayer(4, heads, options)).to(float64);
  std::vector<Tensor> inputs{leaf(randn({rows, 2, 4}), float64),
                             leaf(randn({rows, 3, 4}), float64)};
  std::ranges::copy(layer.parameters(), std::back_inserter(inputs));
  const auto function = [&](const std::vector<Tensor>& in) {
    manual_seed(4);
    return uneven_sum(
        layer(in[0], in[1], {.memory_key_padding_mask = padding(3), .tgt_is_causal = true}));
  };
  const GradcheckResult result = gradcheck(function, inputs, {.order = 2});
  EXPECT_TRUE(result) << result.message;
}

TEST(TransformerLayers, DropOutOnlyInTraining) {
  const Tensor x = randn({rows, 5, width});
  const auto layer =
      randomised(nn::TransformerDecoderLayer(width, heads, {.dropout = 1, .norm_first = true}));
  EXPECT_THAT(layer(x, x), IsCloseTo(x));
  const Tensor bias = layer.self_attn.out_proj.bias.expand(x.shape());
  EXPECT_THAT(layer.self_attn(x, x, x).output, IsCloseTo(bias));
  layer.eval();
  const nn::TransformerDecoderLayer without(width, heads, {.dropout = 0, .norm_first = true});
  without.load_state_dict(layer.state_dict());
  EXPECT_THAT(layer(x, x), IsExactly(without(x, x)));
}

TEST(KeyValueCache, GivesWhatTheWholeSequenceGives) {
  const nn::TransformerLayerOptions options{
      .dim_feedforward = 5, .dropout = 0, .rotary = RotaryOptions{.interleaved = true}};
  const auto encoder = randomised(nn::TransformerEncoderLayer(8, heads, options));
  const auto decoder = randomised(nn::TransformerDecoderLayer(8, heads, options));
  const Tensor x = randn({rows, 7, 8});
  const Tensor memory = randn({rows, 6, 8});
  const auto run = [&](const Tensor& piece, std::int64_t end, nn::KeyValueCache* first,
                       nn::KeyValueCache* second) {
    const Tensor encoded = encoder(piece, {{}, padding(7).slice(1, 0, end), true, first});
    return decoder(encoded, memory,
                   {.tgt_is_causal = true, .memory_is_causal = true, .cache = second});
  };
  nn::KeyValueCache first;
  nn::KeyValueCache second;
  std::vector<Tensor> pieces;
  for (const std::int64_t end : {3, 4, 6, 7}) {
    pieces.push_back(run(x.slice(1, first.length(), end), end, &first, &second));
  }
  EXPECT_THAT(cat(pieces, 1), IsNear(run(x, 7, nullptr, nullptr)));

  EXPECT_ERROR(encoder(x.slice(0, 1), {.cache = &first}), "float32[3, 2, 7, 4]",
               "float32[2, 2, 7, 4]");
  EXPECT_ERROR(encoder(x, {.src_mask = zeros({7, 7}), .cache = &first}), "[7, 14]");
  EXPECT_ERROR(decoder(x, memory, {.memory_mask = zeros({1, 1}), .cache = &second}), "[7, 6]");
  EXPECT_EQ(first.length(), 7);
  EXPECT_EQ(second.length(), 7);
}

TEST(TransformerLayers, AgreeWithEagerStepsInATrainer) {
  const auto new_batch = [] {
    return Batch{randn({7, 5, 8}), randn({7, 3, 8}), rand({7, 3}) < 0.5, rand({7, 5}) < 0.3};
  };
  const nn::TransformerLayerOptions options{
      .dim_feedforward = 9, .activation = gelu, .norm_first = true, .rotary = RotaryOptions{}};
  expect_replay_to_agree(
      nn::TransformerDecoderLayer(8, heads, options),
      [](const nn::TransformerDecoderLayer& layer, const Batch& batch) {
        return mean(square(layer(batch[0], batch[1],
                                 {.memory_key_padding_mask = batch[2], .tgt_is_causal = true})));
      },
      new_batch);
  expect_replay_to_agree(
      nn::TransformerEncoderLayer(8, heads, {.dim_feedforward = 9}),
      [](const nn::TransformerEncoderLayer& layer, const Batch& batch) {
        return mean(batch[0] * layer(batch[0], {eye(5), batch[3]}));
      },
      new_batch);
}

TEST(TanhGelu, MatchesItsFormula) {
  const Tensor x = linspace(-12, 12, 97);
  std::vector<double> wanted = x.to_vector<double>();
  for (double& v : wanted) {
    v *= (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v))) / 2;
  }
  EXPECT_THAT(gelu_tanh(x.to(float64)), IsCloseTo(tensor(wanted), 1e-12, 1e-14));
  EXPECT_THAT(nn::GELU({.approximate = nn::Approximation::tanh})(x), IsCloseTo(tensor(wanted)));
  EXPECT_THAT((nn::Sequential{nn::GELU(), gelu}(x)), IsExactly(gelu(gelu(x))));
  const GradcheckResult result =
      gradcheck([](const std::vector<Tensor>& in) { return gelu_tanh(in[0]); },
                {leaf(linspace(-12, 12, 25), float64)}, {.order = 2});
  EXPECT_TRUE(result) << result.message;
}

}  // namespace
}  // namespace tensorlite::test
