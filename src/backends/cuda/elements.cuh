#pragma once

// How kernels convert elements: as `core/elements.h` does on the host.

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace tensorlite::detail::cuda {

struct BFloat16Bits {
  std::uint16_t bits;
};

/// Neighbouring elements, which one instruction moves.
template <class T, int N>
struct alignas(sizeof(T) * N) Run {
  T values[N];
};

template <class To, class From>
__device__ __forceinline__ To converted(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, BFloat16Bits>) {
    return converted<To>(__uint_as_float(unsigned{value.bits} << 16));
  } else if constexpr (std::is_same_v<To, BFloat16Bits>) {
    const auto real = static_cast<float>(value);
    const unsigned bits = __float_as_uint(real);
    return {static_cast<std::uint16_t>(
        std::isnan(real) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
  } else if constexpr (std::is_floating_point_v<From> && std::is_same_v<To, std::uint8_t>) {
    return static_cast<To>(converted<std::int64_t>(value));
  } else if constexpr (std::is_floating_point_v<From> &&
                       (std::is_same_v<To, std::int32_t> || std::is_same_v<To, std::int64_t>)) {
    constexpr auto lowest = static_cast<To>(std::uint64_t{1} << (8 * sizeof(To) - 1));
    return std::abs(value) < -static_cast<From>(lowest) ? static_cast<To>(value) : lowest;
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From, int N>
__device__ __forceinline__ Run<To, N> converted_run(const Run<From, N>& run) {
  Run<To, N> result;
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    result.values[lane] = converted<To>(run.values[lane]);
  }
  return result;
}

/// These two need an address that is aligned to the whole run.
template <class T, int N, class Stored>
__device__ __forceinline__ Run<T, N> load_run(const Stored* from) {
  const Run<Stored, N> run = *reinterpret_cast<const Run<Stored, N>*>(from);
  return converted_run<T>(run);
}

template <class Stored, class T, int N>
__device__ __forceinline__ void store_run(Stored* to, const Run<T, N>& run) {
  *reinterpret_cast<Run<Stored, N>*>(to) = converted_run<Stored>(run);
}

}  // namespace tensorlite::detail::cuda
