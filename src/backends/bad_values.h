#pragma once

// The errors that kernels find in the values, worded alike on every device.

#include "core/index_check.h"
#include "core/ops/op.h"

namespace tensorlite::detail {

/// The functions by which a user knows an op that takes indices.
[[nodiscard]] constexpr std::string_view indexing_name(Op op) {
  return op == Op::gather        ? "gather, cross_entropy or nll_loss"
         : op == Op::scatter_add ? "scatter_add or one_hot"
                                 : "embedding or index_select";
}

[[noreturn]] inline void fail_divided_by_zero(std::int64_t dividend) {
  fail("floor_divide or remainder: the integer {} is divided by 0. Mask that divisor out.",
       dividend);
}

[[noreturn]] inline void fail_negative_power(std::int64_t base, std::int64_t exponent) {
  fail("pow: the integer {} is raised to {}, which gives no integer. Convert it with to(float32).",
       base, exponent);
}

}  // namespace tensorlite::detail
