#pragma once

// The workloads' models, layer for layer as in peers/torch_models.py.

#include <tensorlite/nn/sequential.h>

#include <cstdint>
#include <vector>

namespace benchmarks {

enum class Attention : std::uint8_t {
  fused,  ///< `scaled_dot_product_attention`.
  ops,    ///< Written out as a product, a scale, a mask, a softmax and a product.
};

struct TransformerSizes {
  std::int64_t vocabulary;
  std::int64_t width;
  std::int64_t layers;
  std::int64_t heads;
  std::int64_t tokens;
};

namespace speech {
constexpr std::int64_t frames = 100;
constexpr std::int64_t features = 40;
constexpr std::int64_t hidden = 256;
constexpr std::int64_t classes = 29;
constexpr std::int64_t label_length = 20;
}  // namespace speech

[[nodiscard]] tensorlite::nn::Sequential perceptron(
    const std::vector<std::int64_t>& widths,
    tensorlite::Tensor (*activation)(const tensorlite::Tensor&));
[[nodiscard]] tensorlite::nn::Sequential residual_perceptron(std::int64_t inputs,
                                                             std::int64_t width,
                                                             std::int64_t blocks,
                                                             std::int64_t outputs);
/// Maps ids [rows, tokens] to logits [rows * tokens, vocabulary].
[[nodiscard]] tensorlite::nn::Sequential gpt(const TransformerSizes& sizes, Attention attention);
/// Maps ids [rows, tokens] to features [rows, tokens, width].
[[nodiscard]] tensorlite::nn::Sequential bert(const TransformerSizes& sizes);
[[nodiscard]] tensorlite::nn::Sequential small_cnn();
[[nodiscard]] tensorlite::nn::Sequential resnet18();
[[nodiscard]] tensorlite::nn::Sequential speech_net();

}  // namespace benchmarks
