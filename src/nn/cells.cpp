#include <tensorlite/core/arranging.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/cells.h>

#include <cmath>

#include "core/fail.h"

namespace tensorlite {
namespace detail {

CellParameters::CellParameters(const char* name, std::int64_t gates, std::int64_t input_size,
                               std::int64_t hidden_size, const nn::CellOptions& options) {
  if (input_size < 1 || hidden_size < 1) {
    fail("{}: cannot map {} features to {}. Give positive counts.", name, input_size, hidden_size);
  }
  const double bound = 1 / std::sqrt(static_cast<double>(hidden_size));
  const auto draw = [bound](const Shape& shape) {
    return lazy_uniform(shape, -bound, bound).set_requires_grad();
  };
  weight_ih = draw({gates * hidden_size, input_size});
  weight_hh = draw({gates * hidden_size, hidden_size});
  if (options.bias) {
    bias_ih = draw({gates * hidden_size});
    bias_hh = draw({gates * hidden_size});
  }
}

void CellParameters::list(nn::Members& members) {
  members.parameter("weight_ih", weight_ih);
  members.parameter("weight_hh", weight_hh);
  members.parameter("bias_ih", bias_ih);
  members.parameter("bias_hh", bias_hh);
}

Tensor CellParameters::checked(const char* name, const Tensor& x, const Tensor& state) const {
  if (x.dim() != 2 || x.size(1) != weight_ih.size(1) ||
      (state.defined() && state.shape() != Shape{x.size(0), weight_hh.size(1)})) {
    fail("{}: the input is {} and the state is {}. Pass [rows, {}] and [rows, {}].", name, x, state,
         weight_ih.size(1), weight_hh.size(1));
  }
  return state.defined() ? state : zeros({x.size(0), weight_hh.size(1)}, x.dtype(), x.device());
}

}  // namespace detail

namespace nn {

RecurrentState LSTMCell::forward(const Tensor& x, const RecurrentState& state) const {
  const Tensor hidden = checked("LSTMCell", x, state.hidden);
  const std::vector<Tensor> gates =
      chunk(linear(x, weight_ih, bias_ih) + linear(hidden, weight_hh, bias_hh), 4, 1);
  const Tensor cell =
      sigmoid(gates[1]) * checked("LSTMCell", x, state.cell) + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(cell), cell};
}

Tensor GRUCell::forward(const Tensor& x, const Tensor& hidden) const {
  const Tensor before = checked("GRUCell", x, hidden);
  const std::vector<Tensor> own = chunk(linear(x, weight_ih, bias_ih), 3, 1);
  const std::vector<Tensor> kept = chunk(linear(before, weight_hh, bias_hh), 3, 1);
  const Tensor candidate = tanh(own[2] + sigmoid(own[0] + kept[0]) * kept[2]);
  return candidate + sigmoid(own[1] + kept[1]) * (before - candidate);
}

}  // namespace nn
}  // namespace tensorlite
