#pragma once

// Convolution and pooling of [rows, channels, ...] whose padding may differ between the two ends.

#include <tensorlite/core/tensor.h>

#include <vector>

namespace tensorlite::detail {

/// How a window moves along one axis.
struct Sliding {
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;

  [[nodiscard]] std::int64_t reach() const { return dilation * (taps - 1) + 1; }
};

using Slidings = detail::SmallVector<Sliding, 2>;

/// Along one or two axes.
[[nodiscard]] Tensor convolved(const Tensor& x, const Tensor& weight, const Tensor& bias,
                               const Slidings& axes, std::int64_t groups);
/// The transpose of that. The padding is cut from the result, so a negative one adds zeros.
[[nodiscard]] Tensor convolved_back(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                    const Slidings& axes, std::int64_t groups);

struct Pooling {
  enum class Kind : std::uint8_t { largest, mean, sum };
  Kind kind = Kind::largest;
  bool counts_padding = true;
  bool rounds_up = false;
};

/// Along any number of axes.
[[nodiscard]] Tensor pooled(const Tensor& x, const Slidings& axes, Pooling pooling);

}  // namespace tensorlite::detail
