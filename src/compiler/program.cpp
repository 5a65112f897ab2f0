#include "compiler/program.h"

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

double Program::arithmetic(const Instruction& instruction) const {
  double total =
      instruction.rows.steps.empty() ? arithmetic_of(graph, instruction.outputs[0].value) : 0;
  for (const RowStep& step : instruction.rows.steps) {
    total += arithmetic_of(graph, step.value);
  }
  return total;
}

}  // namespace tensorlite::detail
