#include "train/report/choice.h"

#include <tensorlite/train/trainer.h>

namespace tensorlite {

std::function<double()>& detail::trial_clock() {
  thread_local std::function<double()> clock;
  return clock;
}

std::int64_t TrainerReport::chosen_gpus() const {
  return is_on_gpus() && !choice.empty() ? std::ssize(devices) : 0;
}

}  // namespace tensorlite
