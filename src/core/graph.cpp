#include "core/graph.h"

namespace tensorlite::detail {

int append_node(Graph& graph, Op op, const Attributes& attributes, const Values& inputs) {
  const auto value = static_cast<int>(graph.size());
  Node node{op, attributes, inputs, {}, value};
  const auto layouts = input_layouts(graph, node);
  infer_layout(op, attributes, layouts, node.layout);
  if (kind_of(op) == OpKind::view) {
    node.root = graph[inputs[0]].root;
  }
  LaterLayouts later;
  if (LaterShapeRule* const infer = definition(op).infer_later) {
    infer({op, attributes, layouts, node.layout}, later);
  }
  graph.push_back(std::move(node));
  for (int number = 1; number <= std::ssize(later); ++number) {
    graph.push_back({Op::later_result, {number}, {value}, later[number - 1], value + number});
  }
  return value;
}

int result_count(const Graph& graph, int value) {
  int count = 1;
  while (value + count < std::ssize(graph) && graph[value + count].op == Op::later_result &&
         graph[value + count].inputs[0] == value) {
    ++count;
  }
  return count;
}

int plainest(const Graph& graph, int value) {
  const Layout& view = graph[value].layout;
  const Layout& root = graph[graph[value].root].layout;
  const bool same =
      view.shape == root.shape && view.offset == root.offset &&
      (view.strides == root.strides || (view.is_contiguous() && root.is_contiguous()));
  return same ? graph[value].root : value;
}

double arithmetic_of(const Graph& graph, int value) {
  const Node& node = graph[value];
  return definition(node.op).count(
      {node.op, node.attributes, input_layouts(graph, node), node.layout});
}

}  // namespace tensorlite::detail
