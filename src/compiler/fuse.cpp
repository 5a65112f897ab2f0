// Groups the nodes into row programs, in two sweeps. Going backwards, each node sinks into the
// group that needs it first, which cannot make a cycle and keeps its life short. Going forwards,
// each group then joins one that it reads, if all its other operands can be ready in time.

#include <algorithm>
#include <iterator>
#include <limits>
#include <map>

#include "compiler/listing.h"
#include "compiler/passes.h"
#include "compiler/row_groups.h"

namespace tensorlite::detail {
namespace {

bool is_computed(const Node& node) {
  return node.op != Op::input && kind_of(node.op) != OpKind::view;
}

std::vector<std::vector<int>> find_users(const Graph& graph, const std::vector<bool>& live) {
  std::vector<std::vector<int>> users(graph.size());
  for (int value = 0; value < std::ssize(graph); ++value) {
    if (live[value] && is_computed(graph[value]) && graph[value].op != Op::later_result) {
      for (const int input : graph[value].inputs) {
        users[graph[input].root].push_back(value);
      }
    }
  }
  return users;
}

class Fuser {
 public:
  Fuser(const Program& program, const std::vector<bool>& live, FusionLimits limits)
      : graph_(program.graph),
        placements_(program.schedule.placements),
        users_(find_users(graph_, live)),
        rules_(program, users_, limits),
        groups_(graph_.size()),
        group_of_(graph_.size(), -1) {
    for (auto value = static_cast<int>(graph_.size()); value-- > 0;) {
      if (graph_[value].op == Op::later_result) {
        group_of_[value] = graph_[value].inputs[0];
      } else if (live[value] && is_computed(graph_[value])) {
        groups_[value] = {{value}, {graph_[value].layout.numel()}, static_cast<double>(value)};
        group_of_[value] = value;
        sink(value);
      }
    }
    for (int group = 0; group < std::ssize(groups_); ++group) {
      while (hoist(group)) {
      }
    }
  }

  [[nodiscard]] std::vector<Stage> stages() const {
    std::multimap<std::pair<int, double>, const Group*> order;
    Stage assignments;
    for (const Group& group : groups_) {
      if (!group.members.empty() && graph_[group.members[0]].op == Op::assign) {
        assignments.instructions.push_back(lone(group.members[0]));
      } else if (!group.members.empty()) {
        order.emplace(std::pair(placements_[group.members[0]].stage, group.time), &group);
      }
    }
    std::vector<Stage> stages;
    int number = -1;
    for (const auto& [when, group] : order) {
      const int first = group->members[0];
      if (std::exchange(number, when.first) != when.first) {
        stages.push_back({placements_[first].by_rows(), {}});
      }
      const bool is_lone =
          group->members.size() == 1 && kind_of(graph_[first].op) != OpKind::elementwise;
      stages.back().instructions.push_back(is_lone ? lone(first) : row_program(*group));
    }
    stages.push_back(std::move(assignments));
    return stages;
  }

 private:
  struct Group {
    std::vector<int> members;  // In rising order.
    RowDomain domain;
    double time = 0;  // Within its stage, after the groups that it reads.
  };
  static constexpr double never = std::numeric_limits<double>::max();

  /// The group of `value`, if that runs in the stage of `other`. Else -1.
  [[nodiscard]] int group_beside(int value, int other) const {
    const bool is_beside =
        placements_[value].stage == placements_[other].stage && graph_[value].op != Op::assign;
    return is_beside ? group_of_[value] : -1;
  }

  /// The first group that reads `group`, other than `except`, or -1.
  [[nodiscard]] int first_reader(int group, int except) const {
    int first = -1;
    for (const int value : groups_[group].members) {
      for (const int user : users_[value]) {
        const int own = group_beside(user, value);
        if (own >= 0 && own != group && own != except &&
            (first < 0 || groups_[own].time < groups_[first].time)) {
          first = own;
        }
      }
    }
    return first;
  }

  /// The groups that `group` reads, the latest first.
  [[nodiscard]] std::vector<int> sources_of(int group) const {
    std::vector<int> sources;
    for (const int value : groups_[group].members) {
      for (const int input : graph_[value].inputs) {
        const int own = group_beside(graph_[input].root, value);
        if (own >= 0 && own != group && std::count(sources.begin(), sources.end(), own) == 0) {
          sources.push_back(own);
        }
      }
    }
    std::stable_sort(sources.begin(), sources.end(),
                     [this](int a, int b) { return groups_[a].time > groups_[b].time; });
    return sources;
  }

  bool merge(int from, int into, double time) {
    const std::vector<int>& moving = groups_[from].members;
    const std::vector<int>& staying = groups_[into].members;
    if (!rules_.is_step(moving[0]) || !rules_.is_step(staying[0])) {
      return false;
    }
    std::vector<int> members;
    std::merge(moving.begin(), moving.end(), staying.begin(), staying.end(),
               std::back_inserter(members));
    const std::optional<RowDomain> domain = rules_.domain_of(members);
    if (!domain) {
      return false;
    }
    for (const int value : moving) {
      group_of_[value] = into;
    }
    groups_[from] = {};
    groups_[into] = {std::move(members), *domain, time};
    return true;
  }

  void sink(int value) {
    if (const int reader = first_reader(value, -1); reader >= 0) {
      merge(value, reader, groups_[reader].time);
    }
  }

  bool hoist(int group) {
    if (groups_[group].members.empty() || !rules_.is_step(groups_[group].members[0])) {
      return false;
    }
    const std::vector<int> sources = sources_of(group);
    for (const int source : sources) {
      const int other = source != sources[0] ? sources[0] : sources.size() > 1 ? sources[1] : -1;
      const double ready = other >= 0 ? groups_[other].time : -1;
      const int reader = first_reader(source, group);
      const double needed =
          std::min(reader >= 0 ? groups_[reader].time : never, groups_[group].time);
      const double time =
          ready < groups_[source].time ? groups_[source].time : (ready + needed) / 2;
      if (ready < time && time < needed && merge(source, group, time)) {
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] Use use_of(int value) const { return {value, placements_[value].output_axis()}; }

  [[nodiscard]] Instruction lone(int value) const {
    const Node& node = graph_[value];
    Instruction instruction{node.op, node.attributes, {}, {}, {}};
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      instruction.inputs.push_back({node.inputs[index], placements_[value].input_axis(index)});
    }
    for (int result = 0; result < result_count(graph_, value); ++result) {
      instruction.outputs.push_back(use_of(value + result));
    }
    return instruction;
  }

  /// The number of an input that the step `value` reads, which is added unless it is there.
  int input_for(Instruction& instruction, int value, Use use) const {
    const OpKind kind = kind_of(graph_[value].op);
    const Use shape = kind == OpKind::elementwise ? use_of(value) : use;
    const RowProgram& rows = instruction.rows;
    std::size_t index = rows.has_product() ? rows.steps[0].operands.size() : 0;
    for (; kind != OpKind::product && index < instruction.inputs.size(); ++index) {
      if (instruction.inputs[index] == use && rows.shapes[index].axis == shape.axis &&
          graph_[rows.shapes[index].value].layout.shape == graph_[shape.value].layout.shape) {
        return static_cast<int>(index);
      }
    }
    instruction.inputs.push_back(use);
    instruction.rows.shapes.push_back(shape);
    return static_cast<int>(instruction.inputs.size()) - 1;
  }

  [[nodiscard]] Instruction row_program(const Group& group) const {
    std::vector<int> order = group.members;
    std::stable_partition(order.begin(), order.end(), [this](int value) {
      return kind_of(graph_[value].op) == OpKind::product;
    });
    Instruction instruction{graph_[order[0]].op, graph_[order[0]].attributes, {}, {}, {}};
    RowProgram& rows = instruction.rows;
    rows.size = group.domain.size;
    rows.width = group.domain.width;
    for (const int value : order) {
      const Node& node = graph_[value];
      RowStep step{node.op, {}, node.layout.dtype, rules_.extent_of(value, group.domain), value};
      for (std::size_t index = 0; index < node.inputs.size(); ++index) {
        const auto inner = std::find(order.begin(), order.end(), graph_[node.inputs[index]].root);
        const Use use{node.inputs[index], placements_[value].input_axis(index)};
        step.operands.push_back(inner != order.end() ? ~static_cast<int>(inner - order.begin())
                                                     : input_for(instruction, value, use));
      }
      if (rules_.escapes(value, group.members)) {
        rows.results.push_back(static_cast<int>(rows.steps.size()));
        instruction.outputs.push_back(use_of(value));
      }
      rows.steps.push_back(step);
    }
    return instruction;
  }

  const Graph& graph_;
  const std::vector<Placement>& placements_;
  std::vector<std::vector<int>> users_;
  RowGroups rules_;
  std::vector<Group> groups_;  // By the value that began each.
  std::vector<int> group_of_;
};

}  // namespace

void fuse(Program& program, const std::vector<bool>& live, FusionLimits limits) {
  list_if_asked("split by rows", program);
  program.stages = Fuser(program, live, limits).stages();
  list_if_asked("fuse", program);
}

}  // namespace tensorlite::detail
