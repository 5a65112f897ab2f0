#pragma once

#include "core/fail.h"

namespace tensorlite::detail {

/// `index`, if it is below `size` and not negative.
inline std::int64_t checked_index(std::string_view op, std::int64_t index, std::int64_t size) {
  if (index < 0 || index >= size) {
    fail(
        "{}: the index or class label {} is out of range for an axis of size {}. Use values from 0 "
        "to {}.{}",
        op, index, size, size - 1,
        index < 0 ? " If it marks a missing label, give it to the loss as ignore_index." : "");
  }
  return index;
}

}  // namespace tensorlite::detail
