#pragma once

// Losses, with PyTorch's formulas. None broadcasts a target: one of another shape throws Error.

#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <optional>

namespace tensorlite {

/// What a loss makes of the losses of its elements. `none` returns them all, and `batchmean`
/// divides their sum by the rows.
enum class Reduction : std::uint8_t { mean, sum, none, batchmean };

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

/// The squared error.
[[nodiscard]] Tensor mse_loss(const Tensor& output, const Tensor& target,
                              const LossOptions& options = {});
/// The absolute error, under either name.
[[nodiscard]] Tensor mae_loss(const Tensor& output, const Tensor& target,
                              const LossOptions& options = {});
[[nodiscard]] Tensor l1_loss(const Tensor& output, const Tensor& target,
                             const LossOptions& options = {});

struct HuberOptions {
  double delta = 1;
  Reduction reduction = Reduction::mean;
};

/// Half the squared error up to an error of `delta`, and a straight line beyond.
[[nodiscard]] Tensor huber_loss(const Tensor& output, const Tensor& target,
                                const HuberOptions& options = {});

struct CrossEntropyOptions {
  /// [classes]. With class indices, the mean divides by the sum of the targets' weights.
  Tensor weight{};
  /// Targets with this value have no loss and do not count towards the mean. The mean over no
  /// targets is 0, and so is its gradient.
  std::optional<std::int64_t> ignore_index{};
  /// The share of each target that is spread evenly over all classes.
  double label_smoothing = 0;
  Reduction reduction = Reduction::mean;
  /// The axis of the classes, such as 1 or -1. Needed only where the shapes leave it open.
  std::optional<std::int64_t> class_axis{};
};

/// For `logits` [rows, classes, ...], or [classes] alone. `target` holds integer class indices
/// [rows, ...], or floating-point probabilities in the shape of `logits`. With indices, the classes
/// may also come last, as in a language model's [rows, tokens, vocabulary]; if the shapes allow
/// both, it throws Error unless `class_axis` is given.
[[nodiscard]] Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                                   const CrossEntropyOptions& options = {});
/// The same for the result of `log_softmax`.
[[nodiscard]] Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                              const CrossEntropyOptions& options = {});

struct BinaryCrossEntropyOptions {
  /// A factor on each element's loss, broadcast to the logits. The mean still divides by the count.
  Tensor weight{};
  /// A factor on the loss of positive targets, broadcast to the logits.
  Tensor pos_weight{};
  Reduction reduction = Reduction::mean;
};

/// The cross-entropy of `sigmoid(logits)` against targets from 0 to 1, finite for large logits.
[[nodiscard]] Tensor binary_cross_entropy_with_logits(
    const Tensor& logits, const Tensor& target, const BinaryCrossEntropyOptions& options = {});

/// The same for `probabilities`, with no logarithm below -100. Logits are more exact.
[[nodiscard]] Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                                          const BinaryCrossEntropyOptions& options = {});

struct KLDivOptions {
  /// The divergence itself is `batchmean`. The default is PyTorch's.
  Reduction reduction = Reduction::mean;
  bool log_target = false;  ///< The target holds logarithms too.
};

/// How far the probabilities `target` diverge from those whose logarithms are given.
[[nodiscard]] Tensor kl_div(const Tensor& log_probabilities, const Tensor& target,
                            const KLDivOptions& options = {});

struct TripletMarginOptions {
  double margin = 1;
  double p = 2;           ///< Of the norm that measures distances.
  double epsilon = 1e-6;  ///< Added to each difference.
  bool swap = false;      ///< The negative's distance is to the nearer of the other two.
  Reduction reduction = Reduction::mean;
};

/// By how much each row of `negative` fails to lie `margin` further from `anchor` than `positive`.
[[nodiscard]] Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive,
                                         const Tensor& negative,
                                         const TripletMarginOptions& options = {});

}  // namespace tensorlite
