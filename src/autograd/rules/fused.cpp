// The derivatives of attention, normalisation and cross-entropy. Each rule reads a few statistics
// that its op has left, and goes through the decomposition when it is to be differentiated again.

#include <tensorlite/core/ops.h>

#include "autograd/engine.h"
#include "autograd/rules/rule.h"
#include "core/ops/attention.h"
#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

using In = const Tensor&;

Gradients derive_attention(const Saved& saved, In grad) {
  if (this_thread.grad_enabled || saved.wants(AttentionInput::bias)) {
    return through_decomposition(saved, grad);
  }
  std::array<Tensor, AttentionInput::gradient + 1> inputs;
  for (std::size_t index = 0; index < AttentionInput::output; ++index) {
    inputs[index] = saved.input(index);
  }
  inputs[AttentionInput::output] = saved.output();
  inputs[AttentionInput::statistics] = saved.result(1);
  inputs[AttentionInput::gradient] = grad;
  const Results gradients = apply_for_all(Op::attention_back, inputs, saved.attributes());
  return {gradients.begin(), gradients.end()};
}

/// Whether a weight of `shape` is one number for each of `statistics`, as BatchNorm's is.
bool goes_with(Shape shape, In statistics) {
  while (std::ssize(shape) < statistics.dim()) {
    shape.insert_at(0, 1);
  }
  return shape == statistics.shape();
}

Gradients derive_normalize(const Saved& saved, In grad) {
  if (this_thread.grad_enabled) {
    return through_decomposition(saved, grad);
  }
  const bool centres = saved.attributes()[0] != 0;
  const Axes axes(saved.attributes().begin() + 1, saved.attributes().end());
  const Tensor x = saved.input(0);
  const Tensor inverse = saved.result(1);
  const Tensor weight = saved.wanted.size() > 2 ? saved.input(2) : Tensor();
  const Tensor normal = (centres ? x - saved.result(3) : x) * inverse;
  const Tensor terms = grad * normal;
  const double share = static_cast<double>(inverse.numel()) / static_cast<double>(x.numel());

  // Such a weight is a factor of the sums, which are then its own gradient and the bias's too.
  const bool is_outside = !weight.defined() || goes_with(weight.shape(), inverse);
  const Tensor of_normal = is_outside ? grad : grad * weight;
  const Tensor along = sum(is_outside ? terms : terms * weight, axes, true);
  const Tensor level = centres ? sum(of_normal, axes, true) : Tensor();
  Tensor of_x = if_wanted(saved, 0, [&] {
    const Tensor rest = of_normal - normal * (along * share);
    return (centres ? rest - level * share : rest) *
           (is_outside && weight.defined() ? inverse * weight : inverse);
  });
  const bool has_sums = is_outside && weight.defined();
  return {std::move(of_x), Tensor(), has_sums ? along.reshape(weight.shape()) : terms,
          has_sums && centres && saved.wants(3) && saved.shape(3) == weight.shape()
              ? level.reshape(weight.shape())
              : grad};
}

Gradients derive_cross_entropy(const Saved& saved, In grad) {
  if (this_thread.grad_enabled) {
    return through_decomposition(saved, grad);
  }
  const Tensor shares = exp(saved.input(0) - saved.result(1)) * (grad / saved.result(2));
  return {scatter_add(shares, -1, saved.input(1), -grad)};
}

}  // namespace

Gradients through_decomposition(const Saved& saved, const Tensor& grad) {
  const bool create_graph = this_thread.grad_enabled;
  std::vector<Tensor> inputs;
  std::vector<Tensor> targets;  // Each is new, as one tensor may be several of the operands.
  for (std::size_t index = 0; index < saved.wanted.size(); ++index) {
    inputs.push_back(saved.input(index));
    if (saved.wants(index)) {
      inputs.back() = apply(Op::alias, {inputs.back()});
      impl(inputs.back()).requires_grad = true;
      targets.push_back(inputs.back());
    }
  }
  Results results;
  {
    const Override<bool> on(this_thread.grad_enabled, true);
    results = definition(saved.node.op()).decompose(inputs, saved.attributes());
  }
  std::vector<Gradient> totals(targets.size());
  for (std::size_t number = 0; number <= saved.later.size(); ++number) {
    const Tensor& seed = number == 0 ? grad : saved.later[number - 1];
    if (seed.defined() && results[number].requires_grad()) {
      const std::vector<Gradient> parts =
          gradients_of(results[number], seed, targets, {true, create_graph});
      for (std::size_t index = 0; index < targets.size(); ++index) {
        accumulate(totals[index], parts[index], targets[index].shape());
      }
    }
  }
  Gradients gradients;
  for (std::size_t index = 0, next = 0; index < saved.wanted.size(); ++index) {
    gradients.push_back(saved.wants(index) ? totals[next++].values : Tensor());
  }
  return gradients;
}

Rule fused_rule(Op op) {
  switch (op) {
    case Op::attention:
      return {saves_everything, derive_attention};
    case Op::normalize:
      return {saves_everything, derive_normalize};
    case Op::cross_entropy:
      return {saves_everything, derive_cross_entropy};
    default:
      return {};
  }
}

}  // namespace tensorlite::detail
