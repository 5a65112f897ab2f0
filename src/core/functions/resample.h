#pragma once

// Resizing along one axis, which `interpolate` and ONNX's Resize share.

#include <tensorlite/core/tensor.h>

#include <vector>

namespace tensorlite::detail {

struct Filter {
  bool is_cubic = false;
  double cubic_factor = -0.75;
  double stretch = 1;             // Above 1, it smooths.
  bool excludes_outside = false;  // Otherwise the values at the ends go on.
};

/// The values at `places` along `axis`, where whole numbers are the centres of its elements.
[[nodiscard]] Tensor filtered(const Tensor& x, std::int64_t axis, const std::vector<double>& places,
                              const Filter& filter);
/// The same for whole `places`. Those outside give the values at the ends.
[[nodiscard]] Tensor sampled(const Tensor& x, std::int64_t axis, const std::vector<double>& places);

}  // namespace tensorlite::detail
