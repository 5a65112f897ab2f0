// Max pooling passes a gradient back only to the largest value of each window. So a ReLU before it
// can gate that gradient by the pooled values, which are several times fewer than its own.

#include <algorithm>

#include "compiler/passes.h"
#include "compiler/rewriter.h"

namespace tensorlite::detail {
namespace {

/// The pooling whose gradient `gate` alone reads, if it gates by what was pooled. Else -1.
int pooling_behind(const Rewriter& rewriter, int gate) {
  const Graph& graph = rewriter.source();
  const int unpooled = graph[gate].inputs[0];
  const int images = graph[gate].inputs[1];
  const Node& back = graph[unpooled];
  if (back.op != Op::max_pool_back || back.inputs[0] != images || rewriter.is_goal(unpooled) ||
      rewriter.users(unpooled).size() != 1) {
    return -1;
  }
  const std::vector<int>& users = rewriter.users(graph[images].root);
  const auto pooling = std::ranges::find_if(users, [&](int user) {
    const Node& node = graph[user];
    return user < gate && node.op == Op::max_pool && node.inputs.size() == 1 &&
           node.inputs[0] == images && node.attributes == back.attributes;
  });
  return pooling != users.end() ? *pooling : -1;
}

}  // namespace

void gate_pooled(Program& program) {
  if (std::ranges::find(program.graph, Op::max_pool_back, &Node::op) == program.graph.end()) {
    return;
  }
  Rewriter rewriter(program);
  const Graph& graph = rewriter.source();
  rewriter.run([&](int old) {
    const int pooling = graph[old].op == Op::gate ? pooling_behind(rewriter, old) : -1;
    if (pooling < 0) {
      return false;
    }
    const Node& back = graph[graph[old].inputs[0]];
    const int gated = rewriter.add(Op::gate, {}, {rewriter[back.inputs[1]], rewriter[pooling]});
    rewriter.replace(
        old, rewriter.add(Op::max_pool_back, back.attributes, {rewriter[back.inputs[0]], gated}));
    return true;
  });
}

}  // namespace tensorlite::detail
