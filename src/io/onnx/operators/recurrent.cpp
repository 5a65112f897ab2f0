// LSTM, GRU and RNN. Their inputs are x, the two weights, the biases, the lengths and the states.

#include "core/functions/sequence.h"
#include "io/onnx/operators/operator.h"

namespace tensorlite::detail::onnx {
namespace {

/// One direction's operands, with the rows first and the gates in PyTorch's order.
struct Pass {
  Tensor x;
  CellWeights weights;
  Tensor hidden;
  Tensor cell;
  Tensor lengths;
  bool reverses;
};

/// For the cells that no kernel has. `next` takes the input's share of the gates and the state.
template <class Next>
Recurrence unrolled(const Pass& pass, Next next) {
  const Tensor shares = linear(pass.x, pass.weights.input, pass.weights.input_bias);
  std::vector<Tensor> outputs(pass.x.size(1));
  Tensor hidden = pass.hidden;
  for (std::int64_t number = 0; number < std::ssize(outputs); ++number) {
    const std::int64_t time = pass.reverses ? std::ssize(outputs) - 1 - number : number;
    const Tensor state = next(shares.select(1, time), hidden);
    const Tensor counts = pass.lengths.defined() ? (pass.lengths > time).unsqueeze(1) : Tensor();
    hidden = counts.defined() ? where(counts, state, hidden) : state;
    outputs[time] = counts.defined() ? where(counts, state, 0) : state;
  }
  return {stack(outputs, 1), hidden, {}};
}

Recurrence run_pass(const Step& step, const Pass& pass) {
  const CellWeights& w = pass.weights;
  if (step.type == "RNN") {
    const Attribute* const named = step.attribute("activations");
    const auto activation = named != nullptr && named->texts[0] == "Relu" ? relu : tanh;
    return unrolled(pass, [&](const Tensor& share, const Tensor& hidden) {
      return activation(share + linear(hidden, w.hidden, w.hidden_bias));
    });
  }
  if (step.type == "LSTM" || step.integer("linear_before_reset", 0) != 0) {
    return recurrence(step.type == "LSTM" ? Cell::lstm : Cell::gru, pass.x, w, pass.hidden,
                      pass.cell, pass.lengths, pass.reverses);
  }
  const std::vector<Tensor> weights = chunk(w.hidden, 3);
  const std::vector<Tensor> biases = chunk(w.hidden_bias, 3);
  return unrolled(pass, [&](const Tensor& share, const Tensor& hidden) {
    const std::vector<Tensor> own = chunk(share, 3, 1);
    const auto gate = [&](int index, const Tensor& state) {
      return own[index] + linear(state, weights[index], biases[index]);
    };
    const Tensor candidate = tanh(gate(2, sigmoid(gate(0, hidden)) * hidden));
    return candidate + sigmoid(gate(1, hidden)) * (hidden - candidate);
  });
}

Pass pass_of(In c, std::int64_t direction) {
  const bool has_rows_first = c.step.integer("layout", 0) != 0;
  const Shape order = c.step.type == "LSTM"  ? Shape{0, 2, 3, 1}
                      : c.step.type == "GRU" ? Shape{1, 0, 2}
                                             : Shape{0};
  const Tensor x = has_rows_first ? c[0] : c[0].transpose(0, 1);
  const std::int64_t width = c[2].size(-1);
  const std::int64_t all = std::ssize(order) * width;
  const auto reordered = [&](const Tensor& gates, const Shape& shape) {
    require(gates.shape() == shape && gates.dtype() == x.dtype() && width > 0, "weight");
    std::vector<Tensor> parts;
    for (const std::int64_t gate : order) {
      parts.push_back(gates.slice(0, gate * width, (gate + 1) * width));
    }
    return cat(parts);
  };
  const auto state = [&](std::size_t index) {
    Tensor given = c.has(index) ? c[index].select(has_rows_first ? 1 : 0, direction)
                                : zeros({x.size(0), width}, x.dtype(), x.device());
    require(given.shape() == Shape{x.size(0), width} && given.dtype() == x.dtype(), "first state");
    return given;
  };
  require(x.dim() == 3 && is_floating(x.dtype()) && (!c.has(4) || c[4].shape() == Shape{x.size(0)}),
          "input");
  const Tensor biases = c.has(3) ? c[3][direction] : zeros({2 * all}, x.dtype(), x.device());
  return {x,
          {reordered(c[1][direction], {all, x.size(2)}), reordered(c[2][direction], {all, width}),
           reordered(biases.slice(0, 0, all), {all}), reordered(biases.slice(0, all), {all})},
          state(5),
          state(6),
          c.has(4) ? c[4].to(int64) : Tensor(),
          direction == 1 || c.step.word("direction", "") == "reverse"};
}

Tensor recurrent(In c) {
  const bool has_rows_first = c.step.integer("layout", 0) != 0;
  std::vector<Tensor> outputs;
  std::vector<Tensor> hidden;
  std::vector<Tensor> cells;
  const int directions = c.step.word("direction", "") == "bidirectional" ? 2 : 1;
  for (int direction = 0; direction < directions; ++direction) {
    const Recurrence result = run_pass(c.step, pass_of(c, direction));
    outputs.push_back(result.output);
    hidden.push_back(result.hidden);
    cells.push_back(result.cell);
  }
  c.give(1, stack(hidden, has_rows_first ? 1 : 0));
  if (c.step.gives(2)) {
    c.give(2, stack(cells, has_rows_first ? 1 : 0));
  }
  const Tensor all = stack(outputs, 2);
  return has_rows_first ? all : all.permute({1, 2, 0, 3});
}

std::string lacks_activations(const Plan& /*plan*/, const Step& step) {
  const Attribute* const named = step.attribute("activations");
  if (named == nullptr) {
    return "";
  }
  const bool is_relu = step.type == "RNN" && !named->texts.empty() && named->texts[0] == "Relu";
  const std::size_t each = step.type == "LSTM" ? 3 : step.type == "GRU" ? 2 : 1;
  bool is_usual = !named->texts.empty();
  for (std::size_t index = 0; index < named->texts.size(); ++index) {
    const bool is_gate = each > 1 && index % each == 0;
    is_usual = is_usual && named->texts[index] == (is_gate ? "Sigmoid" : is_relu ? "Relu" : "Tanh");
  }
  return is_usual ? "" : "with activations of its own";
}

#define TENSORLITE_RECURRENT \
  "activations direction=forward|reverse|bidirectional hidden_size layout"

constexpr Operator recurrent_table[] = {
    {"GRU", "xwwwxx", TENSORLITE_RECURRENT " linear_before_reset", recurrent, 2, lacks_activations,
     7},
    {"LSTM", "xwwwxxx", TENSORLITE_RECURRENT " input_forget=0", recurrent, 3, lacks_activations, 7},
    {"RNN", "xwwwxx", TENSORLITE_RECURRENT, recurrent, 2, lacks_activations, 7},
};

#undef TENSORLITE_RECURRENT

}  // namespace

Operators recurrent_operators() { return recurrent_table; }

}  // namespace tensorlite::detail::onnx
