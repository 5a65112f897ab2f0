#pragma once

#include <span>
#include <vector>

#include "core/ops/op.h"

namespace tensorlite::detail {

using Values = SmallVector<int, 4>;

/// One value of a recording, and the op that made it.
struct Node {
  Op op = Op::input;
  Attributes attributes;
  Values inputs;
  Layout layout;              // Within the memory of `root`, or of the input.
  int root = 0;               // The value whose memory this one views; otherwise itself.
  int input = -1;             // For Op::input, its position among the inputs.
  bool is_parameter = false;  // An input that is being trained, and so has no rows.
  bool is_repeat = false;     // It computes an earlier value again, for those who use it late.
};

/// Indexed by value. A node's inputs come before it, and the later results of its op just after.
using Graph = std::vector<Node>;

[[nodiscard]] inline SmallVector<const Layout*, 4> input_layouts(const Graph& graph,
                                                                 const Node& node) {
  SmallVector<const Layout*, 4> layouts;
  for (const int input : node.inputs) {
    layouts.push_back(&graph[input].layout);
  }
  return layouts;
}

/// Appends an op with all its results, and returns the first.
int append_node(Graph& graph, Op op, const Attributes& attributes, const Values& inputs);
/// Of the op whose first result is `value`.
[[nodiscard]] int result_count(const Graph& graph, int value);
/// `value`, or its root if the views between them undo each other.
[[nodiscard]] int plainest(const Graph& graph, int value);
/// By the op's CountRule.
[[nodiscard]] double arithmetic_of(const Graph& graph, int value);

}  // namespace tensorlite::detail
