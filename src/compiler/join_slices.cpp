// Each slice of a tensor passes its gradient back among zeros of the whole size. For n slices that
// is n times too much to write and to add, as with the queries, keys and values of one product.

#include <algorithm>

#include "compiler/passes.h"
#include "compiler/rewriter.h"

namespace tensorlite::detail {
namespace {

/// Whether `value` is a term of one sum, and is read nowhere else.
bool is_term(const Rewriter& rewriter, int value) {
  const Graph& graph = rewriter.source();
  if (graph[value].root != value || rewriter.is_goal(value) || rewriter.users(value).size() != 1) {
    return false;
  }
  const Node& user = graph[rewriter.users(value)[0]];
  return user.op == Op::add && user.layout.shape == graph[value].layout.shape &&
         (user.inputs[0] == value) != (user.inputs[1] == value);
}

/// The unslices that `sum` adds up, in their order, if they cover it exactly. Else none.
std::vector<int> pieces_of(const Rewriter& rewriter, int sum) {
  const Graph& graph = rewriter.source();
  std::vector<int> pieces;
  std::vector<int> terms(graph[sum].inputs.begin(), graph[sum].inputs.end());
  while (!terms.empty()) {
    const int term = terms.back();
    terms.pop_back();
    if (!is_term(rewriter, term) || (graph[term].op != Op::add && graph[term].op != Op::unslice)) {
      return {};
    }
    if (graph[term].op == Op::add) {
      terms.insert(terms.end(), graph[term].inputs.begin(), graph[term].inputs.end());
    } else {
      pieces.push_back(term);
    }
  }
  std::sort(pieces.begin(), pieces.end(),
            [&](int a, int b) { return graph[a].attributes[1] < graph[b].attributes[1]; });
  const std::int64_t axis = graph[pieces[0]].attributes[0];
  std::int64_t covered = 0;
  for (const int piece : pieces) {
    const Attributes& slice = graph[piece].attributes;
    if (slice[0] != axis || slice[1] != covered || slice[2] != 1) {
      return {};
    }
    covered += graph[graph[piece].inputs[0]].layout.shape[axis];
  }
  return covered == graph[sum].layout.shape[axis] ? pieces : std::vector<int>();
}

/// If `copy` only packs a permuted concatenation that nothing else reads, joins the parts permuted.
bool join_permuted(Rewriter& rewriter, int copy) {
  const Graph& graph = rewriter.source();
  const Node& view = graph[graph[copy].inputs[0]];
  if (view.op != Op::permute || view.inputs[0] != view.root ||
      view.layout.dtype != graph[copy].layout.dtype || rewriter.is_goal(view.root) ||
      rewriter.users(view.root).size() != 1) {
    return false;
  }
  const Node joined = rewriter.node(rewriter[view.root]);
  if (joined.op != Op::concat) {
    return false;
  }
  Values inputs;
  for (const int part : joined.inputs) {
    inputs.push_back(rewriter.add(Op::permute, view.attributes, {part}));
  }
  const auto axis =
      std::ranges::find(view.attributes, joined.attributes[0]) - view.attributes.begin();
  rewriter.replace(copy, rewriter.add(Op::concat, {axis}, inputs));
  return true;
}

}  // namespace

void join_slices(Program& program) {
  Rewriter rewriter(program);
  const Graph& graph = rewriter.source();
  rewriter.run([&](int old) {
    if (graph[old].op == Op::copy) {
      return join_permuted(rewriter, old);
    }
    if (graph[old].op != Op::add || is_term(rewriter, old)) {
      return false;
    }
    const std::vector<int> pieces = pieces_of(rewriter, old);
    if (pieces.empty()) {
      return false;
    }
    Values inputs;
    for (const int piece : pieces) {
      inputs.push_back(rewriter[graph[piece].inputs[0]]);
    }
    rewriter.replace(old, rewriter.add(Op::concat, {graph[pieces[0]].attributes[0]}, inputs));
    return true;
  });
}

}  // namespace tensorlite::detail
