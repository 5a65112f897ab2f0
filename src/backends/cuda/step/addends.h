#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorlite::detail::cuda {

/// A contiguous array, or the sum of several that tiles computed and nobody has added yet.
struct Addends {
  std::byte* data = nullptr;
  int count = 1;
  std::int64_t spacing = 0;  // In bytes.

  friend bool operator==(const Addends&, const Addends&) = default;
};

}  // namespace tensorlite::detail::cuda
