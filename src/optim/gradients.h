#pragma once

// What is done to gradients between a step and its update. A trainer and a server both do it here,
// and so alike.

#include "core/tensor_impl.h"

namespace tensorlite::detail {

/// How a step's gradients join those that have been accumulated.
struct Portion {
  double divisor = 1;  // They are divided by this, and added.
  bool is_due = true;  // The update then follows, from the sum times `scale`.
  double scale = 1;
};

/// A copy with its parts added and, on the host, with each of its rows once and in order.
[[nodiscard]] Gradient summed(const Gradient& gradient);
/// Its parts or, if it has none, its values as one part in `room`.
[[nodiscard]] std::span<const Part> parts_of(const Gradient& gradient, Part& room);
/// For one without parts.
[[nodiscard]] bool is_finite(const Gradient& gradient);
/// `earlier` with this `portion` of `more`, for a parameter of `shape`. Either may have no values.
[[nodiscard]] Gradient joined(const Gradient& earlier, const Gradient& more, const Portion& portion,
                              const Shape& shape);

}  // namespace tensorlite::detail
