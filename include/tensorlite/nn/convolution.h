#pragma once

// Convolutional layers. Their weights' names, layouts and initial values are PyTorch's.

#include <tensorlite/core/convolution.h>
#include <tensorlite/nn/module.h>

#include <cstdint>

namespace tensorlite::nn {

struct Conv1dLayerOptions {
  std::int64_t stride = 1;
  Padding1d padding = 0;
  std::int64_t dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
};

/// Maps [rows, in_channels, steps] to [rows, out_channels, output steps].
class Conv1d : public Module<Conv1d> {
 public:
  /// Weight and bias start uniform within 1 / sqrt(inputs of one output) of zero.
  Conv1d(std::int64_t in_channels, std::int64_t out_channels, std::int64_t kernel,
         const Conv1dLayerOptions& options = {});
  Conv1d(const Conv1d&) = default;
  Conv1d& operator=(const Conv1d&) & = default;

  /// With integer `lengths` [rows], each row gets the result that it would get alone, then zeros,
  /// whatever lies beyond its length. Throws Error for a length that is 0, beyond the input's
  /// steps, or too short for the kernel.
  [[nodiscard]] Tensor forward(const Tensor& x, const Tensor& lengths = {}) const;
  /// The lengths of the results for inputs of these `lengths`, as int64.
  [[nodiscard]] Tensor output_lengths(const Tensor& lengths) const;
  void members(Members& members) {
    members.parameter("weight", weight);
    members.parameter("bias", bias);
  }

  Tensor weight;  ///< [out_channels, in_channels / groups, kernel]
  Tensor bias;    ///< [out_channels], or undefined.

 private:
  /// The steps that the kernel spans, less the padding.
  [[nodiscard]] std::int64_t shortest_input() const;
  [[nodiscard]] Tensor shortened(const Tensor& lengths) const;

  Conv1dOptions options_;
};

struct Conv2dLayerOptions {
  Size2d stride = 1;
  Padding2d padding = 0;
  Size2d dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
};

/// Maps [rows, in_channels, height, width] to [rows, out_channels, output height, output width].
class Conv2d : public Module<Conv2d> {
 public:
  /// Weight and bias start uniform within 1 / sqrt(inputs of one output) of zero.
  Conv2d(std::int64_t in_channels, std::int64_t out_channels, Size2d kernel,
         const Conv2dLayerOptions& options = {});
  Conv2d(const Conv2d&) = default;
  Conv2d& operator=(const Conv2d&) & = default;

  [[nodiscard]] Tensor forward(const Tensor& x) const;
  void members(Members& members) {
    members.parameter("weight", weight);
    members.parameter("bias", bias);
  }

  Tensor weight;  ///< [out_channels, in_channels / groups, kernel height, kernel width]
  Tensor bias;    ///< [out_channels], or undefined.

 private:
  Conv2dOptions options_;
};

struct ConvTranspose2dLayerOptions {
  /// These five are as in ConvTranspose2dOptions.
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d output_padding = 0;
  Size2d dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
};

/// The transpose of a Conv2d, which enlarges an image by its stride.
class ConvTranspose2d : public Module<ConvTranspose2d> {
 public:
  ConvTranspose2d(std::int64_t in_channels, std::int64_t out_channels, Size2d kernel,
                  const ConvTranspose2dLayerOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    return conv_transpose2d(x, weight, bias, options_);
  }

  void members(Members& members) {
    members.parameter("weight", weight);
    members.parameter("bias", bias);
  }

  Tensor weight;  ///< [in_channels, out_channels / groups, kernel height, kernel width]
  Tensor bias;    ///< [out_channels], or undefined.

 private:
  ConvTranspose2dOptions options_;
};

}  // namespace tensorlite::nn
