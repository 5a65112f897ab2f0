#include "compiler/shard.h"

#include <algorithm>
#include <map>

namespace tensorlite::detail {
namespace {

class Sharder {
 public:
  Sharder(const Graph& graph, const RowSplit& split, std::int64_t rows, RowRange share,
          bool is_first)
      : graph_(graph),
        placements_(split.placements),
        rows_(rows),
        share_(share),
        is_first_(is_first),
        has_parts_(graph.size()),
        needs_value_(graph.size()),
        needs_part_(graph.size()),
        own_(graph.size(), -1),
        whole_(graph.size(), -1),
        part_(graph.size(), -1) {
    for (std::size_t value = 0; value < graph.size(); ++value) {
      const Placement& place = placements_[value];
      has_parts_[value] = place.is_partial() || (!place.by_rows() && is_linear(graph[value]));
    }
  }

  Shard run(const std::vector<bool>& live, const Goals& goals) && {
    for (const int value : needed_in_order(live, goals)) {
      const Placement& place = placements_[value];
      if (graph_[value].op == Op::later_result) {
        continue;
      }
      if (place.by_rows()) {
        own_[value] = part_[value] = on_own_rows(value);
        add_later_results(value, own_);
        continue;
      }
      if (needs_part_[value]) {
        part_[value] = on_parts(value);
      }
      if (needs_value_[value] && kind_of(graph_[value].op) != OpKind::view) {
        whole_[value] = on_all_rows(value);
        add_later_results(value, whole_);
      }
    }
    Goals own{{}, {}, {}, goals.uses};
    for (const int value : goals.kept) {
      own.kept.push_back(whole(value));
    }
    for (const int value : goals.results) {
      own.results.push_back(has_parts_[value] ? packed(part_[value]) : packed(whole(value)));
      own.is_part.push_back(has_parts_[value]);
    }
    return {std::move(local_), std::move(own), std::move(read_whole_)};
  }

 private:
  /// Whether the node, applied to each replica's part of a sum, gives parts of its own result.
  [[nodiscard]] bool is_linear(const Node& node) const {
    const auto has_parts = [this](int input) { return has_parts_[input]; };
    const auto parts = std::count_if(node.inputs.begin(), node.inputs.end(), has_parts);
    if (parts == 0 || (node.layout.dtype != float32 && node.layout.dtype != float64)) {
      return false;
    }
    const Layout& first = graph_[node.inputs[0]].layout;
    switch (node.op) {
      case Op::add:
      case Op::sub:
        return parts == 2 || first.shape == graph_[node.inputs[1]].layout.shape;
      case Op::mul:
      case Op::linear:
      case Op::outer_sum:
      case Op::bmm:
        return parts == 1 && node.inputs.size() == 2;
      case Op::scatter_rows:
        return parts == 1 && has_parts_[node.inputs[1]];
      case Op::div:
      case Op::gate:
      case Op::gather:
      case Op::take_rows:
        return parts == 1 && has_parts_[node.inputs[0]];
      case Op::concat:
        return parts == std::ssize(node.inputs);
      case Op::copy:
      case Op::neg:
      case Op::sum:
      case Op::unslice:
        return true;
      default:
        return kind_of(node.op) == OpKind::view;
    }
  }

  /// By stage, so that an exchange that nothing waits for comes after the backward pass.
  std::vector<int> needed_in_order(const std::vector<bool>& live, const Goals& goals) {
    for (const int value : goals.kept) {
      needs_value_[value] = true;
    }
    for (const int value : goals.results) {
      (has_parts_[value] ? needs_part_ : needs_value_)[value] = true;
    }
    std::vector<int> order;
    for (auto value = static_cast<int>(graph_.size()); value-- > 0;) {
      const Node& node = graph_[value];
      needs_value_[value] = needs_value_[value] || (live[value] && node.op == Op::assign);
      for (const int input : node.inputs) {
        const bool as_part = has_parts_[input] && !placements_[value].by_rows();
        needs_part_[input] = needs_part_[input] || (needs_part_[value] && as_part);
        needs_value_[input] =
            needs_value_[input] || needs_value_[value] || (needs_part_[value] && !as_part);
      }
      if (node.op != Op::input && (needs_value_[value] || needs_part_[value])) {
        order.push_back(value);
      }
    }
    std::sort(order.begin(), order.end(), [this](int a, int b) {
      return std::pair(placements_[a].stage, a) < std::pair(placements_[b].stage, b);
    });
    return order;
  }

  /// Appends a node whose output has `shape` and `dtype`.
  int add(Op op, const Attributes& attributes, Values inputs, const Shape& shape, DType dtype) {
    if (op == Op::reshape && !reshaped_strides(local_[inputs[0]].layout, shape)) {
      inputs[0] = copy(inputs[0], dtype);
    }
    Node node{op, attributes, inputs, contiguous_layout(shape, dtype),
              static_cast<int>(local_.size())};
    if (kind_of(op) == OpKind::view) {
      node.root = local_[inputs[0]].root;
      place_view(op, attributes, local_[inputs[0]].layout, node.layout);
    }
    local_.push_back(std::move(node));
    return static_cast<int>(local_.size()) - 1;
  }

  int add_like(const Node& node, Values inputs) {
    const int local =
        add(node.op, node.attributes, std::move(inputs), node.layout.shape, node.layout.dtype);
    local_[local].is_repeat = node.is_repeat;
    return local;
  }

  /// Follows the node that `locals` has for `value` with its op's other results.
  void add_later_results(int value, std::vector<int>& locals) {
    const int axis = placements_[value].output_axis();
    for (int later = value + 1; later < value + result_count(graph_, value); ++later) {
      Node node = graph_[later];
      if (axis != no_axis) {
        node.layout.shape[axis] = node.layout.shape[axis] / rows_ * share_.count;
      }
      locals[later] = add_like(node, {locals[value]});
    }
  }

  int add_input(const Node& node) {
    local_.push_back(node);
    return local_.back().root = static_cast<int>(local_.size()) - 1;
  }

  int copy(int local, DType dtype) {
    const Shape shape = local_[local].layout.shape;
    return add(Op::copy, {static_cast<int>(dtype)}, {local}, shape, dtype);
  }

  int as_dtype(int local, DType dtype) {
    return local_[local].layout.dtype == dtype ? local : copy(local, dtype);
  }

  /// A result has to fill memory of its own.
  int packed(int local) {
    const Node& node = local_[local];
    const Node& root = local_[node.root];
    const bool fills = root.op != Op::input && node.layout.is_contiguous() &&
                       node.layout.numel() == root.layout.numel();
    return fills ? local : copy(local, node.layout.dtype);
  }

  int all_sum(int local) {
    const Layout layout = local_[local].layout;
    return add(Op::all_sum, {}, {local}, layout.shape, layout.dtype);
  }

  /// Each replica puts its rows among zeros, so that one collective serves for everything.
  int gather(int local, const Layout& layout, int axis) {
    const DType wide = arithmetic_dtype(layout.dtype);
    return as_dtype(all_sum(spread(as_dtype(local, wide), layout, axis)), layout.dtype);
  }

  int spread(int local, const Layout& layout, int axis) {
    const std::int64_t size = layout.shape[axis];
    return add(Op::unslice, {axis, size / rows_ * share_.first, 1, size}, {local}, layout.shape,
               local_[local].layout.dtype);
  }

  int whole(int value) {
    if (whole_[value] >= 0) {
      return whole_[value];
    }
    const Node& node = graph_[value];
    if (node.op == Op::input) {
      read_whole_.push_back(node.input);
      return whole_[value] = add_input(node);
    }
    if (kind_of(node.op) == OpKind::view) {
      return whole_[value] = add_like(node, {whole(node.inputs[0])});
    }
    const int axis = placements_[value].output_axis();
    return whole_[value] =
               axis == no_axis ? all_sum(own_[value]) : gather(own_[value], node.layout, axis);
  }

  /// This replica's share of `value` along `axis`.
  int cut(int value, int axis) {
    if (placements_[value].output_axis() == axis) {
      return own_[value];
    }
    if (const auto found = cuts_.find({value, axis}); found != cuts_.end()) {
      return found->second;
    }
    Node node = graph_[value];
    Layout& layout = node.layout;
    const std::int64_t per_row = layout.shape[axis] / rows_;
    layout.shape[axis] = per_row * share_.count;
    if (node.op == Op::input) {
      if (axis != 0) {
        read_whole_.push_back(node.input);
      }
      // As an input of its own, it can be split further by whoever runs this share.
      layout.offset += share_.count > 0 ? per_row * share_.first * layout.strides[axis] : 0;
      return cuts_[{value, axis}] = add_input(node);
    }
    return cuts_[{value, axis}] =
               add(Op::slice, {axis, per_row * share_.first, 1, layout.shape[axis]}, {whole(value)},
                   layout.shape, layout.dtype);
  }

  int on_own_rows(int value) {
    Node node = graph_[value];
    const Placement& place = placements_[value];
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      const int axis = place.input_axis(index);
      node.inputs[index] =
          axis == no_axis ? whole(node.inputs[index]) : cut(node.inputs[index], axis);
    }
    if (const int axis = place.output_axis(); axis != no_axis) {
      std::int64_t& size = node.layout.shape[axis];
      if (definition(node.op).draws) {
        node.attributes[RandomAttributes::axis] = axis;
        node.attributes[RandomAttributes::first] = size / rows_ * share_.first;
        node.attributes[RandomAttributes::whole_size] = size;
      }
      size = size / rows_ * share_.count;
    }
    return add_like(node, node.inputs);
  }

  int on_all_rows(int value) {
    const Node& node = graph_[value];
    Values inputs;
    for (const int input : node.inputs) {
      inputs.push_back(whole(input));
    }
    return add_like(node, inputs);
  }

  int on_parts(int value) {
    const Node& node = graph_[value];
    Values inputs;
    for (const int input : node.inputs) {
      inputs.push_back(has_parts_[input] ? part_[input] : whole(input));
    }
    if ((node.op == Op::add || node.op == Op::sub) && !is_first_) {
      // A term that every replica has in full is counted by the first alone.
      if (!has_parts_[node.inputs[1]]) {
        return copy(inputs[0], node.layout.dtype);
      }
      if (!has_parts_[node.inputs[0]]) {
        return node.op == Op::add
                   ? copy(inputs[1], node.layout.dtype)
                   : add(Op::neg, {}, {inputs[1]}, node.layout.shape, node.layout.dtype);
      }
    }
    return add_like(node, inputs);
  }

  const Graph& graph_;
  const std::vector<Placement>& placements_;
  std::int64_t rows_;
  RowRange share_;
  bool is_first_;
  Graph local_;
  std::vector<int> read_whole_;

  // By value of `graph_`.
  std::vector<bool> has_parts_;
  std::vector<bool> needs_value_;
  std::vector<bool> needs_part_;
  std::vector<int> own_;  // These give values of `local_`.
  std::vector<int> whole_;
  std::vector<int> part_;
  std::map<std::pair<int, int>, int> cuts_;
};

}  // namespace

Shard shard(const Graph& graph, const std::vector<bool>& live, const Goals& goals,
            const RowSplit& split, std::int64_t rows, RowRange share, bool is_first) {
  return Sharder(graph, split, std::max<std::int64_t>(rows, 1), share, is_first).run(live, goals);
}

}  // namespace tensorlite::detail
