#pragma once

// Ways to give a weight its first values, in place and off the tape. The formulas are PyTorch's.

#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <string_view>

namespace tensorlite::nn::init {

void constant_(const Tensor& weight, Scalar value);
inline void zeros_(const Tensor& weight) { constant_(weight, 0); }
inline void ones_(const Tensor& weight) { constant_(weight, 1); }
void uniform_(const Tensor& weight, double low = 0, double high = 1);
void normal_(const Tensor& weight, double mean = 0, double deviation = 1);
/// Normal, but only from `low` to `high`. Those must hold at least 1% of the distribution.
void trunc_normal_(const Tensor& weight, double mean = 0, double deviation = 1, double low = -2,
                   double high = 2);

/// The factor that keeps the variance through "linear", "sigmoid", "tanh", "relu", "selu" or
/// "leaky_relu", which has `negative_slope`.
[[nodiscard]] double calculate_gain(std::string_view nonlinearity, double negative_slope = 0.01);

/// The rest are for a weight of [outputs, inputs, kernel...].
void xavier_uniform_(const Tensor& weight, double gain = 1);
void xavier_normal_(const Tensor& weight, double gain = 1);

enum class Fan : std::uint8_t { in, out };

struct KaimingOptions {
  double negative_slope = 0;
  Fan mode = Fan::in;
  std::string_view nonlinearity = "leaky_relu";
};

void kaiming_uniform_(const Tensor& weight, const KaimingOptions& options = {});
void kaiming_normal_(const Tensor& weight, const KaimingOptions& options = {});

/// Makes the rows orthogonal and `gain` long, or the columns if those are fewer.
void orthogonal_(const Tensor& weight, double gain = 1);

}  // namespace tensorlite::nn::init
