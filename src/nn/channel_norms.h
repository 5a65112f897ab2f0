#pragma once

// The normalisations of [rows, channels, ...] as functions, for the layers and for ONNX models.
// A weight and a bias are [channels], or undefined.

#include <tensorlite/core/tensor.h>

namespace tensorlite::detail {

struct BatchStatistics {
  Tensor values;
  Tensor mean;  // These two are [channels], and off the tape.
  Tensor unbiased_variance;
};

[[nodiscard]] Axes all_but_channels(std::int64_t rank);
/// Throws Error unless each channel has two or more values.
void require_variance(const Tensor& x);
/// By the statistics of `x` itself.
[[nodiscard]] BatchStatistics batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                         double epsilon);
/// `centred` over the deviation that `variance` [channels] gives.
[[nodiscard]] Tensor scaled_by_variance(const Tensor& centred, const Tensor& variance,
                                        const Tensor& weight, const Tensor& bias, double epsilon);
[[nodiscard]] Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight,
                                const Tensor& bias, double epsilon);

}  // namespace tensorlite::detail
