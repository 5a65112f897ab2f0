#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>

namespace tensorlite::detail::cpu {

/// The sizes of a core's data caches, in bytes. They decide speed and never a result.
struct Caches {
  std::int64_t first = 32 << 10;
  std::int64_t second = 512 << 10;
};

/// What the system reports, kept within what a core is known to have to itself.
[[nodiscard]] inline const Caches& caches() {
  static const Caches sizes = [] {
    Caches found;
#ifdef _SC_LEVEL2_CACHE_SIZE
    if (const std::int64_t first = sysconf(_SC_LEVEL1_DCACHE_SIZE); first > 0) {
      found.first = std::clamp<std::int64_t>(first, 32 << 10, 64 << 10);
    }
    if (const std::int64_t second = sysconf(_SC_LEVEL2_CACHE_SIZE); second > 0) {
      found.second = std::clamp<std::int64_t>(second, 256 << 10, 2 << 20);
    }
#endif
    return found;
  }();
  return sizes;
}

}  // namespace tensorlite::detail::cpu
