#pragma once

#include <cstdint>
#include <vector>

#include "tables/estimator/training_set.h"
#include "tables/trees/forest.h"

namespace tensorlite::detail {

/// An input of trees, with each row's value as the number of the `edges` that it is above.
struct BinnedInput {
  Forest::Input input{};
  std::vector<float> edges{};
  std::vector<std::uint8_t> bins{};
};

/// The inputs that vary, fitted to the first `training` of the `rows`, which are in an order drawn
/// at random. A category stands for the mean target of its rows, and for their number.
[[nodiscard]] std::vector<BinnedInput> binned_inputs(const TrainingSet& set, RowSpan rows,
                                                     std::int64_t training);

}  // namespace tensorlite::detail
