#pragma once

#include <cstdint>
#include <vector>

#include "tables/trees/tree_search.h"

namespace tensorlite::detail {

/// How many trees to grow, and how much of the step that seems best each one takes. Noisy rows bear
/// only a few small steps, while others need many large ones, so the rate rises from tree to tree.
struct Growth {
  std::int64_t trees = 0;  ///< 0 where trees cannot serve.
  double first_rate = 0;
  double rise = 0;
};

/// Grows a Forest on some rows, a tree at a time, each on a draw of the rows and of the inputs.
class Booster {
 public:
  /// The fold's training rows are in an order drawn at random.
  Booster(const TrainingSet& set, const Fold& fold, std::uint64_t key);

  /// False if no input varies.
  [[nodiscard]] bool can_grow() const { return !inputs_.empty(); }
  /// About how many nanoseconds a tree is worth. It follows from sizes alone.
  [[nodiscard]] double tree_cost() const;
  /// Adds trees until there are so many.
  void grow(const Growth& growth);
  /// Of the fold's validation rows, as TrainingSet::outcomes gives them.
  [[nodiscard]] std::vector<double> outcomes() const;
  [[nodiscard]] Forest forest() const;

 private:
  void draw_rows(std::uint64_t key);
  void differentiate();
  void add_tree(double rate);
  /// Sets `leaf_of_` for all rows, and returns the leaves' values.
  [[nodiscard]] std::vector<float> fit_leaves(const std::vector<Question>& questions, double rate);

  const TrainingSet& set_;
  std::uint64_t key_;
  std::int64_t training_;           // So many of the rows come first.
  std::vector<std::int64_t> rows_;  // Among the set's. The other members count places among these.
  std::vector<BinnedInput> inputs_;
  Forest forest_;
  std::vector<float> start_;    // The outputs before any tree.
  std::vector<float> outputs_;  // [rows, outputs]
  std::vector<float> labels_;   // [training, outputs]. For classes, 1 or 0.
  std::vector<float> weights_;
  double drawn_share_;
  std::int64_t offered_;

  TreeSearch search_;
  std::vector<std::int32_t> drawn_;
  std::vector<Derivatives> derivatives_;  // [outputs, drawn]
  std::vector<std::uint8_t> leaf_of_;
};

}  // namespace tensorlite::detail
