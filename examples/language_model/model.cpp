#include "language_model/model.h"

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/losses.h>

#include <algorithm>
#include <cmath>
#include <string>

namespace examples::language_model {

namespace {

/// GPT-2's first weights. Those that write into the residual stream start smaller, so that its
/// variance does not grow with the depth.
void initialise(const Gpt& model, std::int64_t layers) {
  const auto guard = tl::no_grad();
  for (const auto& [name, weight] : model.named_parameters()) {
    if (weight.dim() == 2) {
      const bool writes = name.ends_with("out_proj.weight") || name.ends_with("linear2.weight");
      weight.copy_(tl::randn_like(weight) * (writes ? 0.02 / std::sqrt(2 * layers) : 0.02));
    }
  }
}

/// The largest logit after Gumbel noise is a draw from their softmax.
std::int64_t draw(const tl::Tensor& logits, double temperature) {
  const tl::Tensor noise = -tl::log(-tl::log(tl::rand(logits.shape(), tl::float64)));
  return tl::argmax(temperature > 0 ? logits + temperature * noise : logits).item<std::int64_t>();
}

}  // namespace

Gpt::Gpt(std::int64_t vocabulary, const Sizes& sizes)
    : tokens_(vocabulary, sizes.width),
      positions_(sizes.context, sizes.width),
      dropout_(sizes.dropout),
      norm_(sizes.width) {
  norm_.bias = tl::Tensor();
  const nn::TransformerLayerOptions options{.dim_feedforward = 4 * sizes.width,
                                            .dropout = sizes.dropout,
                                            .activation = tl::gelu,
                                            .norm_first = true,
                                            .bias = false};
  for (std::int64_t layer = 0; layer < sizes.layers; ++layer) {
    blocks_.emplace_back(sizes.width, sizes.heads, options);
  }
  initialise(*this, sizes.layers);
}

tl::Tensor Gpt::forward(const tl::Tensor& ids, Cache* cache) const {
  std::int64_t first = 0;
  if (cache != nullptr) {
    cache->resize(blocks_.size());
    first = cache->front().length();
  }
  tl::Tensor x = dropout_(tokens_(ids) + positions_(tl::arange(first, first + ids.size(1))));
  for (std::size_t layer = 0; layer < blocks_.size(); ++layer) {
    x = blocks_[layer](x,
                       {.is_causal = true, .cache = cache != nullptr ? &(*cache)[layer] : nullptr});
  }
  return tl::linear(norm_(x), tokens_.weight);
}

void Gpt::members(nn::Members& members) {
  members.module("tokens", tokens_);
  members.module("positions", positions_);
  for (std::size_t layer = 0; layer < blocks_.size(); ++layer) {
    members.module("blocks." + std::to_string(layer), blocks_[layer]);
  }
  members.module("dropout", dropout_);
  members.module("norm", norm_);
}

tl::Tensor loss(const Gpt& model, const tl::Batch& batch) {
  return tl::cross_entropy(model(batch[0]).flatten(0, 1), batch[1].flatten());
}

std::vector<std::int64_t> generate(const Gpt& model, const std::vector<std::int64_t>& prompt,
                                   const Sampling& sampling) {
  const auto guard = tl::no_grad();
  model.eval();
  std::vector<std::int64_t> ids = prompt;
  std::int64_t window = std::max<std::int64_t>(std::ssize(ids) - model.context(), 0);
  Cache cache;
  for (std::int64_t drawn = 0; drawn < sampling.count; ++drawn) {
    // Moving the window changes every position, and so every cached key. It therefore moves
    // seldom, by half its length.
    if (std::ssize(ids) - window > model.context()) {
      window = std::ssize(ids) - (model.context() + 1) / 2;
      cache.clear();
    }
    const std::int64_t known = cache.empty() ? 0 : cache.front().length();
    const std::vector<std::int64_t> fresh(ids.begin() + window + known, ids.end());
    const tl::Tensor logits = model(tl::tensor(fresh, {1, -1}), sampling.cached ? &cache : nullptr);
    ids.push_back(draw(logits[0][-1], sampling.temperature));
  }
  return {ids.begin() + std::ssize(prompt), ids.end()};
}

}  // namespace examples::language_model
