#pragma once

#include <tensorlite/core/row_rule.h>

#include "core/dispatch.h"

namespace tensorlite::test {

/// Runs `kernel` on `x` in the middle of a step's program, as the library's own kernels do. A
/// HostOp would end the program there.
inline Tensor recorded_kernel(const Tensor& x, RowRule rows, detail::HostKernel kernel) {
  detail::Attributes attributes{0, static_cast<std::int64_t>(rows), 0,
                                static_cast<std::int64_t>(x.dtype())};
  for (const std::int64_t size : x.shape()) {
    attributes.push_back(size);
  }
  return detail::apply(detail::Op::host, std::array{x}, attributes,
                       std::make_shared<const detail::HostKernel>(std::move(kernel)));
}

}  // namespace tensorlite::test
