#pragma once

// The activation functions of ops.h as modules.

#include <tensorlite/core/ops.h>
#include <tensorlite/nn/module.h>

#include <cstdint>

namespace tensorlite {

/// GPT-2's approximation of `gelu`, which is PyTorch's `gelu(x, approximate="tanh")`.
[[nodiscard]] Tensor gelu_tanh(const Tensor& x);

namespace detail {

template <Tensor (*function)(const Tensor&)>
class Activation : public nn::Module<Activation<function>> {
 public:
  [[nodiscard]] Tensor forward(const Tensor& x) const { return function(x); }
};

template <Tensor (*function)(const Tensor&, std::int64_t)>
class AxisActivation : public nn::Module<AxisActivation<function>> {
 public:
  AxisActivation() = default;
  explicit AxisActivation(std::int64_t axis) : axis_(axis) {}
  [[nodiscard]] Tensor forward(const Tensor& x) const { return function(x, axis_); }

 private:
  std::int64_t axis_ = -1;
};

inline Tensor unchanged(const Tensor& x) { return x; }

}  // namespace detail

namespace nn {

using Identity = detail::Activation<detail::unchanged>;
using ReLU = detail::Activation<relu>;
using SiLU = detail::Activation<silu>;
using Hardswish = detail::Activation<hardswish>;
using Tanh = detail::Activation<tanh>;
using Sigmoid = detail::Activation<sigmoid>;
using Softplus = detail::Activation<softplus>;
/// These two take an axis, the last by default.
using Softmax = detail::AxisActivation<softmax>;
using LogSoftmax = detail::AxisActivation<log_softmax>;

enum class Approximation : std::uint8_t { none, tanh };

struct GELUOptions {
  Approximation approximate = Approximation::none;
};

class GELU : public Module<GELU> {
 public:
  GELU() = default;
  explicit GELU(const GELUOptions& options) : options_(options) {}
  [[nodiscard]] Tensor forward(const Tensor& x) const {
    return options_.approximate == Approximation::tanh ? gelu_tanh(x) : gelu(x);
  }

 private:
  GELUOptions options_;
};

class ELU : public Module<ELU> {
 public:
  ELU() = default;
  explicit ELU(double alpha) : alpha_(alpha) {}
  [[nodiscard]] Tensor forward(const Tensor& x) const { return elu(x, alpha_); }

 private:
  double alpha_ = 1;
};

class LeakyReLU : public Module<LeakyReLU> {
 public:
  LeakyReLU() = default;
  explicit LeakyReLU(double negative_slope) : negative_slope_(negative_slope) {}
  [[nodiscard]] Tensor forward(const Tensor& x) const { return leaky_relu(x, negative_slope_); }

 private:
  double negative_slope_ = 0.01;
};

/// A LeakyReLU that learns its slope: one for all of its input, or one for each channel of [rows,
/// channels, ...].
class PReLU : public Module<PReLU> {
 public:
  explicit PReLU(std::int64_t slopes = 1, double initial = 0.25);

  [[nodiscard]] Tensor forward(const Tensor& x) const;
  void members(Members& members) { members.parameter("weight", weight); }

  Tensor weight;  ///< [slopes]
};

}  // namespace nn
}  // namespace tensorlite
