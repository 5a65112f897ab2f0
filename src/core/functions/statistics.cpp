#include "core/functions/statistics.h"

#include "core/functions/promotion.h"

namespace tensorlite::detail {

Normalized normalize(const Tensor& x, const Axes& axes, bool centres, double epsilon,
                     const Tensor& weight, const Tensor& bias) {
  DType result = x.dtype();
  for (const Tensor* parameter : {&weight, &bias}) {
    result = parameter->defined() ? promote(result, parameter->dtype()) : result;
  }
  const DType dtype = promote(result, float32);
  SmallVector<Tensor, 4> inputs{x.to(dtype), literal(epsilon, dtype)};
  if (weight.defined() || bias.defined()) {
    inputs.push_back(weight.defined() ? weight.to(dtype) : literal(1, dtype));
  }
  if (bias.defined()) {
    inputs.push_back(bias.to(dtype));
  }
  Attributes attributes{centres ? 1 : 0};
  for (const std::int64_t axis : axes) {
    attributes.push_back(axis);
  }
  const Results results = apply_for_all(Op::normalize, inputs, attributes);
  return {results[0].to(result), centres ? results[3] : Tensor(), results[2]};
}

Tensor cross_entropy_by_row(const Tensor& logits, const Tensor& labels) {
  const Tensor index = as_index("gather", labels, logits, -1).unsqueeze(-1);
  return in_full_precision(logits, [&](const Tensor& x) {
    return apply_for_all(Op::cross_entropy, std::array{x, index}, {})[0].squeeze(-1);
  });
}

}  // namespace tensorlite::detail
