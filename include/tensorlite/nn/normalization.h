#pragma once

#include <tensorlite/nn/module.h>

#include <cstdint>
#include <optional>

namespace tensorlite::nn {

struct LayerNormOptions {
  double epsilon = 1e-5;
  bool affine = true;  ///< Whether there is a weight and a bias to learn.
  bool bias = true;    ///< Off: the weight alone.
};

/// Gives each sample zero mean and unit variance over its last axes, then scales and shifts it.
class LayerNorm : public Module<LayerNorm> {
 public:
  /// `shape` holds the sizes of those last axes.
  explicit LayerNorm(const Shape& shape, const LayerNormOptions& options = {});
  explicit LayerNorm(std::int64_t features, const LayerNormOptions& options = {})
      : LayerNorm(Shape{features}, options) {}
  LayerNorm(const LayerNorm&) = default;
  LayerNorm& operator=(const LayerNorm&) & = default;

  [[nodiscard]] Tensor forward(const Tensor& x) const;
  void members(Members& members) {
    members.parameter("weight", weight);
    members.parameter("bias", bias);
  }

  Tensor weight;
  Tensor bias;

 private:
  Shape shape_;
  double epsilon_;
};

struct RMSNormOptions {
  /// By default, the gap between 1 and the next float32, or float64 for such input, as in PyTorch.
  std::optional<double> epsilon{};
  bool affine = true;  ///< Whether there is a weight to learn.
};

/// Divides each sample by the root of its mean square over its last axes, then scales it.
class RMSNorm : public Module<RMSNorm> {
 public:
  /// `shape` holds the sizes of those last axes.
  explicit RMSNorm(const Shape& shape, const RMSNormOptions& options = {});
  explicit RMSNorm(std::int64_t features, const RMSNormOptions& options = {})
      : RMSNorm(Shape{features}, options) {}
  RMSNorm(const RMSNorm&) = default;
  RMSNorm& operator=(const RMSNorm&) & = default;

  [[nodiscard]] Tensor forward(const Tensor& x) const;
  void members(Members& members) { members.parameter("weight", weight); }

  Tensor weight;

 private:
  Shape shape_;
  std::optional<double> epsilon_;
};

struct GroupNormOptions {
  double epsilon = 1e-5;
  bool affine = true;  ///< Whether there is a weight and a bias to learn, for each channel.
};

/// Gives each group of neighbouring channels, in each row of [rows, channels, ...], zero mean and
/// unit variance, then scales and shifts each channel.
class GroupNorm : public Module<GroupNorm> {
 public:
  /// `groups` has to divide `channels`.
  GroupNorm(std::int64_t groups, std::int64_t channels, const GroupNormOptions& options = {});
  GroupNorm(const GroupNorm&) = default;
  GroupNorm& operator=(const GroupNorm&) & = default;

  [[nodiscard]] Tensor forward(const Tensor& x) const;
  void members(Members& members) {
    members.parameter("weight", weight);
    members.parameter("bias", bias);
  }

  Tensor weight;
  Tensor bias;

 private:
  std::int64_t groups_;
  std::int64_t channels_;
  double epsilon_;
};

struct InstanceNormOptions {
  double epsilon = 1e-5;
  bool affine = false;  ///< Whether there is a weight and a bias to learn, for each channel.
};

/// Gives each channel of each image zero mean and unit variance. It keeps no running statistics.
class InstanceNorm2d : public Module<InstanceNorm2d> {
 public:
  explicit InstanceNorm2d(std::int64_t channels, const InstanceNormOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& x) const;

  void members(Members& members) {
    members.parameter("weight", weight);
    members.parameter("bias", bias);
  }

  Tensor weight;
  Tensor bias;

 private:
  std::int64_t channels_;
  double epsilon_;
};

struct BatchNormOptions {
  double epsilon = 1e-5;
  /// The newest batch's share of the running statistics. With none, all batches count alike.
  std::optional<double> momentum = 0.1;
  bool affine = true;  ///< Whether there is a weight and a bias to learn.
  /// Without running statistics, evaluation uses each batch's own.
  bool track_running_stats = true;
};

/// Gives each channel of [rows, channels, ...] zero mean and unit variance, then scales and shifts
/// it. Training uses the whole batch's statistics, under every strategy, and updates the running
/// ones, which evaluation uses.
class BatchNorm : public Module<BatchNorm> {
 public:
  explicit BatchNorm(std::int64_t channels, const BatchNormOptions& options = {});
  BatchNorm(const BatchNorm&) = default;
  BatchNorm& operator=(const BatchNorm&) & = default;

  /// Throws Error if it needs the batch's statistics and a channel has fewer than two values.
  ///
  /// With integer `lengths` [rows], only that many steps of the last axis count in each row: what
  /// lies beyond them changes no statistic, result or gradient, and the result is zero there.
  [[nodiscard]] Tensor forward(const Tensor& x, const Tensor& lengths = {}) const;
  void members(Members& members) {
    members.parameter("weight", weight);
    members.parameter("bias", bias);
    members.buffer("running_mean", running_mean);
    members.buffer("running_var", running_var);
    members.buffer("num_batches_tracked", num_batches_tracked);
  }

  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
  Tensor num_batches_tracked;

 private:
  void track(const Tensor& batch_mean, const Tensor& unbiased_variance) const;

  std::int64_t channels_;
  BatchNormOptions options_;
};

}  // namespace tensorlite::nn
