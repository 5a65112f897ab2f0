// How much arithmetic each op does. The cost model, the report and the profile all count by these.

#include <algorithm>

#include "core/ops/rules.h"

namespace tensorlite::detail::counts {
namespace {

double size_of(const Layout& layout) { return static_cast<double>(layout.numel()); }

/// The elements of the first `axes` axes.
double leading(const Layout& layout, int axes) {
  return static_cast<double>(Shape(layout.shape.begin(), layout.shape.begin() + axes).numel());
}

}  // namespace

double nothing(const OpCall& /*call*/) { return 0; }

double elements(const OpCall& call) {
  return std::max(size_of(call.output), size_of(*call.inputs[0]));
}

double product(const OpCall& call) {
  return 2 * size_of(call.output) * static_cast<double>(call.inputs[0]->shape.back());
}

double outer_sum(const OpCall& call) {
  return 2 * size_of(*call.inputs[0]) * static_cast<double>(call.output.shape[1]);
}

double scatter(const OpCall& call) { return size_of(*call.inputs.back()); }

double convolution(const OpCall& call) {
  const Layout& outputs = call.op == Op::conv ? call.output : *call.inputs[0];
  const Layout& weight = call.op == Op::conv_weight_back ? call.output : *call.inputs[1];
  return 2 * leading(outputs, 3) * size_of(weight);
}

double recurrence(const OpCall& call) {
  return 2 * leading(call.output, 2) * size_of(*call.inputs[1]);
}

}  // namespace tensorlite::detail::counts
