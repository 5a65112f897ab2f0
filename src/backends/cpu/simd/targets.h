#pragma once

// Comes before Highway's headers in every file that is compiled once per instruction set.

// Its checks would call into its compiled part, which is not linked.
#define HWY_IS_DEBUG_BUILD 0
// Its emulated vectors divide by 0 to give 0, so the plain kernels are its scalar ones.
#define HWY_BROKEN_EMU128 1
#if defined(TENSORLITE_ONLY_AVX512)
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_SCALAR))
#elif defined(TENSORLITE_ONLY_AVX2)
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_SCALAR))
#elif defined(__x86_64__)
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_SCALAR))
#else
// The baseline alone, whatever this version of Highway calls it. SVE has no fixed width.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "backends/cpu/isa.h"
#include "backends/cpu/simd/simd.h"
#include "core/memory.h"

namespace tensorlite::detail::cpu {

/// `by_isa` is in the order of Isa, with null for a set that the compiler's baseline surpasses.
template <class Function>
[[nodiscard]] Function* pick(const std::array<Function*, 4>& by_isa) {
  Function* const chosen = by_isa[static_cast<std::size_t>(isa())];
  return chosen != nullptr ? chosen : by_isa[0];
}

}  // namespace tensorlite::detail::cpu

/// The version of `function` for the instruction set in use.
#define TENSORLITE_FOR_ISA(function)                                                         \
  pick<decltype(HWY_STATIC_DISPATCH(function))>(                                             \
      {&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_SSE4(function), HWY_CHOOSE_AVX2(function), \
       HWY_CHOOSE_AVX3(function)})
