#pragma once

#include <tensorlite/core/dtype.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace tensorlite::detail {

/// The upper half of a float. It is only stored: arithmetic is done in float.
struct BFloat16 {
  std::uint16_t bits;
};

/// Converts one element. Reals round to the nearest bfloat16, and are truncated to integers,
/// where NaN and values out of range give the most negative one. Bytes wrap around.
template <class To, class From>
[[nodiscard]] To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, BFloat16>) {
    return convert<To>(std::bit_cast<float>(std::uint32_t{value.bits} << 16));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    const auto real = static_cast<float>(value);
    const auto bits = std::bit_cast<std::uint32_t>(real);
    const std::uint32_t rounded = std::isnan(real) ? 0x7fc00000 : bits + 0x7fff + (bits >> 16 & 1);
    return {static_cast<std::uint16_t>(rounded >> 16)};
  } else if constexpr (std::is_floating_point_v<From> && std::is_signed_v<To> &&
                       std::is_integral_v<To>) {
    constexpr To lowest = std::numeric_limits<To>::min();
    return std::abs(value) < -static_cast<From>(lowest) ? static_cast<To>(value) : lowest;
  } else if constexpr (std::is_floating_point_v<From> && std::is_same_v<To, std::uint8_t>) {
    return static_cast<To>(convert<std::int64_t>(value));
  } else {
    return static_cast<To>(value);
  }
}

/// Whether an integer dtype has the whole number `value`.
[[nodiscard]] inline bool holds(DType dtype, double value) {
  const double limit = dtype == uint8 ? 0x1p8 : dtype == int32 ? 0x1p31 : 0x1p63;
  return value >= (dtype == uint8 ? 0 : -limit) && value < limit;
}

/// Whether it is an integer dtype with fewer values than a C++ number may have.
[[nodiscard]] inline bool is_short_integer(DType dtype) { return dtype == int32 || dtype == uint8; }

/// Calls `function` with a value of the C++ type that stores `dtype`.
template <class Function>
decltype(auto) with_element_type(DType dtype, Function&& function) {
  switch (dtype) {
    case float64:
      return function(double{});
    case bfloat16:
      return function(BFloat16{});
    case int32:
      return function(std::int32_t{});
    case int64:
      return function(std::int64_t{});
    case boolean:
      return function(bool{});
    case uint8:
      return function(std::uint8_t{});
    default:
      return function(float{});
  }
}

}  // namespace tensorlite::detail
