// Functions of float32 vectors, right at infinities, NaN and the ends of their ranges. Each lane's
// result is the same on every instruction set that has a fused multiply-add.
#if defined(TENSORLITE_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORLITE_MATH_INL_H
#undef TENSORLITE_MATH_INL_H
#else
#define TENSORLITE_MATH_INL_H
#endif

#include "backends/cpu/simd/vector-inl.h"
// It needs the settings that the header above makes.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr hn::RebindToSigned<Floats> integers;

/// `result`, except where `x` is NaN.
HWY_INLINE Vector keep_nan(Vector x, Vector result) {
  return hn::IfThenElse(hn::Eq(x, x), result, x);
}

/// Also turns NaN into a number, so that it is safe to convert to an integer.
HWY_INLINE Vector bounded(Vector x, float low, float high) {
  const Vector above = hn::IfThenElse(hn::Gt(x, splat(low)), x, splat(low));
  return hn::Min(above, splat(high));
}

/// NaN stays NaN.
HWY_INLINE Vector at_least(Vector x, float low) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return hn::Max(splat(low), x);  // These give their second operand if either is NaN.
#else
  return hn::IfThenElse(hn::Lt(x, splat(low)), splat(low), x);
#endif
}

/// The coefficients go from the highest power down.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// exp(x) as `fraction` times two to the power of `exponent` - 127.
struct ExpParts {
  Vector fraction;
  hn::Vec<decltype(integers)> exponent;  // In its low bits, above which there are others.
};

HWY_INLINE ExpParts exp_parts(Vector x) {
  const Vector rounder = splat(0x1.8p23F + 127);  // A sum with it is a whole number.
  const Vector shifted = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Vector twos = hn::Sub(shifted, rounder);
  const Vector rest =
      hn::MulAdd(twos, splat(2.12194440e-4F), hn::MulAdd(twos, splat(-0.693359375F), x));
  return {polynomial(rest, 0.00138146171F, 0.0083687194F, 0.041668388F, 0.166665206F, 0.499999934F,
                     1.0F, 1.0F),
          hn::BitCast(integers, shifted)};
}

HWY_INLINE Vector as_power_of_two(hn::Vec<decltype(integers)> exponent) {
  return hn::BitCast(floats, hn::ShiftLeft<23>(exponent));
}

/// For `x` up to 88, such as a score less the largest.
HWY_INLINE Vector exp_of_small(Vector x) {
  const ExpParts parts = exp_parts(at_least(x, -88));
  return hn::Mul(parts.fraction, as_power_of_two(parts.exponent));
}

HWY_INLINE Vector exp(Vector x) {
  // The largest results have a power of two that is itself too large, so take it in two factors.
  const auto is_large = hn::Gt(x, splat(64));
  const ExpParts parts =
      exp_parts(hn::IfThenElse(is_large, hn::Min(x, splat(89)), at_least(x, -88)));
  const auto lowered =
      hn::Add(parts.exponent, hn::BitCast(integers, hn::VecFromMask(floats, is_large)));  // By one.
  const Vector result = hn::Mul(parts.fraction, as_power_of_two(lowered));
  return hn::IfThenElse(is_large, hn::Add(result, result), result);
}

HWY_INLINE Vector expm1(Vector x) { return keep_nan(x, hn::Expm1(floats, bounded(x, -30, 89))); }
HWY_INLINE Vector tanh(Vector x) { return keep_nan(x, hn::Tanh(floats, bounded(x, -10, 10))); }

/// `result` for `x` between `pole` and infinity, and what a logarithm gives elsewhere.
HWY_INLINE Vector with_logarithm_ends(Vector x, float pole, Vector result) {
  result = hn::IfThenElse(hn::Eq(x, splat(infinity)), x, result);
  result = hn::IfThenElse(hn::Eq(x, splat(pole)), splat(-infinity), result);
  return hn::IfThenElse(hn::Ge(x, splat(pole)), result,
                        splat(std::numeric_limits<float>::quiet_NaN()));
}

HWY_INLINE Vector log(Vector x) { return with_logarithm_ends(x, 0, hn::Log(floats, x)); }

HWY_INLINE Vector log1p(Vector x) {
  // The quotient makes up for what rounding lost of x in the sum.
  const Vector sum = hn::Add(x, splat(1));
  const Vector result = hn::Mul(hn::Log(floats, sum), hn::Div(x, hn::Sub(sum, splat(1))));
  return with_logarithm_ends(x, -1, hn::IfThenElse(hn::Eq(sum, splat(1)), x, result));
}

HWY_INLINE Vector gaussian(Vector x) { return exp_of_small(hn::Mul(hn::Mul(x, splat(-0.5F)), x)); }

/// The share of the normal distribution that lies beyond the size of `x`, on one side.
HWY_INLINE Vector normal_tail(Vector x) {
  const Vector t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.35F), splat(1)));
  return hn::Mul(hn::Mul(gaussian(x), t),
                 polynomial(t, 0.0458323949F, -0.18913078F, 0.218318451F, 0.0033152034F,
                            0.145430475F, 0.136425908F, 0.139808418F));
}

HWY_INLINE Vector normal_cdf(Vector x) {
  const Vector tail = normal_tail(x);
  return hn::IfThenElse(hn::Lt(x, zero()), tail, hn::Sub(splat(1), tail));
}

HWY_INLINE Vector erf(Vector x) {
  const Vector inner = polynomial(hn::Mul(x, x), 7.85377924e-05F, -0.000801017064F, 0.00518832528F,
                                  -0.0268538108F, 0.112835851F, -0.376126258F, 1.12837917F);
  const Vector outer =
      hn::NegMulAdd(normal_tail(hn::Mul(x, splat(1.41421356F))), splat(2), splat(1));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(1)), hn::Mul(inner, x), hn::CopySign(outer, x));
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
