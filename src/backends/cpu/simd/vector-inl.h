// Helpers for the code of one instruction set. Included once for each, so it has no plain guard.
#if defined(TENSORLITE_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORLITE_VECTOR_INL_H
#undef TENSORLITE_VECTOR_INL_H
#else
#define TENSORLITE_VECTOR_INL_H
#endif

#include "backends/cpu/simd/targets.h"
// Highway reads the settings above.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats floats;
inline constexpr std::int64_t lanes = hn::MaxLanes(floats);
inline constexpr bool has_masked_memory = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

HWY_INLINE Vector splat(float value) { return hn::Set(floats, value); }
HWY_INLINE Vector zero() { return hn::Zero(floats); }
HWY_INLINE float sum_of(Vector v) { return hn::GetLane(hn::SumOfLanes(floats, v)); }

/// Loads `count` values, at most a vector's worth, and zeros after them. Reads nothing beyond.
template <class T>
HWY_INLINE auto load(const T* from, std::int64_t count = hn::MaxLanes(hn::ScalableTag<T>())) {
  constexpr hn::ScalableTag<T> tag;
  if (count >= static_cast<std::int64_t>(hn::MaxLanes(tag))) {
    return hn::LoadU(tag, from);
  }
  if constexpr (has_masked_memory) {
    return hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
  } else {
    std::array<T, hn::MaxLanes(tag)> values{};
    std::copy_n(from, count, values.begin());
    return hn::LoadU(tag, values.data());
  }
}

template <class V, class T>
HWY_INLINE void store(V v, T* to, std::int64_t count = hn::MaxLanes(hn::ScalableTag<T>())) {
  constexpr hn::ScalableTag<T> tag;
  if (count >= static_cast<std::int64_t>(hn::MaxLanes(tag))) {
    hn::StoreU(v, tag, to);
#if HWY_TARGET == HWY_AVX2
  } else if constexpr (std::is_same_v<T, float>) {
    // In pieces, as a masked store takes AMD's cores as long as 24 multiplications.
    constexpr hn::FixedTag<float, 4> half;
    auto rest = hn::LowerHalf(half, v);
    if ((count & 4) != 0) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, v);
    }
    if ((count & 2) != 0) {
      constexpr hn::FixedTag<float, 2> quarter;
      hn::StoreU(hn::LowerHalf(quarter, rest), quarter, to + (count & 4));
      rest = hn::Shuffle1032(rest);
    }
    if ((count & 1) != 0) {
      to[count - 1] = hn::GetLane(rest);
    }
#endif
  } else if constexpr (has_masked_memory) {
    hn::BlendedStore(v, hn::FirstN(tag, count), tag, to);
  } else {
    std::array<T, hn::MaxLanes(tag)> values{};
    hn::StoreU(v, tag, values.data());
    std::copy_n(values.begin(), count, to);
  }
}

/// Calls `body(index, count)` for each vector of `size` elements of `T`; the last may be short.
template <class T = float, class Body>
HWY_INLINE void for_vectors(std::int64_t size, Body body) {
  constexpr auto width = static_cast<std::int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));
  std::int64_t index = 0;
  for (; index + width <= size; index += width) {
    body(index, width);
  }
  if (index < size) {
    body(index, size - index);
  }
}

/// Hides where a pointer comes from. The compiler would otherwise address through its parts, which
/// takes registers from the sums, and on Intel's cores an extra slot for each multiplication.
HWY_INLINE const float* opaque(const float* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

/// NaN stays NaN.
HWY_INLINE Vector relu(Vector x) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return hn::Max(zero(), x);  // These give their second operand if either is NaN.
#else
  return hn::IfThenZeroElse(hn::Lt(x, zero()), x);
#endif
}

HWY_INLINE Vector gate(Vector x, Vector y) { return hn::IfThenElseZero(hn::Gt(y, zero()), x); }

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
