#include <tensorlite/core/linalg.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/nn/losses.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "core/fail.h"
#include "core/functions/statistics.h"
#include "core/tensor_impl.h"

namespace tensorlite {
namespace {

using detail::fail;

Tensor reduce(const Tensor& losses, Reduction reduction) {
  switch (reduction) {
    case Reduction::mean:
      return mean(losses);
    case Reduction::sum:
      return sum(losses);
    case Reduction::batchmean:
      return sum(losses) / (losses.dim() > 0 ? losses.size(0) : 1);
    default:
      return losses;
  }
}

void require_floating(std::string_view loss, const Tensor& output, const Tensor& target) {
  if (!is_floating(output.dtype())) {
    fail(
        "{}: the output is {} and the target is {}. "
        "Pass the model's floating-point output first, then the target.",
        loss, output, target);
  }
}

void require_pair(std::string_view loss, const Tensor& output, const Tensor& target) {
  require_floating(loss, output, target);
  if (output.shape() != target.shape()) {
    fail(
        "{}: the output is {} and the target is {}, and a loss never broadcasts. "
        "Give them one shape, with reshape, squeeze or unsqueeze.",
        loss, output, target);
  }
}

Tensor residual(std::string_view loss, const Tensor& output, const Tensor& target) {
  require_pair(loss, output, target);
  return output - target;
}

Shape without_axis(Shape shape, std::int64_t axis) {
  shape.erase_at(static_cast<std::size_t>(axis));
  return shape;
}

std::int64_t class_axis(std::string_view loss, const Tensor& scores, const Tensor& target,
                        const CrossEntropyOptions& options) {
  if (options.class_axis) {
    return detail::checked_axis(loss, detail::layout_of(scores), *options.class_axis);
  }
  const std::int64_t last = scores.dim() - 1;
  if (last < 2 || is_floating(target.dtype()) ||
      target.shape() != without_axis(scores.shape(), last)) {
    return std::min<std::int64_t>(last, 1);
  }
  if (target.shape() == without_axis(scores.shape(), 1) && scores.size(1) > 1) {
    fail(
        "{}: the output is {} and the target is {}, so the classes could be axis 1 or the last. "
        "Say which, with {{.class_axis = 1}} or {{.class_axis = -1}}.",
        loss, scores, target);
  }
  return last;
}

/// Scores, and a target that fits them, with any axis of classes last.
struct ClassProblem {
  Tensor scores;
  Tensor target;
};

ClassProblem with_classes_last(std::string_view loss, const Tensor& scores, const Tensor& target,
                               const CrossEntropyOptions& options) {
  require_floating(loss, scores, target);
  if (scores.dim() == 0) {
    fail("{}: the output is {}, which has no axis of classes. Pass [rows, classes].", loss, scores);
  }
  const std::int64_t axis = class_axis(loss, scores, target, options);
  const Shape indices = without_axis(scores.shape(), axis);
  const bool is_soft = is_floating(target.dtype());
  if (target.shape() != (is_soft ? scores.shape() : indices) || target.dtype() == boolean) {
    const bool may_be_last = scores.dim() > 2 && !options.class_axis;
    fail(
        "{}: the output is {} and the target is {}. "
        "Pass integer class indices of shape {}{}, or floating-point probabilities of shape {}.",
        loss, scores, target, indices,
        may_be_last ? detail::text(" ({} if the classes come last)",
                                   without_axis(scores.shape(), scores.dim() - 1))
                    : "",
        scores.shape());
  }
  if (axis == scores.dim() - 1) {
    return {scores, target};
  }
  Axes order;
  for (std::int64_t other = 0; other < scores.dim() - 1; ++other) {
    order.push_back(other < axis ? other : other + 1);
  }
  order.push_back(axis);
  return {scores.permute(order), is_soft ? target.permute(order) : target};
}

ClassProblem class_problem(std::string_view loss, const Tensor& scores, const Tensor& target,
                           const CrossEntropyOptions& options) {
  ClassProblem problem = with_classes_last(loss, scores, target, options);
  const std::int64_t classes = problem.scores.size(-1);
  if (options.weight.defined() && options.weight.shape() != Shape{classes}) {
    fail("{}: the output is {} and the class weights are {}. Give one weight for each class.", loss,
         scores, options.weight);
  }
  if (const double share = options.label_smoothing; std::isnan(share) || share < 0 || share > 1) {
    fail("{}: label_smoothing is {}. Give a share from 0 to 1.", loss, share);
  }
  if (options.ignore_index && is_floating(target.dtype())) {
    fail("{}: ignore_index needs class indices, and the target is {}. Drop it, or pass indices.",
         loss, target);
  }
  return problem;
}

/// The sum of `terms` over the classes, each times its class's weight if there is one.
Tensor sum_over_classes(const Tensor& terms, const Tensor& weight) {
  return sum(weight.defined() ? terms * weight : terms, -1);
}

double share_per_class(const Tensor& scores, double share) {
  return share / static_cast<double>(scores.size(-1));
}

Tensor probability_loss(const Tensor& log_probabilities, const Tensor& target, const Tensor& weight,
                        const CrossEntropyOptions& options) {
  Tensor wanted = target.to(log_probabilities.dtype());
  if (const double share = options.label_smoothing; share > 0) {
    wanted = wanted * (1 - share) + share_per_class(log_probabilities, share);
  }
  return reduce(-sum_over_classes(log_probabilities * wanted, weight), options.reduction);
}

/// Each label's loss, with an error that speaks of labels where they are known by now.
Tensor at_labels(std::string_view loss, const Tensor& scores, bool are_logits,
                 const Tensor& labels) {
  try {
    return are_logits && scores.numel() > 0 ? detail::cross_entropy_by_row(scores, labels)
                                            : -gather(scores, -1, labels.unsqueeze(-1)).squeeze(-1);
  } catch (const Error&) {
    if (detail::impl(labels).storage->is_pending()) {
      throw;
    }
    const std::int64_t classes = scores.size(-1);
    for (const std::int64_t label : labels.to_vector<std::int64_t>()) {
      if (label < 0 || label >= classes) {
        fail(
            "{0}: the class label {1} is out of range for {2} classes. Use labels from 0 to {3}. "
            "If it marks a missing label, pass {{.ignore_index = {1}}}.",
            loss, label, classes, classes - 1);
      }
    }
    throw;
  }
}

/// Minus the log probability of every class, given that of the labelled one. Made so, its gradient
/// needs none of them.
Tensor surprisals(const Tensor& scores, bool are_logits, const Tensor& labels,
                  const Tensor& labelled) {
  return are_logits ? gather(scores, -1, labels.unsqueeze(-1)) - scores + labelled.unsqueeze(-1)
                    : -scores;
}

Tensor index_loss(std::string_view loss, const Tensor& scores, bool are_logits,
                  const Tensor& target, const Tensor& weight, const CrossEntropyOptions& options) {
  const Tensor counted = options.ignore_index ? ne(target, *options.ignore_index) : Tensor();
  const Tensor index = counted.defined() ? where(counted, target, 0) : target;

  const Tensor plain = at_labels(loss, scores, are_logits, index);
  Tensor losses = plain;
  Tensor shares;  // Each target's part in the mean's divisor; undefined while all have 1.
  if (weight.defined()) {
    shares = embedding(index, weight.unsqueeze(1)).squeeze(-1);
    losses = losses * shares;
  }
  if (const double share = options.label_smoothing; share > 0) {
    losses = losses * (1 - share) +
             sum_over_classes(surprisals(scores, are_logits, index, plain), weight) *
                 share_per_class(scores, share);
  }
  if (counted.defined()) {
    losses = where(counted, losses, 0);
    shares = shares.defined() ? where(counted, shares, 0) : counted.to(losses.dtype());
  }
  if (options.reduction == Reduction::mean && shares.defined()) {
    const Tensor total = sum(losses);
    const Tensor divisor = sum(shares);
    return total / where(eq(divisor, 0), 1, divisor);
  }
  return reduce(losses, options.reduction);
}

Tensor class_loss(std::string_view loss, const Tensor& given, bool are_logits, const Tensor& wanted,
                  const CrossEntropyOptions& options) {
  const auto [scores, target] = class_problem(loss, given, wanted, options);
  const Tensor weight = options.weight.defined() ? options.weight.to(scores.dtype()) : Tensor();
  return is_floating(target.dtype())
             ? probability_loss(are_logits ? log_softmax(scores) : scores, target, weight, options)
             : index_loss(loss, scores, are_logits, target, weight, options);
}

/// `factor` in the dtype of `logits`. Throws Error if multiplying by it would change their shape.
Tensor element_factor(std::string_view loss, std::string_view name, const Tensor& factor,
                      const Tensor& logits) {
  const Shape& sizes = factor.shape();
  const auto fits = [](std::int64_t size, std::int64_t full) { return size == 1 || size == full; };
  if (factor.dim() > logits.dim() ||
      !std::equal(sizes.begin(), sizes.end(), logits.shape().end() - factor.dim(), fits)) {
    fail(
        "{}: the output is {} and {} is {}. "
        "Give it a shape that broadcasts to the output's.",
        loss, logits, name, factor);
  }
  return factor.to(logits.dtype());
}

}  // namespace

Tensor mse_loss(const Tensor& output, const Tensor& target, const LossOptions& options) {
  return reduce(square(residual("mse_loss", output, target)), options.reduction);
}

Tensor mae_loss(const Tensor& output, const Tensor& target, const LossOptions& options) {
  return reduce(abs(residual("mae_loss", output, target)), options.reduction);
}

Tensor l1_loss(const Tensor& output, const Tensor& target, const LossOptions& options) {
  return reduce(abs(residual("l1_loss", output, target)), options.reduction);
}

Tensor huber_loss(const Tensor& output, const Tensor& target, const HuberOptions& options) {
  if (std::isnan(options.delta) || options.delta <= 0) {
    fail("huber_loss: delta is {}. Give a positive one.", options.delta);
  }
  const Tensor error = residual("huber_loss", output, target);
  const Tensor slope = clamp(error, -options.delta, options.delta);
  return reduce(slope * (error - 0.5 * slope), options.reduction);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options) {
  return class_loss("cross_entropy", logits, true, target, options);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                const CrossEntropyOptions& options) {
  return class_loss("nll_loss", log_probabilities, false, target, options);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options) {
  constexpr std::string_view name = "binary_cross_entropy_with_logits";
  require_pair(name, logits, target);
  const Tensor wanted = target.to(logits.dtype());
  Tensor losses = softplus(logits);
  losses = losses - logits * wanted;
  if (options.pos_weight.defined()) {
    const Tensor extra =
        (element_factor(name, "pos_weight", options.pos_weight, logits) - 1) * wanted;
    losses = losses + extra * softplus(-logits);
  }
  if (options.weight.defined()) {
    losses = losses * element_factor(name, "weight", options.weight, logits);
  }
  return reduce(losses, options.reduction);
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                            const BinaryCrossEntropyOptions& options) {
  constexpr std::string_view name = "binary_cross_entropy";
  require_pair(name, probabilities, target);
  const auto bounded = [](const Tensor& is_impossible, const Tensor& logarithm) {
    return where(is_impossible, -100, clamp_min(logarithm, -100));
  };
  const Tensor is_zero = probabilities == 0;
  const Tensor is_one = probabilities == 1;
  const Tensor wanted = target.to(probabilities.dtype());
  Tensor positive = wanted * bounded(is_zero, log(where(is_zero, 1, probabilities)));
  if (options.pos_weight.defined()) {
    positive = positive * element_factor(name, "pos_weight", options.pos_weight, probabilities);
  }
  Tensor losses =
      (wanted - 1) * bounded(is_one, log1p(-where(is_one, 0, probabilities))) - positive;
  if (options.weight.defined()) {
    losses = losses * element_factor(name, "weight", options.weight, probabilities);
  }
  return reduce(losses, options.reduction);
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, const KLDivOptions& options) {
  require_pair("kl_div", log_probabilities, target);
  const Tensor shares = options.log_target ? exp(target) : target;
  const Tensor is_zero = shares == 0;
  const Tensor logarithms = options.log_target ? target : log(where(is_zero, 1, target));
  return reduce(shares * where(is_zero, 0, logarithms - log_probabilities), options.reduction);
}

Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           const TripletMarginOptions& options) {
  const auto distance = [&](const Tensor& a, const Tensor& b) {
    return vector_norm(residual("triplet_margin_loss", a, b) + options.epsilon, options.p, -1);
  };
  Tensor far = distance(anchor, negative);
  far = options.swap ? minimum(far, distance(positive, negative)) : far;
  return reduce(clamp_min(options.margin + distance(anchor, positive) - far, 0), options.reduction);
}

}  // namespace tensorlite
