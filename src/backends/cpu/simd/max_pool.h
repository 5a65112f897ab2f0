#pragma once

#include "core/ops/windows.h"

namespace tensorlite::detail::cpu::simd {

// Each takes one image, with its channels last. A window's largest is its first NaN if it has one,
// and otherwise the first of its greatest values.

/// Gives each window's largest, or with `values` the one of those that lies in its place.
template <class T>
void max_pool(const Window& window, std::int64_t channels, const T* x, const T* values, T* out);

/// Adds each of `gradient` to `out` in the place of its window's largest.
template <class T>
void max_pool_back(const Window& window, std::int64_t channels, const T* x, const T* gradient,
                   T* out);

}  // namespace tensorlite::detail::cpu::simd
