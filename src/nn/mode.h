#pragma once

#include <tensorlite/nn/module.h>

#include <functional>
#include <vector>

#include "core/thread_state.h"

namespace tensorlite::detail {

struct ModuleMode {
  bool training = true;
  bool frozen = false;
  /// Out of training: how many levels above it is the nearest module whose `eval()` reached it.
  int eval_height = 0;
};

/// While it lives, a trainer's own model is in the given mode for this thread. Other modules keep
/// theirs, and so does any whose `train()` or `eval()` is called meanwhile.
class ModeScope {
 public:
  /// For evaluation, `holds` tells whether a module that `model` does not list lies within it.
  ModeScope(bool training, const MemberList& model,
            std::function<bool(const ModuleMode&)> holds = {})
      : training_(training), model_(&model), holds_(std::move(holds)) {}

  [[nodiscard]] static bool is_training(const ModuleMode& mode);
  /// Says that the user has set `mode`.
  static void leave_alone(const ModuleMode& mode);

 private:
  [[nodiscard]] bool overrides(const ModuleMode& mode) const;

  static constinit inline thread_local ModeScope* current_ = nullptr;

  bool training_;
  const MemberList* model_;
  std::function<bool(const ModuleMode&)> holds_;
  std::vector<const ModuleMode*> left_alone_;
  ModeScope* outer_ = current_;
  Override<ModeScope*> installed_{current_, this};
};

}  // namespace tensorlite::detail
