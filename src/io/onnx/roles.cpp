// Which initializers are trained. ONNX does not say, so unless the exporter has left a note, that
// follows from how each is used.

#include <tensorlite/core/ops.h>

#include "io/onnx/operators/operator.h"
#include "io/onnx/plan.h"

namespace tensorlite::detail::onnx {
namespace {

struct Uses {
  bool as_weight = false;
  bool as_statistic = false;
  bool as_setting = false;
};

/// As "val_12", "onnx::Add_7", "/layer/Constant_output_0" and "305".
bool is_generated(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  return stem.empty() || name.starts_with("onnx::") || name.starts_with('/') ||
         (stem != name && (stem == "val_" || stem.starts_with("const") ||
                           stem.find("onstant") != std::string_view::npos));
}

Role role_of(const Slot& slot, Uses uses) {
  if (!slot.values.defined() || !is_floating(slot.values.dtype())) {
    return Role::constant;
  }
  if (uses.as_statistic) {
    return Role::buffer;
  }
  if (slot.role != Role::unknown) {
    return slot.role;
  }
  if (uses.as_setting) {
    return Role::constant;
  }
  if (uses.as_weight || slot.name.ends_with("weight") || slot.name.ends_with(".bias")) {
    return slot.values.dim() > 2 && !uses.as_weight && slot.name.ends_with(".bias")
               ? Role::constant  // GPT-2 calls its causal mask that.
               : Role::parameter;
  }
  // Masks hold huge numbers or infinities.
  const bool may_be_learnt = slot.values.numel() > 1 && !is_generated(slot.name) &&
                             all(abs(slot.values) < 1e4).item<bool>();
  return may_be_learnt ? Role::parameter : Role::constant;
}

}  // namespace

void assign_roles(Plan& plan) {
  std::vector<Uses> uses(plan.slots.size());
  // Backwards, so that a use reaches a weight through its transposes and casts.
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    const Operator* const op = find_operator(step->type);
    for (std::size_t index = 0; op != nullptr && index < step->inputs.size(); ++index) {
      if (step->inputs[index] == absent) {
        continue;
      }
      const char kind = op->kind_of_input(index);
      const Uses later =
          kind == Operator::passed && step->gives(0) ? uses[step->outputs[0]] : Uses();
      Uses& own = uses[step->inputs[index]];
      own.as_weight = own.as_weight || kind == Operator::weight || later.as_weight;
      own.as_statistic = own.as_statistic || kind == Operator::statistic || later.as_statistic;
      own.as_setting = own.as_setting || kind == Operator::setting || later.as_setting;
    }
  }
  for (std::size_t index = 0; index < plan.slots.size(); ++index) {
    if (Slot& slot = plan.slots[index]; slot.kind == Slot::Kind::stored) {
      slot.role = role_of(slot, uses[index]);
    }
  }
}

}  // namespace tensorlite::detail::onnx
