#include "compiler/program.h"

#include <algorithm>

#include "core/memory.h"

namespace tensorlite::detail {

std::vector<bool> find_live(const Graph& graph, const Goals& goals) {
  std::vector<bool> live(graph.size());
  for (const std::vector<int>* values : {&goals.kept, &goals.results}) {
    for (const int value : *values) {
      live[value] = true;
    }
  }
  for (std::size_t value = graph.size(); value-- > 0;) {
    live[value] = live[value] || graph[value].op == Op::assign || graph[value].op == Op::all_sum;
    for (const int input : graph[value].inputs) {
      live[input] = live[input] || live[value];
    }
  }
  for (std::size_t value = 0; value < graph.size(); ++value) {
    if (graph[value].op == Op::later_result) {
      live[value] = live[graph[value].inputs[0]];
    }
  }
  return live;
}

bool Schedule::has_sums() const { return std::ranges::any_of(placements, &Placement::is_partial); }

std::vector<RowRange> Schedule::rows_by_replica() const {
  const RowRange all = own();
  const bool follows_tree = has_sums();
  std::vector<RowRange> shares;
  for (int replica = 0; replica < replicas; ++replica) {
    const std::int64_t first = ceil_div(all.count * replica, replicas);
    shares.push_back(
        follows_tree
            ? tree().share(all, replica, replicas)
            : RowRange{all.first + first, ceil_div(all.count * (replica + 1), replicas) - first});
  }
  // Those that find no block come last.
  std::ranges::stable_partition(shares, [](RowRange share) { return share.count > 0; });
  return shares;
}

bool Program::stays_in_tile(Use use) const {
  const Node& node = graph[use.value];
  if (node.op == Op::input) {
    return use.axis == 0;
  }
  const Placement& place = schedule.placements[use.value];
  return use.axis != no_axis && place.output_axis() == use.axis &&
         (node.root == use.value || stays_in_tile({node.inputs[0], place.input_axis(0)}));
}

double Program::arithmetic(const Instruction& instruction) const {
  double total =
      instruction.rows.steps.empty() ? arithmetic_of(graph, instruction.outputs[0].value) : 0;
  for (const RowStep& step : instruction.rows.steps) {
    total += arithmetic_of(graph, step.value);
  }
  return total;
}

}  // namespace tensorlite::detail
