#pragma once

// A recording has the sizes that it was made with. Several at different sizes show how each number
// in it follows from the rows and the length, and so give a graph for any of those.

#include <functional>
#include <map>

#include "core/graph.h"
#include "io/onnx/graph.h"

namespace tensorlite::detail::onnx {

/// A function of tensors, and what it is exported for.
struct Exported {
  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> call;
  std::vector<Tensor> examples;  // Only their shapes and dtypes count.
  std::vector<Tensor> weights{};
  bool any_rows = true;
  bool any_length = false;

  [[nodiscard]] bool has_rows(std::size_t input) const;
  [[nodiscard]] bool has_length(std::size_t input) const;
};

struct Recording {
  std::int64_t rows = 0;
  std::int64_t length = 0;
  detail::Graph graph;
  std::vector<Tensor> sources;  // By Node::input: the inputs, the weights and then constants.
  std::vector<int> outputs;
};

class Recordings {
 public:
  using Numbers = std::function<Shape(const Recording&)>;

  /// Ops that are not `is_kept` are decomposed. Throws Error if the ops differ with the sizes.
  Recordings(const Exported& exported, const std::function<bool(const OpCall&)>& is_kept);

  /// The others have the same nodes.
  [[nodiscard]] const Recording& first() const { return all_.front(); }
  [[nodiscard]] Dimensions dimensions(int value) const;

  /// The rest add to the graph of `input`, which is the first, and take the sizes from it.
  void write_beside(const Value& input) { input_ = input; }
  /// An int64 list that is `numbers` at every size. These throw Error if they find no such rule.
  [[nodiscard]] Value list(const Numbers& numbers);
  [[nodiscard]] Value constant(int source);

 private:
  /// The factors of 1, the rows, the length and their product.
  using Formula = std::array<double, 4>;

  [[nodiscard]] std::optional<Formula> fit(
      const std::function<double(const Recording&)>& number) const;
  [[nodiscard]] Value computed(const Formula& formula);
  [[nodiscard]] Value computed_constant(int source);
  [[nodiscard]] Value grown_constant(int source);

  std::vector<Recording> all_;
  Recording longest_;  // Its constants have those of the others at their starts.
  Value input_;
  std::map<Formula, Value> formulas_;
};

struct Added {
  Value value;
  DType dtype;
  Dimensions shape;
};

/// Adds what `exported` computes from `inputs` to `graph`. `weight(i)` adds one of its weights.
[[nodiscard]] std::vector<Added> add_recorded(const Exported& exported, Graph& graph,
                                              const Values& inputs,
                                              const std::function<Value(std::size_t)>& weight = {});

}  // namespace tensorlite::detail::onnx
