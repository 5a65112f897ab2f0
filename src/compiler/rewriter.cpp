#include "compiler/rewriter.h"

#include <numeric>
#include <utility>

#include "core/tensor_impl.h"

namespace tensorlite::detail {

Rewriter::Rewriter(Program& program)
    : program_(&program),
      source_(std::exchange(program.graph, {})),
      live_(find_live(source_, program.goals)),
      is_goal_(source_.size()),
      users_(source_.size()),
      values_(source_.size(), -1) {
  program.graph.reserve(source_.size());
  for (const std::vector<int>* goals : {&program.goals.kept, &program.goals.results}) {
    for (const int old : *goals) {
      is_goal_[source_[old].root] = true;
    }
  }
  for (int old = 0; old < std::ssize(source_); ++old) {
    if (!live_[old] || kind_of(source_[old].op) == OpKind::view) {
      continue;
    }
    for (const int input : source_[old].inputs) {
      std::vector<int>& users = users_[source_[input].root];
      if (users.empty() || users.back() != old) {
        users.push_back(old);
      }
    }
  }
}

Values Rewriter::inputs_of(int old) const {
  Values inputs;
  for (const int input : source_[old].inputs) {
    inputs.push_back(values_[input]);
  }
  return inputs;
}

int Rewriter::add(Op op, const Attributes& attributes, Values inputs) {
  Graph& graph = program_->graph;
  if (op == Op::reshape && !reshaped_strides(graph[inputs[0]].layout, attributes)) {
    inputs[0] = add_copy(inputs[0]);
  }
  return plainest(graph, append_node(graph, op, attributes, inputs));
}

int Rewriter::add_copy(int value) {
  return add(Op::copy, {static_cast<std::int64_t>(node(value).layout.dtype)}, {value});
}

int Rewriter::add_transpose(int value) {
  Attributes order;
  order.resize(node(value).layout.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[order.size() - 2], order.back());
  return add(Op::permute, order, {value});
}

int Rewriter::add_constant(const Tensor& tensor) {
  Graph& graph = program_->graph;
  Layout layout = layout_of(tensor);
  layout.offset = 0;
  const auto value = static_cast<int>(graph.size());
  const auto number = program_->recorded_inputs + static_cast<int>(program_->constants.size());
  graph.push_back({Op::input, {}, {}, std::move(layout), value, number});
  program_->constants.push_back(tensor);
  return value;
}

void Rewriter::keep(int old) {
  Graph& graph = program_->graph;
  const Node& node = source_[old];
  if (node.op == Op::input) {
    values_[old] = static_cast<int>(graph.size());
    graph.push_back(node);
    graph.back().root = values_[old];
    return;
  }
  const int value = add(node.op, node.attributes, inputs_of(old));
  for (int result = 0; result < result_count(source_, old); ++result) {
    values_[old + result] = value + result;
  }
}

/// Each goal fills memory of its own, in row-major order.
void Rewriter::finish() {
  std::vector<bool> is_taken(program_->graph.size());
  for (std::vector<int>* goals : {&program_->goals.kept, &program_->goals.results}) {
    for (int& goal : *goals) {
      const int value = values_[goal];
      const Node& own = node(value);
      const Node& root = node(own.root);
      const bool fills = root.op != Op::input && own.layout.is_contiguous() &&
                         own.layout.numel() == root.layout.numel() && !is_taken[own.root];
      is_taken[own.root] = is_taken[own.root] || fills;
      goal = !fills ? add_copy(value) : goals == &program_->goals.kept ? own.root : value;
    }
  }
}

}  // namespace tensorlite::detail
