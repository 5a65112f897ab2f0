#pragma once

// Images between the [rows, channels, ...] of users and the [rows, ..., channels] of the kernels.

#include "core/dispatch.h"

namespace tensorlite::detail {

[[nodiscard]] inline Attributes channels_to_back_order(std::int64_t rank) {
  Attributes order{0};
  for (std::int64_t axis = 2; axis < rank; ++axis) {
    order.push_back(axis);
  }
  order.push_back(1);
  return order;
}

/// It also gives the place of each axis once the channels are at the back.
[[nodiscard]] inline Attributes channels_to_front_order(std::int64_t rank) {
  Attributes order{0, rank - 1};
  for (std::int64_t axis = 1; axis < rank - 1; ++axis) {
    order.push_back(axis);
  }
  return order;
}

/// A view.
[[nodiscard]] inline Tensor channels_to_back(const Tensor& x) {
  return apply(Op::permute, {x}, channels_to_back_order(x.dim()));
}

/// Row-major, as every op's result is. In a compiled program the copy is made only if it is read.
[[nodiscard]] inline Tensor channels_to_front(const Tensor& x) {
  return apply(Op::permute, {x}, channels_to_front_order(x.dim())).contiguous();
}

}  // namespace tensorlite::detail
