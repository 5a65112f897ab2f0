#include "nn/mode.h"

#include <algorithm>

#include "core/journal.h"

namespace tensorlite::detail {
namespace {

ModuleMode& mode_to_change(const MemberList::Part& part) {
  if (this_thread.journal != nullptr) {
    this_thread.journal->on_restore([mode = part.mode(), old = *part.mode()] { *mode = old; });
  }
  return *part.mode();
}

}  // namespace

bool ModeScope::overrides(const ModuleMode& mode) const {
  if (std::ranges::count(left_alone_, &mode) > 0) {
    return false;
  }
  // An `eval()` from the model's own height or above was one of the whole model.
  const bool is_listed = std::ranges::any_of(model_->parts, [&](const MemberList::Part& part) {
    return part.mode().get() == &mode && (!training_ || mode.eval_height >= part.depth);
  });
  return is_listed || (holds_ && holds_(mode));
}

bool ModeScope::is_training(const ModuleMode& mode) {
  if (mode.frozen) {
    return false;
  }
  for (const ModeScope* scope = current_; scope != nullptr; scope = scope->outer_) {
    // Looking further is needless unless this or an outer scope could change the answer.
    const bool matters = scope->training_ != mode.training || scope->outer_ != nullptr;
    if (matters && scope->overrides(mode)) {
      return scope->training_;
    }
  }
  return mode.training;
}

void ModeScope::leave_alone(const ModuleMode& mode) {
  for (ModeScope* scope = current_; scope != nullptr; scope = scope->outer_) {
    scope->left_alone_.push_back(&mode);
  }
}

bool ModuleCore::is_in_training_mode() const { return ModeScope::is_training(*mode_); }

void MemberList::train(bool training) const {
  for (const Part& part : parts) {
    ModuleMode& mode = mode_to_change(part);
    mode.eval_height = mode.training ? part.depth : std::min(mode.eval_height, part.depth);
    mode.training = training;
    ModeScope::leave_alone(mode);
  }
}

void MemberList::freeze(bool frozen) const {
  set_requires_grad(!frozen);
  for (const Part& part : parts) {
    mode_to_change(part).frozen = frozen;
  }
}

}  // namespace tensorlite::detail
