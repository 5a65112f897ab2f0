#pragma once

#include <tensorlite/nn/layers.h>
#include <tensorlite/nn/module.h>

#include <cstdint>
#include <optional>

namespace tensorlite::nn {

enum class BagMode : std::uint8_t { sum, mean, max };

struct EmbeddingBagOptions {
  BagMode mode = BagMode::mean;
  bool sparse = false;  ///< As in EmbeddingOptions.
  /// This index is left out of every bag.
  std::optional<std::int64_t> padding_idx{};
};

/// Maps each bag of indices to the sum, mean or largest of their rows. An empty bag gives zeros.
class EmbeddingBag : public Module<EmbeddingBag> {
 public:
  EmbeddingBag(std::int64_t rows, std::int64_t width, const EmbeddingBagOptions& options = {});

  /// `index` is [bags, length]; or it has one axis, and `offsets` [bags] say where each bag starts.
  /// Only the first form is shared among replicas. For a sum, `per_sample_weights` in the shape of
  /// `index` scale the rows.
  [[nodiscard]] Tensor forward(const Tensor& index, const Tensor& offsets = {},
                               const Tensor& per_sample_weights = {}) const;
  void members(Members& members) { members.parameter("weight", weight); }

  Tensor weight;  ///< [rows, width]

 private:
  EmbeddingBagOptions options_;
};

}  // namespace tensorlite::nn
