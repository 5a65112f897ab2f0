// The ops that take statistics along some axes: normalisation and cross-entropy. No back end has a
// kernel for them, since their decompositions fuse. They are ops for their short derivatives.

#include <tensorlite/core/ops.h>

#include "core/ops/rules.h"

namespace tensorlite::detail {

void later_shapes::normalize(const OpCall& call, LaterLayouts& later) {
  Shape shape = call.output.shape;
  for (const std::int64_t axis : std::span(call.attributes).subspan(1)) {
    shape[axis] = 1;
  }
  later.resize(call.attributes[0] != 0 ? 3 : 2, contiguous_layout(shape, call.output.dtype));
}

Results decompositions::normalize(Tensors inputs, const Attributes& attributes) {
  const Axes axes(attributes.begin() + 1, attributes.end());
  const Tensor average = attributes[0] != 0 ? mean(inputs[0], axes, true) : Tensor();
  const Tensor centred = average.defined() ? inputs[0] - average : inputs[0];
  const Tensor variance = mean(square(centred), axes, true);
  const Tensor inverse = rsqrt(variance + inputs[1]);
  Tensor y = centred * inverse;
  y = inputs.size() > 2 ? y * inputs[2] : y;
  Results results{inputs.size() > 3 ? y + inputs[3] : y, inverse, variance};
  if (average.defined()) {
    results.push_back(average);
  }
  return results;
}

void shapes::cross_entropy(Op /*op*/, const Attributes& /*attributes*/, Layouts inputs,
                           Layout& output) {
  output.shape = inputs[1]->shape;
}

void later_shapes::cross_entropy(const OpCall& call, LaterLayouts& later) {
  later.resize(2, call.output);
}

Results decompositions::cross_entropy(Tensors inputs, const Attributes& /*attributes*/) {
  const Tensor& logits = inputs[0];
  const Tensor picked = gather(logits, -1, inputs[1]);
  const Tensor largest = amax(logits.detach(), -1, true);
  const Tensor total = sum(exp(logits - largest), -1, true);
  return {log(total) - (picked - largest), largest, total};
}

}  // namespace tensorlite::detail
