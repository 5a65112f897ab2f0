#pragma once

// What other libraries compute, each on the calling thread.

#include <string>
#include <vector>

#include "backends/cpu/simd/product.h"

namespace tensorlite::detail::cpu {

/// Has no epilogue.
void multiply_with_eigen(const Product<double>& product);

[[nodiscard]] inline std::vector<std::string> library_names() { return {"Highway", "Eigen"}; }

}  // namespace tensorlite::detail::cpu
