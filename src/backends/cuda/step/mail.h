#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cuda/fault.h"

namespace tensorlite::detail::cuda {

/// The one argument of a graph that changes between launches. Being an argument, it is copied when
/// the launch is queued, so the host can run any number of steps ahead.
///
/// `words` holds copies to make, each as: to, from, bytes. Where `from` is 0, the values follow.
template <std::size_t Words>
struct BasicMail {
  Status* status = nullptr;
  std::int64_t step = -1;  // Negative for a kernel that is not the first of its run.
  std::int64_t used = 0;
  const Status* upstream = nullptr;  // Of the eager ops that made an input. Its fault is the run's.
  std::uint64_t words[Words] = {};
};

/// Any shorter one is the start of this. An argument may take 4 KiB.
using Mail = BasicMail<500>;

}  // namespace tensorlite::detail::cuda
