#include <tensorlite/core/arranging.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ordering.h>
#include <tensorlite/nn/embedding_bag.h>

#include <limits>

#include "core/fail.h"

namespace tensorlite::nn {

EmbeddingBag::EmbeddingBag(std::int64_t rows, std::int64_t width,
                           const EmbeddingBagOptions& options)
    : weight(Embedding(rows, width, {options.sparse, options.padding_idx}).weight),
      options_(options) {
  if (options_.padding_idx && *options_.padding_idx < 0) {
    *options_.padding_idx += rows;
  }
}

Tensor EmbeddingBag::forward(const Tensor& index, const Tensor& offsets,
                             const Tensor& per_sample_weights) const {
  if (index.dim() != (offsets.defined() ? 1 : 2) || (offsets.defined() && offsets.dim() != 1)) {
    detail::fail(
        "EmbeddingBag: the index is {} and the offsets are {}. Pass [bags, length] alone, or "
        "[count] with offsets [bags].",
        index, offsets);
  }
  Tensor rows = embedding(index, weight, options_.sparse);
  if (per_sample_weights.defined()) {
    if (options_.mode != BagMode::sum || per_sample_weights.shape() != index.shape()) {
      detail::fail("EmbeddingBag: per_sample_weights need the mode sum, and the shape of {}.",
                   index);
    }
    rows = rows * per_sample_weights.unsqueeze(-1);
  }
  const bool is_max = options_.mode == BagMode::max;
  const double nothing = is_max ? -std::numeric_limits<double>::infinity() : 0;
  const Tensor counts = ne(index, options_.padding_idx.value_or(-1)).unsqueeze(-1);
  rows = options_.padding_idx ? where(counts, rows, nothing) : rows;
  const Tensor bags =
      offsets.defined()
          ? searchsorted(offsets, arange(0, index.numel(), 1, int64, index.device()), true) - 1
          : Tensor();
  const auto by_bag = [&](const Tensor& values, bool takes_largest) {
    if (!bags.defined()) {
      return takes_largest && values.size(1) > 0 ? max(values, 1).values : sum(values, 1);
    }
    return scatter_reduce(full({offsets.numel(), values.size(1)}, takes_largest ? nothing : 0,
                               values.dtype(), values.device()),
                          0, bags.unsqueeze(1).expand(values.shape()), values,
                          takes_largest ? ScatterReduction::amax : ScatterReduction::sum);
  };
  Tensor result = by_bag(rows, is_max);
  if (options_.mode == BagMode::sum) {
    return result;
  }
  const Tensor sizes = by_bag(counts.to(int64), false);
  return is_max ? where(sizes > 0, result, 0) : result / clamp_min(sizes, 1);
}

}  // namespace tensorlite::nn
