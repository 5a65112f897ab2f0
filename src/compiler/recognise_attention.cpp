// Finds attention that was written out in ops, and the ops that their derivative rules recorded.

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "compiler/passes.h"
#include "compiler/rewriter.h"
#include "core/ops/attention.h"
#include "core/tensor_impl.h"

namespace tensorlite::detail {
namespace {

/// What `value` is a plain copy of, as `full_like` is of one repeated number. Else `value`.
int uncopied(const Graph& graph, int value) {
  const Node& node = graph[value];
  const bool is_copy =
      node.op == Op::copy && graph[node.inputs[0]].layout.dtype == node.layout.dtype;
  return is_copy ? uncopied(graph, node.inputs[0]) : value;
}

/// An op between the first product and the softmax.
struct Link {
  int value;
  std::size_t scores;  // Which of its operands they are.
};

struct Match {
  int scores = -1;
  std::vector<Link> links;
  int factors = -1;  // Dropout's.
  int output = -1;
  int gradient = -1;  // Of the output, if there is a backward pass.
  int of_query = -1;
  int of_key = -1;  // Transposed.
  int of_value = -1;
  std::set<int> inner;  // The values that will no longer be computed.

  int forward = -1;  // The two ops, once they are in the new graph.
  int backward = -1;
};

class Matcher {
 public:
  explicit Matcher(const Rewriter& rewriter) : rewriter_(rewriter), graph_(rewriter.source()) {}

  std::optional<Match> around(int softmax) {
    match_ = {};
    if (!follow_scores(graph_[softmax].inputs[0], graph_[softmax].layout.shape)) {
      return {};
    }
    match_.inner.insert(softmax);
    int weights = softmax;
    if (const int dropped = user(softmax, Op::mul, 0); is_dropout(dropped, softmax)) {
      match_.factors = graph_[dropped].inputs[1];
      match_.inner.insert({dropped, match_.factors, graph_[match_.factors].inputs[0]});
      weights = dropped;
    }
    match_.output = user(weights, Op::bmm, 0);
    if (match_.output < 0) {
      return {};
    }
    follow_gradient(softmax, weights);
    return is_closed() ? std::optional(match_) : std::nullopt;
  }

 private:
  /// It may be repeated.
  [[nodiscard]] bool is_number(int value) const {
    const Layout& layout = graph_[value].layout;
    return std::ranges::equal(
        layout.shape, layout.strides,
        [](std::int64_t size, std::int64_t stride) { return size == 1 || stride == 0; });
  }

  [[nodiscard]] bool is_transpose(int a, int b) const {
    Layout turned = graph_[b].layout;
    const Layout& own = graph_[a].layout;
    if (graph_[a].root != graph_[b].root || turned.rank() != own.rank() || own.rank() < 2) {
      return false;
    }
    std::swap(turned.shape[own.rank() - 2], turned.shape.back());
    std::swap(turned.strides[own.rank() - 2], turned.strides.back());
    return own.offset == turned.offset && own.shape == turned.shape &&
           broadcast_strides(own, own.shape) == broadcast_strides(turned, own.shape);
  }

  /// The first `op` that reads `root` or a view of it and passes `test`, or -1.
  template <class Test>
  [[nodiscard]] int find_user(int root, Op op, Test test) const {
    if (root < 0) {
      return -1;
    }
    const std::vector<int>& users = rewriter_.users(root);
    const auto found = std::find_if(users.begin(), users.end(), [&](int each) {
      return graph_[each].op == op && test(graph_[each].inputs);
    });
    return found != users.end() ? *found : -1;
  }

  /// The first `op` that has `value` as that operand, or -1.
  [[nodiscard]] int user(int value, Op op, std::size_t operand) const {
    return find_user(value, op, [&](const Values& in) { return in[operand] == value; });
  }

  /// Goes back from `value` to a product, through scales, masks and biases.
  bool follow_scores(int value, const Shape& shape, int depth = 0) {
    constexpr int most_links = 6;
    const Node& node = graph_[value];
    if (node.layout.shape != shape || depth > most_links) {
      return false;
    }
    for (std::size_t operand = 0; node.op != Op::bmm && operand < node.inputs.size(); ++operand) {
      if (carries_scores(node, operand) && follow_scores(node.inputs[operand], shape, depth + 1)) {
        match_.links.push_back({value, operand});
        match_.inner.insert(value);
        return true;
      }
    }
    if (node.op == Op::bmm) {
      match_.scores = value;
      match_.inner.insert(value);
    }
    return node.op == Op::bmm;
  }

  [[nodiscard]] bool carries_scores(const Node& node, std::size_t operand) const {
    switch (node.op) {
      case Op::add:
        return true;
      case Op::sub:
        return operand == 0;
      case Op::mul:
        return is_number(node.inputs[1 - operand]);
      case Op::div:
        return operand == 0 && is_number(node.inputs[1]);
      case Op::where:
        return operand > 0 && is_number(uncopied(graph_, node.inputs[3 - operand]));
      default:
        return false;
    }
  }

  [[nodiscard]] bool is_dropout(int product, int softmax) const {
    if (product < 0) {
      return false;
    }
    const Node& factors = graph_[graph_[product].inputs[1]];
    return factors.op == Op::dropout_factor && graph_[factors.inputs[0]].op == Op::uniform &&
           factors.layout.shape == graph_[softmax].layout.shape;
  }

  /// Notes whatever it finds of the backward pass. `is_closed` tells whether that was all of it.
  void follow_gradient(int softmax, int weights) {
    match_.of_value = find_user(weights, Op::bmm, [&](const Values& in) {
      return is_transpose(in[0], weights) &&
             graph_[in[1]].layout.shape == graph_[match_.output].layout.shape;
    });
    match_.gradient = match_.of_value >= 0 ? graph_[match_.of_value].inputs[1] : -1;

    // The softmax's rule is y * (g - sum(g * y)).
    const int terms = user(softmax, Op::mul, 1);
    const int total = user(terms, Op::sum, 0);
    const int centred = user(total, Op::sub, 1);
    int scores = user(centred, Op::mul, 1);
    const Attributes last_axis{1, graph_[softmax].layout.rank() - 1};
    if (scores < 0 || graph_[scores].inputs[0] != softmax ||
        graph_[total].attributes != last_axis ||
        graph_[centred].inputs[0] != graph_[terms].inputs[0] ||
        !follow_weights(graph_[terms].inputs[0])) {
      return;
    }
    match_.inner.insert({terms, total, centred, scores});
    for (std::size_t link = match_.links.size(); link-- > 0;) {
      scores = passed_back(match_.links[link], scores);
      if (scores < 0) {
        return;
      }
      match_.inner.insert(scores);
    }
    const Values& factors = graph_[match_.scores].inputs;
    match_.of_query = find_user(scores, Op::bmm, [&](const Values& in) {
      return in[0] == scores && is_transpose(in[1], factors[1]);
    });
    match_.of_key = find_user(scores, Op::bmm, [&](const Values& in) {
      return in[1] == scores && is_transpose(in[0], factors[0]);
    });
  }

  /// Whether `gradient` is that of the softmax's result.
  bool follow_weights(int gradient) {
    int product = gradient;
    if (match_.factors >= 0) {
      if (graph_[gradient].op != Op::mul || graph_[gradient].inputs[1] != match_.factors) {
        return false;
      }
      product = graph_[gradient].inputs[0];
    }
    const Node& node = graph_[product];
    if (node.op != Op::bmm || !is_transpose(node.inputs[1], graph_[match_.output].inputs[1]) ||
        (match_.gradient >= 0 && match_.gradient != node.inputs[0])) {
      return false;
    }
    match_.gradient = node.inputs[0];
    match_.inner.insert({gradient, product});
    return true;
  }

  [[nodiscard]] int passed_back(Link link, int gradient) const {
    const Node& node = graph_[link.value];
    if (node.op == Op::add || node.op == Op::sub) {
      return gradient;
    }
    return find_user(gradient, node.op, [&](const Values& in) {
      return node.op == Op::where ? in[0] == node.inputs[0] && in[link.scores] == gradient &&
                                        is_number(in[3 - link.scores])
                                  : in[0] == gradient && in[1] == node.inputs[1 - link.scores];
    });
  }

  /// Whether nothing but the match reads its inner values, and the op would read none of them.
  [[nodiscard]] bool is_closed() const {
    const auto is_inner = [this](int value) {
      return value >= 0 && match_.inner.contains(graph_[value].root);
    };
    const std::set<int> ends{match_.output, match_.of_query, match_.of_key, match_.of_value};
    const auto is_own = [&](int user) { return is_inner(user) || ends.contains(user); };
    const auto reads_scores_twice = [&](Link link) {
      const Values& inputs = graph_[link.value].inputs;
      return std::count_if(inputs.begin(), inputs.end(), is_inner) > 1;
    };
    return !is_inner(graph_[match_.output].inputs[1]) && !is_inner(match_.gradient) &&
           std::none_of(match_.links.begin(), match_.links.end(), reads_scores_twice) &&
           std::all_of(ends.begin(), ends.end(),
                       [&](int end) { return end < 0 || end >= match_.output; }) &&
           std::all_of(match_.inner.begin(), match_.inner.end(), [&](int value) {
             const std::vector<int>& users = rewriter_.users(value);
             return !rewriter_.is_goal(value) && std::all_of(users.begin(), users.end(), is_own);
           });
  }

  const Rewriter& rewriter_;
  const Graph& graph_;
  Match match_;
};

/// Gathers what the links do to the scores into the operands of one attention op.
class Operands {
 public:
  Operands(Rewriter& rewriter, const Match& match) : rewriter_(rewriter) {
    const Graph& graph = rewriter.source();
    const Values factors = rewriter.inputs_of(match.scores);
    in_ = {factors[0], rewriter.add_transpose(factors[1]), rewriter.inputs_of(match.output)[1]};
    in_.resize(In::output, rewriter.add_constant(literal(1, float32)));
    for (const Link link : match.links) {
      const Node& node = graph[link.value];
      if (node.op == Op::where) {
        hide(rewriter[node.inputs[0]], link.scores == 2,
             number(rewriter[uncopied(graph, node.inputs[3 - link.scores])]));
      } else if (node.op == Op::add || node.op == Op::sub) {
        shift(node.op, rewriter[node.inputs[1 - link.scores]]);
      } else {
        scale(node.op, number(rewriter[node.inputs[1 - link.scores]]));
      }
    }
    if (match.factors >= 0) {
      const Values dropout = rewriter.inputs_of(match.factors);
      settings_.has_dropout = true;
      in_[In::seed] = rewriter.node(dropout[0]).inputs[0];
      in_[In::dropped] = dropout[1];
      in_[In::kept_scale] = dropout[2];
    }
  }

  int add_op() { return rewriter_.add(Op::attention, settings_.attributes(), in_); }

 private:
  using In = AttentionInput;

  int number(int value) {
    for (int axis = 0; axis < rewriter_.node(value).layout.rank(); ++axis) {
      value = rewriter_.add(Op::slice, {axis, 0, 1, 1}, {value});
    }
    return rewriter_.add(Op::reshape, {}, {value});
  }
  int zero() { return rewriter_.add_constant(literal(0, float32)); }
  int shown_by(int mask, bool true_hides) {
    return true_hides
               ? rewriter_.add(Op::eq, {}, {mask, rewriter_.add_constant(literal(0, boolean))})
               : mask;
  }

  /// Moves the fill into the bias, after which any other link can change that alone.
  void fill_by_bias() {
    const int bias = settings_.has_bias ? in_[In::bias] : zero();
    const int filled = settings_.fill_takes_bias ? rewriter_.add(Op::add, {}, {in_[In::fill], bias})
                                                 : in_[In::fill];
    in_[In::mask] = shown_by(in_[In::mask], std::exchange(settings_.true_hides, false));
    in_[In::bias] = rewriter_.add(Op::where, {}, {in_[In::mask], bias, filled});
    in_[In::fill] = zero();
    settings_.has_bias = settings_.fill_takes_bias = true;
  }

  void hide(int mask, bool true_hides, int fill) {
    if (!std::exchange(settings_.has_mask, true)) {
      settings_.true_hides = true_hides;
      in_[In::mask] = mask;
      in_[In::fill] = fill;
      return;
    }
    fill_by_bias();
    const int shown = shown_by(mask, true_hides);
    in_[In::mask] = rewriter_.add(Op::minimum, {}, {in_[In::mask], shown});
    in_[In::bias] = rewriter_.add(Op::where, {}, {shown, in_[In::bias], fill});
  }

  void shift(Op op, int bias) {
    if (settings_.has_mask && settings_.has_bias && !settings_.fill_takes_bias) {
      fill_by_bias();
    }
    in_[In::bias] = settings_.has_bias ? rewriter_.add(op, {}, {in_[In::bias], bias})
                    : op == Op::sub    ? rewriter_.add(Op::neg, {}, {bias})
                                       : bias;
    settings_.has_bias = true;
    settings_.fill_takes_bias = settings_.has_mask;
  }

  /// A scale that comes after a mask or a bias is applied to those too.
  void scale(Op op, int factor) {
    for (const int input : {In::scale, In::fill, In::bias}) {
      if (input == In::scale || (input == In::fill ? settings_.has_mask : settings_.has_bias)) {
        in_[input] = rewriter_.add(op, {}, {in_[input], factor});
      }
    }
  }

  Rewriter& rewriter_;
  Values in_;
  AttentionAttributes settings_;
};

int add_backward(Rewriter& rewriter, const Match& match) {
  const Attributes attributes = rewriter.node(match.forward).attributes;
  Values inputs = rewriter.node(match.forward).inputs;
  for (const int input : {match.forward, match.forward + 1, rewriter[match.gradient]}) {
    inputs.push_back(input);
  }
  return rewriter.add(Op::attention_back, attributes, inputs);
}

bool is_supported(const Backend& backend, const Graph& graph, const Match& match) {
  const Layout& output = graph[match.output].layout;
  const Layout& query = graph[graph[match.scores].inputs[0]].layout;
  Shape keys = graph[graph[match.scores].inputs[1]].layout.shape;
  std::swap(keys[keys.size() - 1], keys[keys.size() - 2]);  // The product has them transposed.
  const Layout key = contiguous_layout(keys, query.dtype);
  const Layout& value = graph[graph[match.output].inputs[1]].layout;
  return output.dtype == float32 && output.numel() > 0 && query.numel() > 0 &&
         graph[match.scores].layout.numel() > 0 &&
         backend.supports({Op::attention, {}, std::array{&query, &key, &value}, output});
}

}  // namespace

void recognise_attention(Program& program, const Backend& backend) {
  Rewriter rewriter(program);
  const Graph& graph = rewriter.source();
  std::map<int, Match> matches;  // By softmax.
  std::map<int, Match*> ends;    // By each value that an attention op is to give.
  Matcher matcher(rewriter);
  for (int old = 0; old < std::ssize(graph); ++old) {
    const std::optional<Match> found =
        rewriter.is_live(old) && graph[old].op == Op::softmax ? matcher.around(old) : std::nullopt;
    if (found && is_supported(backend, graph, *found)) {
      Match& match = matches[old] = *found;
      for (const int end : {match.output, match.of_query, match.of_key, match.of_value}) {
        ends[end] = &match;
      }
    }
  }
  // The inner values are kept here, and die with their last users.
  rewriter.run([&](int old) {
    const auto end = ends.find(old);
    if (end == ends.end()) {
      return false;
    }
    Match& match = *end->second;
    if (old == match.output) {
      match.forward = Operands(rewriter, match).add_op();
      rewriter.replace(old, match.forward);
      return true;
    }
    match.backward = match.backward >= 0 ? match.backward : add_backward(rewriter, match);
    rewriter.replace(old, old == match.of_query ? match.backward
                          : old == match.of_key ? rewriter.add_transpose(match.backward + 1)
                                                : match.backward + 2);
    return true;
  });
}

}  // namespace tensorlite::detail
