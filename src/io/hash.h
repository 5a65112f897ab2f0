#pragma once

#include <tensorlite/core/tensor.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace tensorlite::detail {

/// A hash of a tensor's dtype, shape and values, going on from `seed`.
[[nodiscard]] std::uint64_t hash_of(const Tensor& tensor, std::uint64_t seed);
[[nodiscard]] std::uint64_t hash_of(std::span<const std::byte> bytes, std::uint64_t seed);

}  // namespace tensorlite::detail
