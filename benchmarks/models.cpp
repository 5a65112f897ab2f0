#include "models.h"

#include <tensorlite/core/attention.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/activations.h>
#include <tensorlite/nn/convolution.h>
#include <tensorlite/nn/layers.h>
#include <tensorlite/nn/normalization.h>
#include <tensorlite/nn/pooling.h>
#include <tensorlite/nn/recurrent.h>
#include <tensorlite/nn/transformer.h>

#include <cmath>
#include <limits>

namespace benchmarks {

namespace tl = tensorlite;
namespace nn = tensorlite::nn;

namespace {

/// The sum of two branches. An empty one passes its input on.
struct Residual : nn::Module<Residual> {
  explicit Residual(const nn::Sequential& layers, const nn::Sequential& beside = {})
      : body(layers), shortcut(beside) {}

  [[nodiscard]] tl::Tensor forward(const tl::Tensor& x) const {
    const tl::Tensor change = body(x);
    return shortcut(x) + change;
  }
  void members(nn::Members& members) {
    members.module("body", body);
    members.module("shortcut", shortcut);
  }

  nn::Sequential body;
  nn::Sequential shortcut;
};

tl::Tensor attention_in_ops(const tl::Tensor& q, const tl::Tensor& k, const tl::Tensor& v) {
  const tl::Tensor positions = tl::arange(0, q.size(-2), 1, tl::int64, q.device());
  const tl::Tensor scores = tl::matmul(q, k.transpose(-2, -1)) * (1 / std::sqrt(q.size(-1)));
  const tl::Tensor masked = tl::where(positions <= positions.unsqueeze(1), scores,
                                      -std::numeric_limits<double>::infinity());
  return tl::matmul(tl::softmax(masked), v);
}

struct CausalAttention : nn::Module<CausalAttention> {
  CausalAttention(const TransformerSizes& sizes, Attention written)
      : qkv(sizes.width, 3 * sizes.width),
        out(sizes.width, sizes.width),
        heads(sizes.heads),
        attention(written) {}

  [[nodiscard]] tl::Tensor forward(const tl::Tensor& x) const {
    const tl::Tensor parts =
        qkv(x).reshape({x.size(0), x.size(1), 3, heads, -1}).permute({2, 0, 3, 1, 4});
    const tl::Tensor mixed =
        attention == Attention::ops
            ? attention_in_ops(parts[0], parts[1], parts[2])
            : tl::scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
    return out(mixed.transpose(1, 2).flatten(2));
  }
  void members(nn::Members& members) {
    members.module("qkv", qkv);
    members.module("out", out);
  }

  nn::Linear qkv;
  nn::Linear out;
  std::int64_t heads;
  Attention attention;
};

struct Embeddings : nn::Module<Embeddings> {
  explicit Embeddings(const TransformerSizes& sizes)
      : tokens(sizes.vocabulary, sizes.width),
        positions((0.02 * tl::randn({sizes.tokens, sizes.width})).set_requires_grad()) {}

  [[nodiscard]] tl::Tensor forward(const tl::Tensor& ids) const { return tokens(ids) + positions; }
  void members(nn::Members& members) {
    members.module("tokens", tokens);
    members.parameter("positions", positions);
  }

  nn::Embedding tokens;
  tl::Tensor positions;
};

struct SpeechNet : nn::Module<SpeechNet> {
  [[nodiscard]] tl::Tensor forward(const tl::Tensor& x) const {
    return tl::log_softmax(head(lstm(x).output));
  }
  void members(nn::Members& members) {
    members.module("lstm", lstm);
    members.module("head", head);
  }

  nn::LSTM lstm{speech::features, speech::hidden, {.layers = 2}};
  nn::Linear head{speech::hidden, speech::classes};
};

nn::Sequential conv_norm(std::int64_t in, std::int64_t out, std::int64_t kernel,
                         std::int64_t stride = 1) {
  return {nn::Conv2d(in, out, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}),
          nn::BatchNorm(out)};
}

nn::Sequential basic_block(std::int64_t in, std::int64_t out) {
  const std::int64_t stride = out / in;
  const nn::Sequential body{conv_norm(in, out, 3, stride), nn::ReLU(), conv_norm(out, out, 3)};
  return {Residual(body, stride > 1 ? conv_norm(in, out, 1, stride) : nn::Sequential()),
          nn::ReLU()};
}

}  // namespace

nn::Sequential perceptron(const std::vector<std::int64_t>& widths,
                          tl::Tensor (*activation)(const tl::Tensor&)) {
  nn::Sequential model;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    if (i > 1) {
      model.push_back(activation);
    }
    model.push_back(nn::Linear(widths[i - 1], widths[i]));
  }
  return model;
}

nn::Sequential residual_perceptron(std::int64_t inputs, std::int64_t width, std::int64_t blocks,
                                   std::int64_t outputs) {
  nn::Sequential model{nn::Linear(inputs, width)};
  for (std::int64_t block = 0; block < blocks; ++block) {
    model.push_back(Residual({nn::LayerNorm(width), nn::Linear(width, 2 * width), nn::GELU(),
                              nn::Dropout(0.1), nn::Linear(2 * width, width)}));
  }
  model.push_back(nn::LayerNorm(width));
  model.push_back(nn::Linear(width, outputs));
  return model;
}

nn::Sequential gpt(const TransformerSizes& sizes, Attention attention) {
  const std::int64_t width = sizes.width;
  nn::Sequential model{Embeddings(sizes)};
  for (std::int64_t layer = 0; layer < sizes.layers; ++layer) {
    model.push_back(Residual({nn::LayerNorm(width), CausalAttention(sizes, attention)}));
    model.push_back(Residual({nn::LayerNorm(width), nn::Linear(width, 4 * width), nn::GELU(),
                              nn::Linear(4 * width, width)}));
  }
  model.push_back(nn::LayerNorm(width));
  model.push_back(nn::Linear(width, sizes.vocabulary));
  model.push_back(nn::Flatten(0, 1));
  return model;
}

nn::Sequential bert(const TransformerSizes& sizes) {
  nn::Sequential model{Embeddings(sizes), nn::LayerNorm(sizes.width)};
  for (std::int64_t layer = 0; layer < sizes.layers; ++layer) {
    model.push_back(nn::TransformerEncoderLayer(
        sizes.width, sizes.heads, {.dim_feedforward = 4 * sizes.width, .activation = tl::gelu}));
  }
  return model;
}

nn::Sequential small_cnn() {
  return {nn::Conv2d(1, 32, 3, {.padding = 1}),
          nn::ReLU(),
          nn::MaxPool2d(2),
          nn::Conv2d(32, 64, 3, {.padding = 1}),
          nn::ReLU(),
          nn::MaxPool2d(2),
          nn::Flatten(),
          nn::Linear(std::int64_t{64} * 7 * 7, 128),
          nn::ReLU(),
          nn::Linear(128, 10)};
}

nn::Sequential resnet18() {
  nn::Sequential model{conv_norm(3, 64, 7, 2), nn::ReLU(),
                       nn::MaxPool2d(3, {.stride = 2, .padding = 1})};
  std::int64_t in = 64;
  for (const std::int64_t out : {64, 64, 128, 128, 256, 256, 512, 512}) {
    model.push_back(basic_block(in, out));
    in = out;
  }
  model.push_back(nn::GlobalAvgPool());
  model.push_back(nn::Linear(in, 10));
  return model;
}

nn::Sequential speech_net() { return {SpeechNet()}; }

}  // namespace benchmarks
