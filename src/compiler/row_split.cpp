#include "compiler/row_split.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tensorlite::detail {
namespace {

/// A large embedding's gradient is cheaper to bring together as the batch's rows than as tables.
bool travels_as_rows(const Graph& graph, const Node& node) {
  return node.op == Op::scatter_rows &&
         2 * graph[node.inputs[0]].layout.numel() < node.layout.shape[0];
}

class Splitter {
 public:
  Splitter(const Graph& graph, std::int64_t rows)
      : graph_(graph),
        rows_(rows),
        split_{std::vector<Placement>(graph.size()), {}},
        demands_(graph.size()) {}

  /// Follows the rows forwards, from the inputs.
  void place(int value) {
    const Node& node = graph_[value];
    Placement& place = split_.placements[value];
    if (node.op == Op::later_result) {
      const Placement& first = split_.placements[node.inputs[0]];
      place = {first.stage, {{first.plan.output}, first.plan.output}};
      return;
    }
    bool has_rows = false;
    for (std::size_t input = 0; input < node.inputs.size() && !place.by_rows(); ++input) {
      const int axis = row_axis(node.inputs[input]);
      if (axis != no_axis) {
        has_rows = true;
        if (const std::optional<RowPlan> plan = plan_for(node, static_cast<int>(input), axis)) {
          place = {1, *plan};
        }
      }
    }
    if (has_rows && !place.by_rows() && node.op != Op::assign) {
      split_.gathered.push_back(value);
    }
    if (place.is_partial() && travels_as_rows(graph_, node)) {
      place = {};
    }
    place.stage = earliest_stage(node, place);
    if (node.op == Op::again && place.by_rows()) {
      place.stage = std::max(place.stage, last_by_rows_);
    }
    if (node.op == Op::all_sum) {  // After all earlier nodes, however each replica splits its rows.
      place.stage = std::max(place.stage, last_stage_ + last_stage_ % 2);
    }
    last_stage_ = std::max(last_stage_, place.stage);
    last_by_rows_ = std::max(last_by_rows_, place.by_rows() ? place.stage : 0);
  }

  /// Goes backwards: a whole value that is only ever cut along one axis, such as a dropout mask or
  /// the gradient of a mean, is better made by those who use it. So is a repeat.
  void adopt(int value) {
    const Node& node = graph_[value];
    Placement& place = split_.placements[value];
    const Demand demand = demands_[value];
    const bool is_lone = node.op != Op::later_result && definition(node.op).infer_later == nullptr;
    if ((!place.by_rows() || node.is_repeat) && node.op != Op::input && is_lone &&
        demand.axis >= 0) {
      if (const std::optional<RowPlan> plan = plan_giving(node, demand.axis)) {
        const Placement by_rows{demand.stage, *plan};
        if (earliest_stage(node, by_rows) <= demand.stage) {
          place = by_rows;
        }
      }
    }
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      Demand& own = demands_[node.inputs[input]];
      const int axis = place.input_axis(input);
      own.axis = own.axis == unused || own.axis == axis ? axis : no_axis;
      own.stage = std::min(own.stage, place.stage);
    }
  }

  RowSplit result() && { return std::move(split_); }

 private:
  static constexpr int unused = -2;
  struct Demand {
    int axis = unused;
    int stage = std::numeric_limits<int>::max();
  };

  [[nodiscard]] int row_axis(int value) const {
    const Node& node = graph_[value];
    if (node.op != Op::input) {
      return split_.placements[value].output_axis();
    }
    return !node.is_parameter && node.layout.rank() > 0 && node.layout.shape[0] == rows_ ? 0
                                                                                         : no_axis;
  }

  [[nodiscard]] bool divides(const Layout& layout, int axis) const {
    return axis == no_axis || (layout.shape[axis] > 0 && layout.shape[axis] % rows_ == 0);
  }

  [[nodiscard]] std::optional<RowPlan> plan_for(const Node& node, int input, int axis) const {
    const auto layouts = input_layouts(graph_, node);
    std::optional<RowPlan> plan =
        definition(node.op).rows({node.op, node.attributes, layouts, node.layout}, input, axis);
    bool valid = plan && divides(node.layout, plan->output);
    for (std::size_t index = 0; valid && index < layouts.size(); ++index) {
      valid = divides(*layouts[index], plan->inputs[index]);
    }
    return valid ? plan : std::nullopt;
  }

  /// A plan that cuts the node's output along `axis`.
  [[nodiscard]] std::optional<RowPlan> plan_giving(const Node& node, int axis) const {
    std::optional<RowPlan> plan = plan_for(node, -1, axis);
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      for (int own = 0; own < graph_[node.inputs[input]].layout.rank(); ++own) {
        if (!plan || plan->output != axis) {
          plan = plan_for(node, static_cast<int>(input), own);
        }
      }
    }
    return plan && plan->output == axis ? plan : std::nullopt;
  }

  [[nodiscard]] int earliest_stage(const Node& node, const Placement& place) const {
    int stage = 0;
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const Placement& source = split_.placements[node.inputs[input]];
      const bool passes_on = !source.by_rows() || (source.output_axis() != no_axis &&
                                                   source.output_axis() == place.input_axis(input));
      stage = std::max(stage, source.stage + (passes_on ? 0 : 1));
    }
    return stage % 2 == place.stage % 2 ? stage : stage + 1;
  }

  const Graph& graph_;
  std::int64_t rows_;
  RowSplit split_;
  std::vector<Demand> demands_;
  int last_stage_ = 0;
  int last_by_rows_ = 0;
};

}  // namespace

RowSplit split_rows(const Graph& graph, const std::vector<bool>& live, std::int64_t rows) {
  Splitter splitter(graph, rows);
  const int count = rows < 2 ? 0 : static_cast<int>(graph.size());
  for (int value = 0; value < count; ++value) {
    if (live[value]) {
      splitter.place(value);
    }
  }
  for (int value = count - 1; value >= 0; --value) {
    if (live[value]) {
      splitter.adopt(value);
    }
  }
  return std::move(splitter).result();
}

std::int64_t block_rows_for(const Graph& graph, const RowSplit& split, std::int64_t rows) {
  double work = 0;  // Multiplications: of all products, and of those that sum over the rows.
  double summing_work = 0;
  double weights = 0;
  bool has_sums = false;
  for (int value = 0; value < std::ssize(graph); ++value) {
    const Placement& place = split.placements[value];
    has_sums = has_sums || place.is_partial();
    if (place.by_rows() && kind_of(graph[value].op) == OpKind::product) {
      const double own = arithmetic_of(graph, value) / 2;
      work += own;
      summing_work += place.is_partial() ? own : 0;
      weights += place.is_partial() ? static_cast<double>(graph[value].layout.numel()) : 0;
    }
  }
  if (!has_sums) {
    return 1;
  }
  // A block costs an addition for each weight, so it should give each a few dozen terms: more of
  // them if the weights outgrow the cache, where so few rows would not feed a replica anyway.
  const double terms = weights > 1 << 18 ? 64 : 32;
  const auto all = static_cast<double>(rows);
  const double for_weights = all * terms * weights / std::max(summing_work, 1.0);
  // Nor should its work be tiny. But four blocks are few enough for that, and for a few weights.
  constexpr double least_work = 1 << 16;
  const double for_work = std::min(all * least_work / std::max(work, 1.0), all / 4);
  const double wanted =
      std::max(weights > 1 << 11 ? for_weights : std::min(for_weights, all / 4), for_work);
  const auto most = static_cast<std::uint64_t>(std::clamp(std::ceil(0.75 * wanted), 1.0, terms));
  return static_cast<std::int64_t>(std::bit_ceil(most));
}

}  // namespace tensorlite::detail
