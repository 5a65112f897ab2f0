#pragma once

// The formulas of `elementwise.def` on one number, for the host and for CUDA: float, double or
// Whole. The CPU's vectors have the same functions in `backends/cpu/simd/lanes-inl.h`.

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/ops/op_list.h"

#ifdef __CUDACC__
#define TENSORLITE_SCALAR __host__ __device__ __forceinline__
#else
#define TENSORLITE_SCALAR inline
#endif

namespace tensorlite::detail::scalar {

/// An int64 that wraps around, as in NumPy and PyTorch. A divisor of 0 or a negative exponent gives
/// a number without meaning: the caller reports those.
struct Whole {
  TENSORLITE_SCALAR Whole(std::int64_t number = 0) : value(number) {}
  [[nodiscard]] TENSORLITE_SCALAR std::uint64_t bits() const { return value; }

  std::int64_t value;
};

TENSORLITE_SCALAR Whole operator+(Whole a, Whole b) { return a.bits() + b.bits(); }
TENSORLITE_SCALAR Whole operator-(Whole a, Whole b) { return a.bits() - b.bits(); }
TENSORLITE_SCALAR Whole operator*(Whole a, Whole b) { return a.bits() * b.bits(); }
TENSORLITE_SCALAR Whole operator-(Whole a) { return 0 - a; }
TENSORLITE_SCALAR bool operator==(Whole a, Whole b) { return a.value == b.value; }
TENSORLITE_SCALAR bool operator<(Whole a, Whole b) { return a.value < b.value; }
TENSORLITE_SCALAR bool operator<=(Whole a, Whole b) { return a.value <= b.value; }
TENSORLITE_SCALAR bool operator>(Whole a, Whole b) { return a.value > b.value; }
TENSORLITE_SCALAR bool is_nan(Whole /*a*/) { return false; }
TENSORLITE_SCALAR Whole abs(Whole a) { return a < 0 ? -a : a; }
TENSORLITE_SCALAR Whole floor(Whole a) { return a; }
TENSORLITE_SCALAR Whole ceil(Whole a) { return a; }
TENSORLITE_SCALAR Whole nearest(Whole a) { return a; }

TENSORLITE_SCALAR Whole floor_remainder(Whole a, Whole b) {
  const std::int64_t rest = b == 0 || b == -1 ? 0 : a.value % b.value;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b.value : rest;
}

TENSORLITE_SCALAR Whole floor_divide(Whole a, Whole b) {
  if (b == 0 || b == -1) {
    return -a;
  }
  return a.value / b.value - (a.value % b.value != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

TENSORLITE_SCALAR Whole pow(Whole base, Whole exponent) {
  Whole result = 1;
  for (std::int64_t rest = exponent.value; rest > 0; rest /= 2, base = base * base) {
    result = rest % 2 == 1 ? result * base : result;
  }
  return result;
}

using std::abs, std::atan, std::ceil, std::cos, std::erf, std::exp, std::expm1, std::floor,
    std::log, std::log1p, std::pow, std::sin, std::sqrt, std::tan, std::tanh;

template <class N>
TENSORLITE_SCALAR bool is_nan(N a) {
  return std::isnan(a);
}

template <class N>
TENSORLITE_SCALAR N select(bool condition, N a, N b) {
  return condition ? a : b;
}

/// In these two, NaN wins.
template <class N>
TENSORLITE_SCALAR N larger(N a, N b) {
  return a > b || is_nan(a) ? a : b;
}

template <class N>
TENSORLITE_SCALAR N smaller(N a, N b) {
  return a < b || is_nan(a) ? a : b;
}

/// The size of `a` with the sign of `b`.
template <class N>
TENSORLITE_SCALAR N with_sign(N a, N b) {
  return std::copysign(a, b);
}

/// Halves go to the even neighbour.
template <class N>
TENSORLITE_SCALAR N nearest(N a) {
  return std::nearbyint(a);
}

template <class N>
TENSORLITE_SCALAR N gaussian(N a) {
  return std::exp(a * a * N(-0.5));
}

template <class N>
TENSORLITE_SCALAR N normal_cdf(N a) {
  return std::erfc(a * N(-0.7071067811865476)) / 2;
}

template <class N>
TENSORLITE_SCALAR N floor_remainder(N a, N b) {
  const N rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class N>
TENSORLITE_SCALAR N floor_divide(N a, N b) {
  const N rest = std::fmod(a, b);  // Exact, unlike a / b.
  return b == 0 ? a / b : std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
}

/// The values of the `numbers` of a declaration.
struct Numbers {
  static constexpr bool any = true;
  static constexpr bool real = false;
};

/// Each formula as a function, such as `add_of(a, b, c)`.
#define TENSORLITE_ELEMENTWISE(name, operands, shape, numbers, cost, ...)       \
  template <class N>                                                            \
  TENSORLITE_SCALAR N name##_of([[maybe_unused]] N a, [[maybe_unused]] N b,     \
                                [[maybe_unused]] N c) {                         \
    /* NOLINTNEXTLINE(bugprone-branch-clone): a copy is the same either way. */ \
    if constexpr (Numbers::numbers || std::is_floating_point_v<N>) {            \
      return __VA_ARGS__;                                                       \
    } else {                                                                    \
      return a;                                                                 \
    }                                                                           \
  }
#include "core/ops/elementwise.def"
#undef TENSORLITE_ELEMENTWISE

/// The type in which the formulas take a float, a double or an int64, and the way back.
template <class T>
using Number = std::conditional_t<std::is_integral_v<T>, Whole, T>;
TENSORLITE_SCALAR std::int64_t stored(Whole a) { return a.value; }
TENSORLITE_SCALAR float stored(float a) { return a; }
TENSORLITE_SCALAR double stored(double a) { return a; }

/// `op` of as many of the operands as it takes. A constant `op` compiles to that formula alone.
template <class T>
TENSORLITE_SCALAR T evaluate(Op op, T a, T b, T c) {
  switch (op) {
#define TENSORLITE_ELEMENTWISE(name, ...) \
  case Op::name:                          \
    return stored(name##_of<Number<T>>(a, b, c));
#include "core/ops/elementwise.def"  // NOLINT(readability-duplicate-include)
#undef TENSORLITE_ELEMENTWISE
    default:
      return a;
  }
}

}  // namespace tensorlite::detail::scalar
