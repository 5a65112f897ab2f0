#include <tensorlite/autograd/autograd.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/init.h>

#include <cmath>
#include <numbers>

#include "core/fail.h"

namespace tensorlite::nn::init {
namespace {

using detail::fail;

/// How many inputs an output has, or how many outputs an input.
double fan_of(const Tensor& weight, Fan fan) {
  if (weight.dim() < 2 || weight.numel() == 0) {
    fail("nn::init: {} is no weight of [outputs, inputs, ...]. For a bias, use zeros_.", weight);
  }
  return static_cast<double>(weight.numel()) /
         static_cast<double>(weight.size(fan == Fan::in ? 0 : 1));
}

double xavier_deviation(const Tensor& weight, double gain) {
  return gain * std::sqrt(2 / (fan_of(weight, Fan::in) + fan_of(weight, Fan::out)));
}

double kaiming_deviation(const Tensor& weight, const KaimingOptions& options) {
  return calculate_gain(options.nonlinearity, options.negative_slope) /
         std::sqrt(fan_of(weight, options.mode));
}

void uniform_with(const Tensor& weight, double deviation) {
  uniform_(weight, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}

}  // namespace

void constant_(const Tensor& weight, Scalar value) {
  const auto guard = no_grad();
  weight.fill_(value);
}

void uniform_(const Tensor& weight, double low, double high) {
  const auto guard = no_grad();
  weight.copy_(rand_like(weight) * (high - low) + low);
}

void normal_(const Tensor& weight, double mean, double deviation) {
  const auto guard = no_grad();
  weight.copy_(randn_like(weight) * deviation + mean);
}

void trunc_normal_(const Tensor& weight, double mean, double deviation, double low, double high) {
  const auto below = [&](double x) {
    return std::erf((x - mean) / deviation / std::numbers::sqrt2);
  };
  if (!(below(high) - below(low) >= 0.02)) {
    fail(
        "trunc_normal_: {} to {} holds under 1% of the values around {}. Widen it, or use "
        "uniform_.",
        low, high, mean);
  }
  const auto guard = no_grad();
  for (Tensor is_out = ones(weight.shape(), boolean, weight.device()); any(is_out).item<bool>();
       is_out = (weight < low) | (weight > high)) {
    weight.masked_fill_(is_out, randn_like(weight) * deviation + mean);
  }
}

double calculate_gain(std::string_view nonlinearity, double negative_slope) {
  const std::pair<std::string_view, double> gains[] = {
      {"linear", 1},     {"sigmoid", 1},
      {"tanh", 5.0 / 3}, {"relu", std::numbers::sqrt2},
      {"selu", 0.75},    {"leaky_relu", std::sqrt(2 / (1 + negative_slope * negative_slope))}};
  for (const auto& entry : gains) {
    if (entry.first == nonlinearity) {
      return entry.second;
    }
  }
  fail("calculate_gain: there is no '{}'. Give linear, sigmoid, tanh, relu, selu or leaky_relu.",
       nonlinearity);
}

void xavier_uniform_(const Tensor& weight, double gain) {
  uniform_with(weight, xavier_deviation(weight, gain));
}

void xavier_normal_(const Tensor& weight, double gain) {
  normal_(weight, 0, xavier_deviation(weight, gain));
}

void kaiming_uniform_(const Tensor& weight, const KaimingOptions& options) {
  uniform_with(weight, kaiming_deviation(weight, options));
}

void kaiming_normal_(const Tensor& weight, const KaimingOptions& options) {
  normal_(weight, 0, kaiming_deviation(weight, options));
}

void orthogonal_(const Tensor& weight, double gain) {
  const auto guard = no_grad();
  const auto columns = static_cast<std::int64_t>(fan_of(weight, Fan::in));
  const std::int64_t rows = weight.size(0);
  const Tensor basis = randn({std::min(rows, columns), std::max(rows, columns)}, float64);
  for (std::int64_t index = 0; index < basis.size(0); ++index) {
    const Tensor earlier = basis.slice(0, 0, index);
    const Tensor own = basis[index];
    for (int pass = 0; pass < 2 && index > 0; ++pass) {  // The second removes the first's rounding.
      own -= matmul(matmul(earlier, own), earlier);
    }
    own /= norm(own);
  }
  weight.copy_(((rows > columns ? basis.t() : basis) * gain).reshape(weight.shape()));
}

}  // namespace tensorlite::nn::init
