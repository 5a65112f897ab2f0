#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>

namespace tensorlite {

enum class DType : std::uint8_t { float32, float64, bfloat16, int32, int64, boolean, uint8 };

inline constexpr DType float32 = DType::float32;
inline constexpr DType float64 = DType::float64;
inline constexpr DType bfloat16 = DType::bfloat16;
inline constexpr DType int32 = DType::int32;
inline constexpr DType int64 = DType::int64;
inline constexpr DType boolean = DType::boolean;
/// Bytes, as for the pixels of images on their way to a model.
inline constexpr DType uint8 = DType::uint8;

namespace detail {

struct DTypeTraits {
  DType dtype;
  std::string_view name;
  std::int64_t bytes;
  DType arithmetic;  ///< What its values are widened to for computing and for sums.
};

/// In the order of DType.
inline constexpr std::array<DTypeTraits, 7> dtype_table{{
    {float32, "float32", 4, float32},
    {float64, "float64", 8, float64},
    {bfloat16, "bfloat16", 2, float32},
    {int32, "int32", 4, int64},
    {int64, "int64", 8, int64},
    {boolean, "bool", 1, int64},
    {uint8, "uint8", 1, int64},
}};

[[nodiscard]] constexpr const DTypeTraits& traits_of(DType dtype) {
  return dtype_table[static_cast<std::size_t>(dtype)];
}

/// float32, float64 or int64.
[[nodiscard]] constexpr DType arithmetic_dtype(DType dtype) { return traits_of(dtype).arithmetic; }

}  // namespace detail

[[nodiscard]] constexpr bool is_floating(DType dtype) {
  return detail::arithmetic_dtype(dtype) != int64;
}

[[nodiscard]] constexpr std::int64_t element_size(DType dtype) {
  return detail::traits_of(dtype).bytes;
}

/// "float32", "int64", "bool" and so on.
[[nodiscard]] constexpr std::string_view to_string(DType dtype) {
  return detail::traits_of(dtype).name;
}
std::ostream& operator<<(std::ostream& out, DType dtype);

/// The C++ types that are a tensor's elements as they stand. bfloat16 is read through a cast.
template <class T>
concept Element =
    std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, std::int32_t> ||
    std::same_as<T, std::int64_t> || std::same_as<T, bool> || std::same_as<T, std::uint8_t>;

template <Element T>
inline constexpr DType dtype_of = std::same_as<T, float>          ? float32
                                  : std::same_as<T, double>       ? float64
                                  : std::same_as<T, std::int32_t> ? int32
                                  : std::same_as<T, std::int64_t> ? int64
                                  : std::same_as<T, std::uint8_t> ? uint8
                                                                  : boolean;

}  // namespace tensorlite
