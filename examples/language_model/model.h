#pragma once

// GPT-2's network (Radford et al., 2019) without its biases, as in nanoGPT.

#include <tensorlite/data/batch.h>
#include <tensorlite/nn/transformer.h>

#include <cstdint>
#include <vector>

namespace examples::language_model {

namespace tl = tensorlite;
namespace nn = tensorlite::nn;

struct Sizes {
  std::int64_t layers = 4;
  std::int64_t heads = 4;
  std::int64_t width = 128;
  std::int64_t context = 64;  ///< The most tokens that the model sees at once.
  double dropout = 0;
};

/// One entry for each layer. It starts empty.
using Cache = std::vector<nn::KeyValueCache>;

class Gpt : public nn::Module<Gpt> {
 public:
  Gpt(std::int64_t vocabulary, const Sizes& sizes);

  /// Maps `ids` [rows, tokens] to the logits of each next token, [rows, tokens, vocabulary]. With a
  /// `cache`, the ids follow those of earlier calls. Together they must fit the context.
  [[nodiscard]] tl::Tensor forward(const tl::Tensor& ids, Cache* cache = nullptr) const;
  void members(nn::Members& members);

  [[nodiscard]] std::int64_t context() const { return positions_.weight.size(0); }

 private:
  nn::Embedding tokens_;  // Its table is also the output layer's weight.
  nn::Embedding positions_;
  nn::Dropout dropout_;
  std::vector<nn::TransformerEncoderLayer> blocks_;
  nn::LayerNorm norm_;
};

/// For a batch of {ids, the ids that follow them}.
[[nodiscard]] tl::Tensor loss(const Gpt& model, const tl::Batch& batch);

struct Sampling {
  std::int64_t count = 300;
  double temperature = 0.8;  ///< 0 always takes the likeliest token.
  bool cached = true;        ///< `false` computes the whole window again for each token.
};

/// The tokens that `model`, put in evaluation mode, draws after `prompt`, which is not empty.
[[nodiscard]] std::vector<std::int64_t> generate(const Gpt& model,
                                                 const std::vector<std::int64_t>& prompt,
                                                 const Sampling& sampling);

}  // namespace examples::language_model
