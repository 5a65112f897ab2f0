#pragma once

#include <cstdint>

namespace tensorlite::detail {

/// How exact a step's products are. TF32 is a mode of a GPU's libraries, and bfloat16 the work of
/// `mix_precision`.
enum class Precision : std::uint8_t { float32, tf32, bfloat16 };

}  // namespace tensorlite::detail
