#pragma once

// Layers. Their weights' names, layouts and initial values are PyTorch's.

#include <tensorlite/core/ops.h>
#include <tensorlite/nn/module.h>

#include <cstdint>
#include <optional>

namespace tensorlite::nn {

struct LinearOptions {
  bool bias = true;
};

/// Maps [..., in_features] to [..., out_features].
class Linear : public Module<Linear> {
 public:
  /// Weight and bias start uniform within 1 / sqrt(in_features) of zero.
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {});
  Linear(const Linear&) = default;
  Linear& operator=(const Linear&) & = default;

  [[nodiscard]] Tensor forward(const Tensor& x) const { return linear(x, weight, bias); }
  void members(Members& members) {
    members.parameter("weight", weight);
    members.parameter("bias", bias);
  }

  Tensor weight;  ///< [out_features, in_features]
  Tensor bias;    ///< [out_features], or undefined.
};

struct EmbeddingOptions {
  /// Optimizers then touch only the rows that a batch uses, and only those rows' state.
  bool sparse = false;
  /// This row starts as zeros and gets no gradient. A negative one counts from the end.
  std::optional<std::int64_t> padding_idx{};
};

/// Maps integer indices [...] to their rows of a table, [..., width].
class Embedding : public Module<Embedding> {
 public:
  /// The table starts standard normal.
  Embedding(std::int64_t rows, std::int64_t width, const EmbeddingOptions& options = {});
  Embedding(const Embedding&) = default;
  Embedding& operator=(const Embedding&) & = default;

  [[nodiscard]] Tensor forward(const Tensor& index) const;
  void members(Members& members) { members.parameter("weight", weight); }

  Tensor weight;  ///< [rows, width]

 private:
  EmbeddingOptions options_;
};

/// In training mode, zeroes each element with probability `p` and scales the rest by 1 / (1 - p).
class Dropout : public Module<Dropout> {
 public:
  Dropout() = default;
  explicit Dropout(double p);
  Dropout(const Dropout&) = default;
  Dropout& operator=(const Dropout&) & = default;

  [[nodiscard]] Tensor forward(const Tensor& x) const { return dropout(x, p_, is_training()); }

 private:
  double p_ = 0.5;
};

/// The same for whole channels of [rows, channels, height, width].
class Dropout2d : public Module<Dropout2d> {
 public:
  explicit Dropout2d(double p = 0.5);

  [[nodiscard]] Tensor forward(const Tensor& x) const;

 private:
  double p_;
};

/// Merges the axes from `first` to `last`; by default, all but the rows.
class Flatten : public Module<Flatten> {
 public:
  Flatten() = default;
  explicit Flatten(std::int64_t first, std::int64_t last = -1) : first_(first), last_(last) {}

  [[nodiscard]] Tensor forward(const Tensor& x) const { return x.flatten(first_, last_); }

 private:
  std::int64_t first_ = 1;
  std::int64_t last_ = -1;
};

}  // namespace tensorlite::nn
