#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/recurrent.h>

#include <cmath>
#include <string>
#include <string_view>

#include "core/fail.h"
#include "core/functions/sequence.h"
#include "nn/lengths.h"

namespace tensorlite::detail {
namespace {

/// The mask is drawn with the steps first, so that it does not depend on how many are padding.
Tensor dropout_by_step(const Tensor& x, double p) {
  if (p == 0) {
    return x;
  }
  return x *
         dropout(ones({x.size(1), x.size(0), x.size(2)}, x.dtype(), x.device()), p).transpose(0, 1);
}

}  // namespace

RecurrentLayers::RecurrentLayers(Kind kind, std::int64_t input_size, std::int64_t hidden_size,
                                 const nn::RecurrentOptions& options)
    : kind_(kind), input_size_(input_size), hidden_size_(hidden_size), options_(options) {
  if (input_size < 1 || hidden_size < 1 || options.layers < 1) {
    fail("{}: cannot map {} features to {} in {} layers. Give positive counts.", name(), input_size,
         hidden_size, options.layers);
  }
  if (std::isnan(options.dropout) || options.dropout < 0 || options.dropout > 1) {
    fail("{}: the dropout is {}. Give a probability from 0 to 1.", name(), options.dropout);
  }
  const double bound = 1 / std::sqrt(static_cast<double>(hidden_size));
  const auto draw = [bound](const Shape& shape) {
    return lazy_uniform(shape, -bound, bound).set_requires_grad();
  };
  const std::int64_t gates = (kind == Kind::lstm ? 4 : 3) * hidden_size;
  for (std::int64_t pass = 0; pass < options.layers * directions(); ++pass) {
    const std::int64_t features = pass < directions() ? input_size : directions() * hidden_size;
    passes_.push_back({draw({gates, features}), draw({gates, hidden_size}),
                       options.bias ? draw({gates}) : Tensor(),
                       options.bias ? draw({gates}) : Tensor()});
  }
}

void RecurrentLayers::list(nn::Members& members) {
  std::int64_t index = 0;
  for (Pass& pass : passes_) {
    const std::string suffix =
        text("_l{}{}", index / directions(), index % directions() == 1 ? "_reverse" : "");
    members.parameter("weight_ih" + suffix, pass.input);
    members.parameter("weight_hh" + suffix, pass.hidden);
    members.parameter("bias_ih" + suffix, pass.input_bias);
    members.parameter("bias_hh" + suffix, pass.hidden_bias);
    ++index;
  }
}

void RecurrentLayers::require_input(const Tensor& x) const {
  const Tensor& weight = passes_.front().input;
  if (x.dim() != 3 || x.size(2) != input_size_ || x.dtype() != weight.dtype()) {
    fail("{}: the input is {} and the weight is {}. Pass {}[{}, {}].", name(), x, weight,
         weight.dtype(), options_.batch_first ? "rows, steps" : "steps, rows", input_size_);
  }
  if (x.size(1 - row_axis()) == 0) {
    fail("{}: the input {} has no steps. Drop empty sequences.", name(), x);
  }
}

void RecurrentLayers::require_state(const Tensor& x, const nn::RecurrentState& state) const {
  if (kind_ == Kind::gru && state.cell.defined()) {
    fail("GRU: the initial state has a cell, {}. Only an LSTM has one: give `hidden` alone.",
         state.cell);
  }
  const Shape wanted{std::ssize(passes_), x.size(row_axis()), hidden_size_};
  const auto require = [&](std::string_view part, const Tensor& given) {
    if (given.defined() && (given.shape() != wanted || given.dtype() != x.dtype())) {
      fail(
          "{}: the input is {} and the initial {} state is {}. "
          "Pass {}{}: layers times directions, rows, hidden size.",
          name(), x, part, given, x.dtype(), wanted);
    }
  };
  require("hidden", state.hidden);
  require("cell", state.cell);
}

nn::RecurrentResult RecurrentLayers::run(const Tensor& x, const Tensor& lengths,
                                         const nn::RecurrentState& initial, bool training) const {
  require_input(x);
  require_state(x, initial);
  const Tensor steps = row_lengths(name(), "lengths", x, x.size(row_axis()), lengths);

  Tensor features = options_.batch_first ? x : x.transpose(0, 1);
  const double dropped = training ? options_.dropout : 0;
  const auto of_pass = [](const Tensor& states, std::int64_t pass) {
    return states.defined() ? states[pass] : Tensor();
  };
  std::vector<Tensor> hidden;
  std::vector<Tensor> cell;
  for (std::int64_t first = 0; first < std::ssize(passes_); first += directions()) {
    const Tensor input = first > 0 ? dropout_by_step(features, dropped) : features;
    for (std::int64_t index = first; index < first + directions(); ++index) {
      const Pass& pass = passes_[index];
      const Recurrence result = recurrence(
          kind_ == Kind::lstm ? Cell::lstm : Cell::gru, input,
          {pass.input, pass.hidden, pass.input_bias, pass.hidden_bias},
          of_pass(initial.hidden, index), of_pass(initial.cell, index), steps, index > first);
      features = index > first ? cat({features, result.output}, 2) : result.output;
      hidden.push_back(result.hidden);
      cell.push_back(result.cell);
    }
  }
  return {options_.batch_first ? features : features.transpose(0, 1).contiguous(),
          {stack(hidden), kind_ == Kind::lstm ? stack(cell) : Tensor()}};
}

}  // namespace tensorlite::detail
