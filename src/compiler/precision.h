#pragma once

#include <cstdint>

namespace tensorlite::detail {

/// What a GPU rounds the float32 operands of products and convolutions to. Sums stay float32.
enum class Precision : std::uint8_t { float32, tf32, bfloat16 };

}  // namespace tensorlite::detail
