#pragma once

#include "core/fail.h"

namespace tensorlite::detail {

enum class NotFinite : std::uint8_t { nan_loss, infinite_loss, gradient };

[[noreturn]] inline void fail_not_finite(NotFinite what, std::int64_t step,
                                         std::string_view culprit = "a gradient") {
  fail(
      "Trainer: {} is {} at step {}, so nothing was updated. Look for NaN or inf in the batch, or "
      "lower the learning rate.",
      what == NotFinite::gradient ? culprit : "the loss",
      what == NotFinite::gradient   ? "not finite"
      : what == NotFinite::nan_loss ? "NaN"
                                    : "infinite",
      step);
}

}  // namespace tensorlite::detail
