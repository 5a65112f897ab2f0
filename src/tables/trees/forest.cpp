#include "tables/trees/forest.h"

#include <algorithm>
#include <functional>

namespace tensorlite::detail {

void Forest::add_row(const float* slots, std::span<float> room, std::span<double> sums) const {
  std::ranges::transform(inputs, room.begin(), [&](const Input& input) { return input.of(slots); });
  const auto leaf_of = [&](std::int64_t tree) {
    std::int64_t leaf = tree;
    for (std::int64_t at = (tree + 1) * depth - 1; at >= tree * depth; --at) {
      leaf = 2 * leaf + (room[asked[at]] > thresholds[at] ? 1 : 0);
    }
    return &leaves[leaf * outputs];
  };
  const std::int64_t count = trees();
  if (outputs == 1) {  // The sum then stays in a register.
    double sum = 0;
    for (std::int64_t tree = 0; tree < count; ++tree) {
      sum += *leaf_of(tree);
    }
    sums.back() += sum;
    return;
  }
  for (std::int64_t tree = 0; tree < count; ++tree) {
    std::transform(sums.begin(), sums.end(), leaf_of(tree), sums.begin(), std::plus());
  }
}

}  // namespace tensorlite::detail
