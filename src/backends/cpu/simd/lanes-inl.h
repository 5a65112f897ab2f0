// A vector of float32 as a number, with all that the formulas of `elementwise.def` may do to one.
#if defined(TENSORLITE_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORLITE_LANES_INL_H
#undef TENSORLITE_LANES_INL_H
#else
#define TENSORLITE_LANES_INL_H
#endif

#include "backends/cpu/simd/math-inl.h"
#include "core/ops/scalar_math.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {

struct Lanes {
  HWY_INLINE Lanes(Vector values) : v(values) {}
  HWY_INLINE Lanes(double number) : v(splat(static_cast<float>(number))) {}

  Vector v;
};
using Condition = hn::Mask<Floats>;

/// For what has no vector code.
HWY_INLINE Lanes by_lane(float (*function)(float, float), Lanes a, Lanes b) {
  std::array<float, lanes> left{};
  std::array<float, lanes> right{};
  store(a.v, left.data());
  store(b.v, right.data());
  std::transform(left.begin(), left.end(), right.begin(), left.begin(), function);
  return load(left.data());
}

HWY_INLINE Lanes operator+(Lanes a, Lanes b) { return hn::Add(a.v, b.v); }
HWY_INLINE Lanes operator-(Lanes a, Lanes b) { return hn::Sub(a.v, b.v); }
HWY_INLINE Lanes operator*(Lanes a, Lanes b) { return hn::Mul(a.v, b.v); }
HWY_INLINE Lanes operator/(Lanes a, Lanes b) { return hn::Div(a.v, b.v); }
HWY_INLINE Lanes operator-(Lanes a) { return hn::Neg(a.v); }
HWY_INLINE Condition operator==(Lanes a, Lanes b) { return hn::Eq(a.v, b.v); }
HWY_INLINE Condition operator<(Lanes a, Lanes b) { return hn::Lt(a.v, b.v); }
HWY_INLINE Condition operator<=(Lanes a, Lanes b) { return hn::Le(a.v, b.v); }
HWY_INLINE Condition operator>(Lanes a, Lanes b) { return hn::Gt(a.v, b.v); }
HWY_INLINE Lanes select(Condition holds, Lanes a, Lanes b) {
  return hn::IfThenElse(holds, a.v, b.v);
}

HWY_INLINE Lanes abs(Lanes a) { return hn::Abs(a.v); }
HWY_INLINE Lanes floor(Lanes a) { return hn::Floor(a.v); }
HWY_INLINE Lanes ceil(Lanes a) { return hn::Ceil(a.v); }
HWY_INLINE Lanes nearest(Lanes a) { return hn::Round(a.v); }
HWY_INLINE Lanes sqrt(Lanes a) { return hn::Sqrt(a.v); }
HWY_INLINE Lanes with_sign(Lanes a, Lanes b) { return hn::CopySign(a.v, b.v); }
HWY_INLINE Lanes larger(Lanes a, Lanes b) { return keep_nan(a.v, select(a > b, a, b).v); }
HWY_INLINE Lanes smaller(Lanes a, Lanes b) { return keep_nan(a.v, select(a < b, a, b).v); }
HWY_INLINE Lanes exp(Lanes a) { return exp(a.v); }
HWY_INLINE Lanes expm1(Lanes a) { return expm1(a.v); }
HWY_INLINE Lanes log(Lanes a) { return log(a.v); }
HWY_INLINE Lanes log1p(Lanes a) { return log1p(a.v); }
HWY_INLINE Lanes tanh(Lanes a) { return tanh(a.v); }
HWY_INLINE Lanes erf(Lanes a) { return erf(a.v); }
HWY_INLINE Lanes gaussian(Lanes a) { return gaussian(a.v); }
HWY_INLINE Lanes normal_cdf(Lanes a) { return normal_cdf(a.v); }
HWY_INLINE Lanes atan(Lanes a) { return keep_nan(a.v, hn::Atan(floats, a.v)); }

/// Highway's sine and cosine hold for angles up to this size.
inline constexpr float largest_angle = 39'000;

/// `near` for angles up to that, and what `function` gives for others.
HWY_INLINE Lanes for_any_angle(Lanes a, Lanes near, float (*function)(float, float)) {
  const Condition is_near = abs(a) < largest_angle;
  return hn::AllTrue(floats, is_near) ? near : select(is_near, near, by_lane(function, a, a));
}

inline float sin_of_one(float a, float /*b*/) { return std::sin(a); }
inline float cos_of_one(float a, float /*b*/) { return std::cos(a); }
inline float tan_of_one(float a, float /*b*/) { return std::tan(a); }
inline float pow_of_one(float a, float b) { return std::pow(a, b); }

HWY_INLINE Lanes sin(Lanes a) {
  return for_any_angle(a, hn::Sin(floats, bounded(a.v, -largest_angle, largest_angle)), sin_of_one);
}
HWY_INLINE Lanes cos(Lanes a) {
  return for_any_angle(a, hn::Cos(floats, bounded(a.v, -largest_angle, largest_angle)), cos_of_one);
}
HWY_INLINE Lanes tan(Lanes a) { return by_lane(tan_of_one, a, a); }
HWY_INLINE Lanes pow(Lanes a, Lanes b) { return by_lane(pow_of_one, a, b); }
HWY_INLINE Lanes floor_divide(Lanes a, Lanes b) {
  return by_lane(scalar::floor_divide<float>, a, b);
}
HWY_INLINE Lanes floor_remainder(Lanes a, Lanes b) {
  return by_lane(scalar::floor_remainder<float>, a, b);
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
