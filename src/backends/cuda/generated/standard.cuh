#pragma once

// NVRTC has no standard library. This stands in for the few of its headers that kernels include.

namespace std {

using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
using uintptr_t = uint64_t;
using size_t = decltype(sizeof 0);
enum class byte : unsigned char {};

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class A>
inline constexpr bool is_same_v<A, A> = true;
template <class T>
inline constexpr bool is_floating_point_v = is_same_v<T, float> || is_same_v<T, double>;
template <class T>
inline constexpr bool is_integral_v = is_same_v<T, int64_t>;

template <bool Condition, class A, class B>
struct conditional {
  using type = A;
};
template <class A, class B>
struct conditional<false, A, B> {
  using type = B;
};
template <bool Condition, class A, class B>
using conditional_t = typename conditional<Condition, A, B>::type;

using ::abs, ::atan, ::ceil, ::copysign, ::cos, ::erf, ::erfc, ::exp, ::expm1, ::floor, ::fmod,
    ::isnan, ::log, ::log1p, ::nearbyint, ::pow, ::round, ::sin, ::sqrt, ::tan, ::tanh;

}  // namespace std
