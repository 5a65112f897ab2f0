// A recurrent layer written out step by step, which gives it second derivatives.

#include <tensorlite/core/ops.h>

#include <algorithm>
#include <vector>

#include "core/ops/rules.h"
#include "core/ops/sequences.h"

namespace tensorlite::detail {

Results decompositions::recurrence(Tensors inputs, const Attributes& attributes) {
  const auto settings = RecurrenceAttributes::from(attributes);
  const std::int64_t steps = inputs[0].size(1);
  const std::int64_t width = inputs[1].size(1);
  const Device device = inputs[0].device();  // The defaults of these three are on none.
  Tensor hidden = inputs[3].to(device);
  Tensor cell = inputs[4].to(device);
  const Tensor lengths = inputs[5].to(device);
  std::vector<Tensor> outputs(steps);
  for (std::int64_t number = 0; number < steps; ++number) {
    const std::int64_t time = settings.reverse ? steps - 1 - number : number;
    const Tensor counts = (lengths > time).unsqueeze(1);
    const std::vector<Tensor> x = split(where(counts, inputs[0].select(1, time), 0), width, 1);
    const std::vector<Tensor> h = split(linear(hidden, inputs[1], inputs[2]), width, 1);
    const Tensor first = sigmoid(x[0] + h[0]);
    const Tensor second = sigmoid(x[1] + h[1]);
    Tensor next;
    if (settings.cell == Cell::lstm) {
      const Tensor next_cell = second * cell + first * tanh(x[2] + h[2]);
      next = sigmoid(x[3] + h[3]) * tanh(next_cell);
      cell = where(counts, next_cell, cell);
    } else {
      const Tensor candidate = tanh(x[2] + first * h[2]);
      next = candidate + second * (hidden - candidate);
    }
    hidden = where(counts, next, hidden);
    outputs[time] = where(counts, next, 0);
  }
  return {stack(outputs, 1), hidden, cell};
}

}  // namespace tensorlite::detail
