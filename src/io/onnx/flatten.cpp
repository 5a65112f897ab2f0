#include <tensorlite/core/creation.h>

#include <unordered_map>

#include "core/fail.h"
#include "io/limits.h"
#include "io/onnx/operators/operator.h"
#include "io/onnx/plan.h"
#include "io/utf8.h"

namespace tensorlite::detail::onnx {
namespace {

/// What a graph or a function's body can refer to.
struct Scope {
  const Scope* outer = nullptr;
  std::int64_t operator_set = 0;
  int branch = absent;
  int depth = 0;
  const std::vector<AttributePtr>* arguments = nullptr;
  std::unordered_map<std::string_view, int> names{};

  [[nodiscard]] int find(std::string_view name) const {
    if (const auto found = names.find(name); found != names.end()) {
      return found->second;
    }
    if (outer == nullptr && !name.empty()) {
      fail(
          "the value {} is read before any node makes it: the graph has a cycle, or its nodes are "
          "out of order. Export it again.",
          shown(name));
    }
    return outer != nullptr ? outer->find(name) : absent;
  }
  void define(std::string_view name, int slot) {
    if (!name.empty() && !names.emplace(name, slot).second) {
      fail("two values are named {}. The file is damaged; export it again.", shown(name));
    }
  }
};

/// Undefined for one that holds text or a sparse tensor.
Tensor value_of_constant(const Attribute& a) {
  const bool is_list = a.name.ends_with('s');
  const Tensor values = a.name == "value"                   ? a.tensor
                        : a.name.starts_with("value_int")   ? tensor(a.integers)
                        : a.name.starts_with("value_float") ? tensor(a.reals)
                                                            : Tensor();
  return values.defined() && a.name != "value" && !is_list ? values.reshape({}) : values;
}

class Flattener {
 public:
  explicit Flattener(const File& file) : file_(file), spare_bytes_(file.tensor_bytes) {}

  Plan run() && {
    plan_.lacks = file_.lacks;
    Scope scope{nullptr, file_.operator_set};
    std::set<std::string_view> stored;
    for (const Initializer& initializer : file_.graph.initializers) {
      stored.insert(initializer.name);
    }
    for (const Declared& input : file_.graph.inputs) {
      if (!stored.contains(input.name)) {
        note_type(input, "the input");
        plan_.inputs.push_back(input);
        scope.define(input.name, add_slot({Slot::Kind::input, input.name}));
      }
    }
    plan_.outputs = add_graph(file_.graph, scope);
    for (const Declared& output : file_.graph.outputs) {
      note_type(output, "the output");
      plan_.output_names.push_back(output.name);
    }
    if (std::ranges::count(plan_.outputs, absent) > 0) {
      fail("one of its outputs has no value. The file is damaged; export it again.");
    }
    return std::move(plan_);
  }

 private:
  void note_type(const Declared& value, std::string_view kind) {
    if (!dtype_for(value.type)) {
      plan_.lacks.insert(text("{} {}, which is {}", kind, shown(value.name),
                              value.type == 0 ? "no tensor" : "of type " + type_name(value.type)));
    }
  }

  /// Counts a name by its length, as a function's are looked up again at every call.
  const std::string& counted(const std::string& name) {
    count_.add(std::ssize(name) / 256);
    return name;
  }

  /// For the body of a Loop or a Scan, so that one refusal lists all that has to go.
  void note_lacks_within(const AttributePtr& attribute) {
    for (std::size_t at = 0; attribute->graph && at < attribute->graph->nodes.size(); ++at) {
      const FileNode& node = attribute->graph->nodes[at];
      count_.add(1 + std::ssize(node.attributes));
      if (find_operator(counted(node.type)) == nullptr && node.type != "Constant" &&
          !file_.functions.contains(node.type)) {
        plan_.lacks.insert(lack_of_operator(escaped(node.type, 200)));
      }
      for (const AttributePtr& inner : node.attributes) {
        note_lacks_within(inner);
      }
    }
  }

  int add_slot(Slot slot) {
    count_.add();
    plan_.slots.push_back(std::move(slot));
    return static_cast<int>(plan_.slots.size()) - 1;
  }

  int add_stored(const std::string& name, const Tensor& values, Role role) {
    return add_slot({Slot::Kind::stored, name, absent, values, role});
  }

  std::vector<int> add_graph(const FileGraph& graph, Scope& scope) {
    require_shallow(scope.depth);
    for (const Initializer& each : graph.initializers) {
      scope.define(counted(each.name), add_stored(each.name, each.values, each.role));
    }
    for (const FileNode& node : graph.nodes) {
      add_node(node, scope);
    }
    std::vector<int> outputs;
    for (const Declared& output : graph.outputs) {
      count_.add();
      outputs.push_back(scope.find(counted(output.name)));
    }
    return outputs;
  }

  /// The node with its names and its references to a caller's attributes resolved.
  Step resolved(const FileNode& node, const Scope& scope) {
    count_.add();
    const std::string& name =
        node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    Step step{escaped(node.type, 200), escaped(name, 200), {}, {}, {},
              scope.operator_set,      scope.branch};
    for (const std::string& input : node.inputs) {
      count_.add();
      step.inputs.push_back(scope.find(counted(input)));
    }
    for (const AttributePtr& attribute : node.attributes) {
      count_.add();
      if (attribute->reference.empty()) {
        step.attributes.push_back(attribute);
      } else if (scope.arguments != nullptr) {
        add_argument(step, *attribute, *scope.arguments);
      }
    }
    return step;
  }

  void add_argument(Step& step, const Attribute& wanted, const std::vector<AttributePtr>& given) {
    for (const AttributePtr& argument : given) {
      count_.add();
      if (argument->name == counted(wanted.reference)) {
        count_.add(std::ssize(argument->integers) + std::ssize(argument->reals));
        const auto own = std::make_shared<Attribute>(*argument);
        own->name = counted(wanted.name);
        step.attributes.push_back(own);
        return;
      }
    }
  }

  std::vector<int> add_step(Step step, const FileNode& node) {
    for (const std::string& output : node.outputs) {
      step.outputs.push_back(add_slot(
          {Slot::Kind::computed, escaped(output, 200), static_cast<int>(plan_.steps.size())}));
    }
    return plan_.steps.emplace_back(std::move(step)).outputs;
  }

  std::vector<int> add_call(const FileFunction& function, Step call, const Scope& caller) {
    for (const AttributePtr& attribute : function.defaults) {
      count_.add();
      call.attributes.push_back(attribute);
    }
    Scope scope{nullptr, function.operator_set, caller.branch, caller.depth + 1, &call.attributes};
    for (std::size_t index = 0; index < function.body.inputs.size(); ++index) {
      count_.add();
      scope.define(counted(function.body.inputs[index].name), call.input(index));
    }
    return add_graph(function.body, scope);
  }

  /// Both branches, and then a step that takes the outputs of the one that has run.
  std::vector<int> add_if(Step step, const FileNode& node, const Scope& scope) {
    step.inputs.resize(1, absent);
    for (const bool wanted : {true, false}) {
      const Attribute* const body = step.attribute(wanted ? "then_branch" : "else_branch");
      if (step.inputs[0] == absent || body == nullptr || !body->graph ||
          body->graph->outputs.size() != node.outputs.size()) {
        fail("the If {} lacks its condition or a branch. The file is damaged.", shown(step.name));
      }
      Scope inner{&scope, scope.operator_set, static_cast<int>(plan_.branches.size()),
                  scope.depth + 1, scope.arguments};
      plan_.branches.push_back({scope.branch, step.inputs[0], wanted});
      const std::vector<int> outputs = add_graph(*body->graph, inner);
      step.inputs.insert(step.inputs.end(), outputs.begin(), outputs.end());
    }
    return add_step(std::move(step), node);
  }

  /// PyTorch's older exporter stores weights that happen to be equal once, and names the others
  /// through such nodes. They have to be trained apart.
  [[nodiscard]] bool is_second_weight(const FileNode& node, const Step& step) const {
    if (step.type != "Identity" || !node.name.starts_with("Identity_") || step.input(0) == absent ||
        node.outputs.size() != 1) {
      return false;
    }
    const Slot& first = plan_.slots[step.inputs[0]];
    return first.values.defined() && first.role == Role::unknown;
  }

  std::vector<int> outputs_of(const FileNode& node, const Scope& scope) {
    Step step = resolved(node, scope);
    if (const auto function = file_.functions.find(counted(node.type));
        function != file_.functions.end()) {
      return add_call(function->second, std::move(step), scope);
    }
    if (step.type == "If") {
      return add_if(std::move(step), node, scope);
    }
    if (step.type == "Constant" && step.attributes.size() == 1) {
      count_.add(std::ssize(step.attributes[0]->integers) + std::ssize(step.attributes[0]->reals));
      const Tensor values = value_of_constant(*step.attributes[0]);
      if (!values.defined() && step.attributes[0]->name != "value") {
        plan_.lacks.insert("Constant's attribute " + shown(step.attributes[0]->name));
      }
      return {add_stored(step.name, values, Role::constant)};
    }
    if (is_second_weight(node, step)) {
      const Tensor values = plan_.slots[step.inputs[0]].values;
      if ((spare_bytes_ -= values.numel() * element_size(values.dtype())) < -free_unpacked_bytes) {
        fail("it repeats its weights to over twice their size. Export it again.");
      }
      return {add_stored(escaped(node.outputs[0], 200), values.clone(), Role::unknown)};
    }
    for (const AttributePtr& attribute : step.attributes) {
      note_lacks_within(attribute);
    }
    return add_step(std::move(step), node);
  }

  void add_node(const FileNode& node, Scope& scope) {
    const std::vector<int> outputs = outputs_of(node, scope);
    for (std::size_t index = 0; index < std::min(outputs.size(), node.outputs.size()); ++index) {
      scope.define(counted(node.outputs[index]), outputs[index]);
    }
  }

  const File& file_;
  std::int64_t spare_bytes_;
  Plan plan_;
  PartCount count_;
};

}  // namespace

Plan flatten(const File& file) { return Flattener(file).run(); }

}  // namespace tensorlite::detail::onnx
