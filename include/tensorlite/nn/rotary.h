#pragma once

// Rotary positions (Su et al., 2021). Once queries and keys are both turned, their products depend
// on the distance between their positions and not on the positions themselves.

#include <tensorlite/nn/module.h>

#include <cstdint>
#include <optional>

namespace tensorlite {

struct RotaryOptions {
  /// Pair i of n turns by `position / base^(i / n)` radians.
  double base = 10000;
  /// Pairs neighbouring features, as GPT-J does. By default feature i is paired with i + n, as in
  /// GPT-NeoX and Hugging Face's Llama.
  bool interleaved = false;
  /// Turns only this many of the first features. Default: all.
  std::optional<std::int64_t> rotary_dim{};
};

/// Turns each pair of features of `x` [..., positions, width] by an angle that grows with the
/// position. The first position is `offset`, such as the length of a cache that came before it.
[[nodiscard]] Tensor rotary_embedding(const Tensor& x, std::int64_t offset = 0,
                                      const RotaryOptions& options = {});

namespace nn {

/// `rotary_embedding` as a module. It has no weights and no longest sequence.
class RotaryEmbedding : public Module<RotaryEmbedding> {
 public:
  RotaryEmbedding() = default;
  explicit RotaryEmbedding(const RotaryOptions& options) : options_(options) {}

  [[nodiscard]] Tensor forward(const Tensor& x, std::int64_t offset = 0) const {
    return rotary_embedding(x, offset, options_);
  }

 private:
  RotaryOptions options_;
};

}  // namespace nn
}  // namespace tensorlite
