#include <tensorlite/core/ops.h>

#include "autograd/rules/rule.h"

namespace tensorlite::detail {
namespace {

Gradients derive_linear(const Saved& saved, const Tensor& grad) {
  const auto of_weight = [&] {
    // For a transposed weight, as matmul passes it, the gradient then lies as the weight does.
    const Layout& weight = saved.node.inputs()[1].layout;
    return (weight.is_contiguous() ? apply(Op::outer_sum, {grad, saved.input(0)})
                                   : apply(Op::outer_sum, {saved.input(0), grad}).t())
        .to(weight.dtype);
  };
  Tensor weight_gradient = if_wanted(saved, 1, of_weight);
  return {if_wanted(saved, 0, [&] { return linear(grad, saved.input(1).t()); }),
          std::move(weight_gradient), grad};
}

Gradients derive_outer_sum(const Saved& saved, const Tensor& of_sum) {
  const Tensor grad = of_sum.to(saved.node.inputs()[0].layout.dtype);
  return {if_wanted(saved, 0, [&] { return linear(saved.input(1), grad); }),
          if_wanted(saved, 1, [&] { return linear(saved.input(0), grad.t()); })};
}

Gradients derive_bmm(const Saved& saved, const Tensor& grad) {
  return {if_wanted(saved, 0, [&] { return matmul(grad, saved.input(1).transpose(-1, -2)); }),
          if_wanted(saved, 1, [&] { return matmul(saved.input(0).transpose(-1, -2), grad); })};
}

}  // namespace

Rule product_rule(Op op) {
  switch (op) {
    case Op::linear:
      return {saves_both, derive_linear};
    case Op::outer_sum:
      return {saves_both, derive_outer_sum};
    case Op::bmm:
      return {saves_both, derive_bmm};
    default:
      return {};
  }
}

}  // namespace tensorlite::detail
