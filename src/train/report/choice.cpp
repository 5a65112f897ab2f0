#include "train/report/choice.h"

#include <tensorlite/core/creation.h>

#include "core/tensor_impl.h"

namespace tensorlite::detail {

std::function<double()>& trial_clock() {
  thread_local std::function<double()> clock;
  return clock;
}

void save_choice(const Trainer& trainer, StateDict& tensors) {
  const TrainerReport report = trainer.report();
  if (!report.choice.empty() && is_gpu(report.devices[0])) {
    tensors[choice_name] = full({}, std::ssize(report.devices), int64);
  }
}

void keep_choice(Trainer& trainer, const StateDict& tensors) {
  if (tensors.contains(choice_name)) {
    trainer.keep_hardware(tensors.at(choice_name).item<std::int64_t>());
  }
}

}  // namespace tensorlite::detail
