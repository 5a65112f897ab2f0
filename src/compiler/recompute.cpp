// A value that waits from the forward pass to the backward one leaves the caches meanwhile. If a
// few cheap ops make it from values that have to wait anyway, they are done again instead.

#include <algorithm>
#include <optional>

#include "compiler/passes.h"
#include "compiler/rewriter.h"

namespace tensorlite::detail {
namespace {

constexpr int most_cost = 8;                   // In additions, for each element.
constexpr int least_products_between = 4;      // That make two uses far apart.
constexpr std::int64_t least_bytes = 1 << 17;  // Of a value, and of all the weights.

class Repeater {
 public:
  explicit Repeater(Rewriter& rewriter)
      : rewriter_(rewriter),
        graph_(rewriter.source()),
        products_(graph_.size()),
        made_at_(graph_.size(), -1) {
    int products = 0;
    for (int old = 0; old < std::ssize(graph_); ++old) {
      products += rewriter.is_live(old) && kind_of(graph_[old].op) == OpKind::product ? 1 : 0;
      products_[old] = products;
      weight_bytes_ += graph_[old].is_parameter ? graph_[old].layout.bytes() : 0;
    }
  }

  bool operator()(int old) {
    // With few weights, the rows go through the whole program in tiles that stay in the cache.
    if (weight_bytes_ >= least_bytes && kind_of(graph_[old].op) != OpKind::view) {
      for (const int input : graph_[old].inputs) {
        const std::optional<int> cost = input == graph_[input].root && is_far(input, old)
                                            ? cost_of(input, old, 0)
                                            : std::nullopt;
        if (cost && *cost <= most_cost) {
          repeat(input, old);
        }
      }
    }
    return false;
  }

 private:
  /// Whether nothing has used `value` for long, when `user` does.
  [[nodiscard]] bool is_far(int value, int user) const {
    const std::vector<int>& users = rewriter_.users(value);
    const auto own = std::lower_bound(users.begin(), users.end(), user);
    const int last = own == users.begin() ? value : *(own - 1);
    return graph_[value].layout.bytes() >= least_bytes && made_at_[value] < 0 &&
           products_[user] - products_[last] >= least_products_between;
  }

  [[nodiscard]] bool is_at_hand(int value, int user) const {
    const int root = graph_[value].root;
    return graph_[root].op == Op::input || graph_[root].layout.bytes() < least_bytes / 4 ||
           rewriter_.is_goal(root) || rewriter_.users(root).back() >= user;
  }

  /// Of making `value` again for `user`, if that can be done.
  [[nodiscard]] std::optional<int> cost_of(int value, int user, int depth) const {
    const Node& node = graph_[value];
    if (depth > most_cost || rewriter_.is_goal(node.root) || node.layout.dtype != float32 ||
        node.op == Op::copy ||
        (kind_of(node.op) != OpKind::elementwise && node.op != Op::uniform)) {
      return {};
    }
    int total = definition(node.op).cost;
    for (const int input : node.inputs) {
      const std::optional<int> cost = is_at_hand(input, user) ? 0 : cost_of(input, user, depth + 1);
      if (!cost) {
        return {};
      }
      total += *cost;
    }
    return total;
  }

  void repeat(int value, int user) {
    const Node& node = graph_[value];
    for (const int input : node.inputs) {
      if (!is_at_hand(input, user) && made_at_[input] != user) {
        repeat(input, user);
      }
    }
    const int again = rewriter_.add(node.op, node.attributes, rewriter_.inputs_of(value));
    rewriter_.node(again).is_repeat = true;
    rewriter_.replace(value, again);
    made_at_[value] = user;
  }

  Rewriter& rewriter_;
  const Graph& graph_;
  std::vector<int> products_;  // How many there are up to each value.
  std::vector<int> made_at_;   // The user for which each was last made again, or -1.
  std::int64_t weight_bytes_ = 0;
};

}  // namespace

void recompute(Program& program) {
  Rewriter rewriter(program);
  rewriter.run(Repeater(rewriter));
}

}  // namespace tensorlite::detail
