#pragma once

#include <cstdint>

namespace tensorlite::detail {

/// The finaliser of SplitMix64 (Steele, Lea and Flood): a bijection that mixes every bit.
[[nodiscard]] constexpr std::uint64_t mix64(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// A key that is independent for each `index` under one `key`.
[[nodiscard]] constexpr std::uint64_t derive_key(std::uint64_t key, std::uint64_t index) {
  return mix64(mix64(key) + 0x9e3779b97f4a7c15 * (index + 1));
}

/// The finaliser of MurmurHash3 (Appleby), whose 32-bit products vectorise on every processor.
[[nodiscard]] constexpr std::uint32_t mix32(std::uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85ebca6b;
  x = (x ^ (x >> 13)) * 0xc2b2ae35;
  return x ^ (x >> 16);
}

/// Element `index` of the float32 draw whose key has these halves: a multiple of 2^-24 in [0, 1).
[[nodiscard]] constexpr float uniform_float(std::uint32_t low, std::uint32_t high,
                                            std::uint32_t index) {
  const std::uint32_t bits = mix32(mix32(index ^ low) + high);
  return static_cast<float>(static_cast<std::int32_t>(bits >> 8)) * 0x1p-24F;
}

[[nodiscard]] constexpr float uniform_float(std::uint64_t key, std::uint32_t index) {
  return uniform_float(static_cast<std::uint32_t>(key), static_cast<std::uint32_t>(key >> 32),
                       index);
}

/// Element `index` of the float64 draw `key`: a multiple of 2^-53 in [0, 1).
[[nodiscard]] constexpr double uniform_double(std::uint64_t key, std::uint64_t index) {
  return static_cast<double>(derive_key(key, index) >> 11) * 0x1p-53;
}

/// Hands out one key per draw.
struct Generator {
  std::uint64_t seed = 0;
  std::uint64_t draws = 0;

  std::uint64_t next_key() { return derive_key(seed, draws++); }
};

}  // namespace tensorlite::detail
