#pragma once

#include <tensorlite/train/profiler.h>

#include <string>
#include <vector>

#include "transformers/support.h"

namespace tensorlite::test {

/// The kernels of one step on one thread, each as its ops joined by "+".
template <class Model, class Loss>
std::vector<std::string> kernels_of(const Model& model, const Loss& loss, const Batch& batch) {
  Trainer trainer(model.clone(), loss, {.strategy = one_thread()});
  trainer.step(batch);
  const Profiler profiler(1);
  trainer.step(batch);
  std::vector<std::string> names;
  for (const OpProfile& op : profiler.ops()) {
    if (!op.name.starts_with("(")) {
      names.push_back(op.name);
    }
  }
  return names;
}

}  // namespace tensorlite::test
