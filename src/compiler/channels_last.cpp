// Convolutions and pooling work on images with their channels last, and their functions turn the
// results into the row-major [rows, channels, ...] that users see. Here the ops between them are
// done on the turned images too, after which nothing reads the copies that turned them back.

#include "core/functions/channels_last.h"

#include <algorithm>

#include "compiler/passes.h"
#include "compiler/rewriter.h"

namespace tensorlite::detail {
namespace {

bool has_channels_last(const Layout& layout) {
  return layout.rank() > 2 && layout.strides[1] == 1 && layout.shape[1] > 1 &&
         layout.strides.back() > 1 && !layout.is_contiguous();
}

class Turner {
 public:
  explicit Turner(Rewriter& rewriter)
      : rewriter_(rewriter), graph_(rewriter.source()), turned_(graph_.size(), -1) {}

  bool operator()(int old) {
    const Node& node = graph_[old];
    if (node.op == Op::permute && turned_[node.inputs[0]] >= 0) {
      return permute_turned(old);
    }
    const bool reduces = node.op == Op::sum || node.op == Op::amax || node.op == Op::amin;
    if ((!reduces && node.op != Op::concat && kind_of(node.op) != OpKind::elementwise) ||
        !is_led_by_an_image(node, reduces)) {
      return false;
    }
    const int rank = reduces ? graph_[node.inputs[0]].layout.rank() : node.layout.rank();
    const Attributes places = channels_to_front_order(rank);
    Values inputs;
    for (const int input : node.inputs) {
      inputs.push_back(turned(input, rank));
    }
    Attributes attributes = node.attributes;
    if (reduces) {
      attributes[0] = 1;
      std::transform(attributes.begin() + 1, attributes.end(), attributes.begin() + 1,
                     [&](std::int64_t axis) { return places[axis]; });
      std::sort(attributes.begin() + 1, attributes.end());
    } else if (node.op == Op::concat) {
      attributes[0] = places[attributes[0]];
    }
    const Layout& first = rewriter_.node(inputs[0]).layout;
    const bool is_there =
        node.op == Op::copy && first.dtype == node.layout.dtype && first.is_contiguous();
    const int result = is_there ? inputs[0] : rewriter_.add(node.op, attributes, inputs);
    const int view = rewriter_.add(Op::permute, places, {result});
    turned_[old] = reduces ? -1 : result;
    rewriter_.replace(old, reduces ? rewriter_.add(Op::reshape, node.layout.shape, {view})
                                   : rewriter_.add_copy(view));
    return true;
  }

 private:
  [[nodiscard]] bool is_image(int old) const {
    return turned_[old] >= 0 || has_channels_last(rewriter_.node(rewriter_[old]).layout);
  }

  /// The largest operand decides; among equals, one with its channels last.
  [[nodiscard]] bool is_led_by_an_image(const Node& node, bool reduces) const {
    const int leader = *std::max_element(node.inputs.begin(), node.inputs.end(), [&](int a, int b) {
      return std::pair(graph_[a].layout.numel(), is_image(a)) <
             std::pair(graph_[b].layout.numel(), is_image(b));
    });
    return is_image(leader) && (reduces || graph_[leader].layout.rank() == node.layout.rank());
  }

  /// Only the order that puts the channels last finds them as it would have them.
  bool permute_turned(int old) {
    const Node& node = graph_[old];
    if (node.attributes != channels_to_back_order(node.layout.rank())) {
      return false;
    }
    rewriter_.replace(old, turned_[node.inputs[0]]);
    return true;
  }

  /// `old`, broadcast to `rank` axes, with its channels last.
  int turned(int old, int rank) {
    Shape shape = graph_[old].layout.shape;
    if (shape.empty() || (turned_[old] >= 0 && std::ssize(shape) == rank)) {
      return shape.empty() ? rewriter_[old] : turned_[old];
    }
    while (std::ssize(shape) < rank) {
      shape.insert_at(0, 1);
    }
    const int view = rewriter_.add(Op::permute, channels_to_back_order(rank),
                                   {rewriter_.add(Op::reshape, shape, {rewriter_[old]})});
    // A copy transposes faster than an elementwise op gathers.
    const Layout& layout = rewriter_.node(view).layout;
    return layout.shape.back() > 1 && layout.strides.back() > 1 ? rewriter_.add_copy(view) : view;
  }

  Rewriter& rewriter_;
  const Graph& graph_;
  std::vector<int> turned_;  // By old value: a new one that has it with the channels last, or -1.
};

}  // namespace

void keep_channels_last(Program& program) {
  Rewriter rewriter(program);
  rewriter.run(Turner(rewriter));
}

}  // namespace tensorlite::detail
