// Products, normalisations, dropout and losses.

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/core/linalg.h>
#include <tensorlite/nn/losses.h>

#include "core/functions/statistics.h"
#include "io/onnx/operators/operator.h"
#include "nn/channel_norms.h"
#include "nn/channels.h"

namespace tensorlite::detail::onnx {
namespace {

Tensor product(const Tensor& a, const Tensor& b) {
  if (is_floating(a.dtype())) {
    return matmul(a, b);
  }
  return einsum(text("{},{}", a.dim() > 1 ? "...ij" : "j", b.dim() > 1 ? "...jk" : "j"), {a, b});
}

Tensor product_plus(const Tensor& a, const Tensor& b, const Tensor& bias) {
  const bool is_layer = is_floating(a.dtype()) && b.dim() == 2 && bias.shape() == Shape{b.size(1)};
  return is_layer ? linear(a, b.t(), bias) : product(a, b) + bias;
}

Tensor scaled(const Tensor& x, double factor) {
  return factor == 1 ? x : (x * factor).to(x.dtype());
}

Tensor gemm(In c) {
  const Tensor a =
      scaled(c.step.integer("transA", 0) != 0 ? c[0].t() : c[0], c.step.real("alpha", 1));
  const Tensor b = c.step.integer("transB", 0) != 0 ? c[1].t() : c[1];
  return c.has(2) ? product_plus(a, b, scaled(c[2], c.step.real("beta", 1))) : product(a, b);
}

Tensor batch_normalization(In c) {
  const Tensor x = c[0];
  const Tensor mean = c[3];
  const Tensor variance = c[4];
  const double epsilon = c.step.real("epsilon", 1e-5);
  require(x.dim() >= 2, "input");
  c.give(1, mean);
  c.give(2, variance);
  if (!c.is_training() || c.step.attribute("untracked") != nullptr) {
    return scaled_by_variance(x - along_channels(mean, x.dim()), variance, c[1], c[2], epsilon);
  }
  if (!c.is_buffer(3) || !c.is_buffer(4)) {
    fail(
        "its running statistics are no weights of the file, so it cannot train. Call eval() first");
  }
  const BatchStatistics result = batch_norm(x, c[1], c[2], epsilon);
  const double kept = c.step.real("momentum", 0.9);
  const auto guard = no_grad();
  const Tensor next_mean = mean * kept + result.mean * (1 - kept);
  const Tensor next_variance = variance * kept + result.unbiased_variance * (1 - kept);
  mean.copy_(next_mean);
  variance.copy_(next_variance);
  return result.values;
}

std::string lacks_statistics(const Plan& plan, const Step& step) {
  const bool gives_them = std::ranges::any_of(plan.outputs, [&](int output) {
    return std::count(step.outputs.begin() + 1, step.outputs.end(), output) > 0;
  });
  return gives_them ? "whose new statistics are outputs of the model" : "";
}

Tensor group_normalization(In c) {
  const std::int64_t groups = c.step.integer("num_groups", 0);
  const std::int64_t channels = c[0].size(1);
  require(groups > 0 && channels % groups == 0, "num_groups");
  const auto by_channel = [&](const Tensor& v) {  // Operator set 18 had one for each group.
    return v.numel() == channels ? v : repeat_interleave(v, channels / groups, 0);
  };
  return group_norm(c[0], groups, by_channel(c[1]), by_channel(c[2]), c.step.real("epsilon", 1e-5));
}

template <bool centres>
Tensor last_axes_normalization(In c) {
  const Tensor x = c[0];
  const double epsilon = c.step.real("epsilon", 1e-5);
  const Axes axes = axes_from(axis_among(x.dim(), c.step.integer("axis", -1)), x.dim());
  for (std::size_t index = 1; c.has(index); ++index) {
    Shape shape = x.shape();
    require(broadcast_into(shape, c[index].shape()) && shape == x.shape(), "scale or bias");
  }
  if (c.step.gives(1) || c.step.gives(2)) {
    c.give(1, mean(x, axes, true));
    c.give(2, rsqrt(var(x, axes, true, 0) + epsilon));
  }
  return normalize(x, axes, centres, epsilon, c[1], c.optional(2)).values;
}

Tensor drop(In c) {
  const Tensor x = c[0];
  const double ratio = c.real(1, c.step.real("ratio", 0.5));
  if (!c.step.gives(1)) {
    return dropout(x, ratio, c.is_training());
  }
  const Tensor factors = dropout(ones_like(x), ratio, c.is_training());
  c.give(1, c.step.operator_set < 10 ? sign(factors) : factors > 0);
  return x * factors;
}

std::string lacks_mode(const Plan& plan, const Step& step) {
  const bool is_given = step.input(2) != absent && !plan.slots[step.inputs[2]].is_fixed();
  return is_given ? "whose training_mode is an input (ours is the module's)" : "";
}

template <bool takes_logits>
Tensor class_loss(In c) {
  const std::string_view reduction = c.step.word("reduction", "mean");
  CrossEntropyOptions options{.weight = c.optional(2), .class_axis = 1};
  options.reduction = reduction == "mean"  ? Reduction::mean
                      : reduction == "sum" ? Reduction::sum
                                           : Reduction::none;
  if (c.step.attribute("ignore_index") != nullptr) {
    options.ignore_index = c.step.integer("ignore_index", 0);
  }
  if (c.step.gives(1)) {
    c.give(1, log_softmax(c[0], 1));
  }
  return (takes_logits ? cross_entropy : nll_loss)(c[0], c[1], options);
}

constexpr std::string_view of_losses = "ignore_index reduction=none|sum|mean";

constexpr Operator layer_table[] = {
    {"BatchNormalization", "xwwrr", "epsilon momentum spatial=1 training_mode untracked",
     batch_normalization, 3, lacks_statistics, 7, true},
    {"Dropout", "xss", "ratio seed", drop, 2, lacks_mode, 7, true},
    {"Einsum", "w*", "equation", [](In c) { return einsum(c.step.word("equation", ""), c.all()); }},
    {"Gemm", "www", "alpha beta transA transB", gemm},
    {"GroupNormalization", "xww", "epsilon num_groups stash_type=1", group_normalization},
    {"InstanceNormalization", "xww", "epsilon",
     [](In c) {
       require(c[0].size(1) > 0, "input");
       return group_norm(c[0], c[0].size(1), c[1], c[2], c.step.real("epsilon", 1e-5));
     }},
    {"LayerNormalization", "xww", "axis epsilon stash_type=1", last_axes_normalization<true>, 3},
    {"MatMul", "ww", "", [](In c) { return product(c[0], c[1]); }},
    {"MatMul and Add", "xxx", "", [](In c) { return product_plus(c[0], c[1], c[2]); }},
    {"NegativeLogLikelihoodLoss", "xxs", of_losses, class_loss<false>},
    {"RMSNormalization", "xw", "axis epsilon stash_type=1", last_axes_normalization<false>},
    {"SoftmaxCrossEntropyLoss", "xxs", of_losses, class_loss<true>, 2},
};

}  // namespace

Operators layer_operators() { return layer_table; }

}  // namespace tensorlite::detail::onnx
