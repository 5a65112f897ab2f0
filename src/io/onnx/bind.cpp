#include "core/fail.h"
#include "io/onnx/operators/operator.h"
#include "io/onnx/plan.h"
#include "io/utf8.h"

namespace tensorlite::detail::onnx {
namespace {

/// A later one may give an operator another meaning.
constexpr std::int64_t newest_operator_set = 26;

template <class T>
const T& only(const std::vector<T>& values, std::string_view name) {
  if (values.size() != 1) {
    fail("the attribute '{}' is of another type than its operator takes", name);
  }
  return values[0];
}

void drop_unneeded(Plan& plan) {
  std::vector<bool> is_read(plan.slots.size());
  for (const int output : plan.outputs) {
    is_read[output] = true;
  }
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    for (int& output : step->outputs) {
      output = is_read[output] ? output : absent;
    }
    if (std::ranges::count(step->outputs, absent) == std::ssize(step->outputs)) {
      step->outputs.clear();
      continue;
    }
    for (const int input : step->inputs) {
      if (input != absent && !is_read[input]) {
        is_read[input] = true;
        step->last_uses.push_back(input);
      }
    }
  }
  std::erase_if(plan.steps, [](const Step& step) { return step.outputs.empty(); });
  for (Slot& slot : plan.slots) {
    slot.maker = absent;
  }
}

/// `allowed` is as Operator::attributes has it.
void check_attribute(const Step& step, const Attribute& attribute, std::string_view allowed,
                     Lacks& lacks) {
  const std::string padded = text(" {} ", allowed);
  const std::size_t limited = padded.find(text(" {}=", attribute.name));
  if (limited == std::string::npos) {
    if (padded.find(text(" {} ", attribute.name)) == std::string::npos) {
      lacks.insert(text("{}'s attribute {}", step.type, shown(attribute.name)));
    }
    return;
  }
  const std::size_t first = padded.find('=', limited) + 1;
  const std::string choices = text("|{}|", padded.substr(first, padded.find(' ', first) - first));
  const std::string value = attribute.texts.empty()
                                ? std::to_string(step.integer(attribute.name, 0))
                                : attribute.texts[0];
  if (choices.find(text("|{}|", value)) == std::string::npos) {
    lacks.insert(text("{} with {} = {}", step.type, attribute.name, shown(value)));
  }
}

void check(const Plan& plan, const Step& step, Lacks& lacks) {
  if (step.op == nullptr) {
    lacks.insert(lack_of_operator(step.type));
    return;
  }
  if (step.operator_set < step.op->since || step.operator_set > newest_operator_set) {
    lacks.insert(
        step.operator_set > newest_operator_set
            ? text("operator set {} (export with 13 to {})", step.operator_set, newest_operator_set)
            : text("{} of operator set {}", step.type, step.operator_set));
  }
  for (const AttributePtr& attribute : step.attributes) {
    check_attribute(step, *attribute, step.op->attributes, lacks);
  }
  for (std::size_t index = 0; index < step.inputs.size(); ++index) {
    if (step.inputs[index] != absent && step.op->kind_of_input(index) == Operator::none) {
      lacks.insert(text("{}'s input number {}", step.type, index + 1));
    }
  }
  for (std::size_t index = step.op->outputs; index < step.outputs.size(); ++index) {
    if (step.gives(index)) {
      lacks.insert(text("{}'s output number {}", step.type, index + 1));
    }
  }
  if (const std::string lack = step.op->lacks != nullptr ? step.op->lacks(plan, step) : "";
      !lack.empty()) {
    lacks.insert(text("{} {}", step.type, lack));
  }
}

bool is_fixed(const Plan& plan, const Step& step) {
  for (int branch = step.branch; branch != absent; branch = plan.branches[branch].outer) {
    if (!plan.slots[plan.branches[branch].condition].is_fixed()) {
      return false;
    }
  }
  for (std::size_t index = 0; index < step.inputs.size(); ++index) {
    if (step.inputs[index] != absent && !plan.slots[step.inputs[index]].is_fixed() &&
        step.op->kind_of_input(index) != Operator::probed) {
      return false;
    }
  }
  return !step.op->follows_mode;
}

void refuse(const Lacks& lacks) {
  constexpr int most_listed = 200;
  std::string listed;
  int count = 0;
  for (const std::string& lack : lacks) {
    listed += ++count <= most_listed     ? "\n  " + lack
              : count == most_listed + 1 ? "\n  and more"
                                         : "";
  }
  fail("it needs what tensorlite lacks. Export the model without the following:{}", listed);
}

}  // namespace

std::string lack_of_operator(std::string_view type) {
  const bool draws = type.starts_with("Random") || type == "Bernoulli";
  return text("the operator {}{}", type,
              draws ? " (which could not follow the mode: turn off stochastic depth and Dropout2d)"
              : type == "Loop" ? " (for an EmbeddingBag, use an Embedding and a mean)"
                               : "");
}

const Attribute* Step::attribute(std::string_view wanted) const {
  const auto found = std::ranges::find(attributes, wanted, &Attribute::name);
  return found != attributes.end() ? found->get() : nullptr;
}

std::int64_t Step::integer(std::string_view wanted, std::int64_t otherwise) const {
  const Attribute* const found = attribute(wanted);
  return found != nullptr ? only(found->integers, wanted) : otherwise;
}

double Step::real(std::string_view wanted, double otherwise) const {
  const Attribute* const found = attribute(wanted);
  return found != nullptr ? only(found->reals, wanted) : otherwise;
}

std::string_view Step::word(std::string_view wanted, std::string_view otherwise) const {
  const Attribute* const found = attribute(wanted);
  return found != nullptr ? only(found->texts, wanted) : otherwise;
}

Shape Step::list(std::string_view wanted) const {
  const Attribute* const found = attribute(wanted);
  return found != nullptr ? Shape(found->integers) : Shape();
}

void bind(Plan& plan) {
  drop_unneeded(plan);
  for (Step& step : plan.steps) {
    step.op = find_operator(step.type);
    check(plan, step, plan.lacks);
    step.is_fixed = step.op != nullptr && is_fixed(plan, step);
    for (const int output : step.outputs) {
      if (output != absent && step.is_fixed) {
        plan.slots[output].kind = Slot::Kind::fixed;
      }
    }
  }
  if (!plan.lacks.empty()) {
    refuse(plan.lacks);
  }
  for (std::size_t index = 0; index < plan.slots.size(); ++index) {
    if (Slot& slot = plan.slots[index]; slot.kind == Slot::Kind::stored && !slot.is_fixed()) {
      slot.weight = static_cast<int>(plan.weights.size());
      plan.weights.push_back(static_cast<int>(index));
    }
  }
}

}  // namespace tensorlite::detail::onnx
