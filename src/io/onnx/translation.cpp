// Our ops as ONNX's.

#include <tensorlite/core/creation.h>

#include <numbers>

#include "compiler/program.h"
#include "core/fail.h"
#include "core/ops/windows.h"
#include "io/onnx/expressions.h"
#include "io/onnx/recordings.h"

namespace tensorlite::detail::onnx {
namespace {

const Shape to_front{0, 3, 1, 2};
const Shape to_back{0, 2, 3, 1};

/// Those that take the same operands and no attributes.
constexpr std::pair<Op, std::string_view> namesakes[] = {
    {Op::neg, "Neg"},         {Op::abs, "Abs"},
    {Op::sign, "Sign"},       {Op::reciprocal, "Reciprocal"},
    {Op::sqrt, "Sqrt"},       {Op::exp, "Exp"},
    {Op::log, "Log"},         {Op::sin, "Sin"},
    {Op::cos, "Cos"},         {Op::tan, "Tan"},
    {Op::atan, "Atan"},       {Op::erf, "Erf"},
    {Op::tanh, "Tanh"},       {Op::sigmoid, "Sigmoid"},
    {Op::gelu, "Gelu"},       {Op::softplus, "Softplus"},
    {Op::add, "Add"},         {Op::sub, "Sub"},
    {Op::mul, "Mul"},         {Op::div, "Div"},
    {Op::pow, "Pow"},         {Op::maximum, "Max"},
    {Op::minimum, "Min"},     {Op::clamp_min, "Max"},
    {Op::clamp_max, "Min"},   {Op::eq, "Equal"},
    {Op::lt, "Less"},         {Op::le, "LessOrEqual"},
    {Op::where, "Where"},     {Op::bmm, "MatMul"},
    {Op::softmax, "Softmax"}, {Op::log_softmax, "LogSoftmax"},
    {Op::take_rows, "Gather"}};

/// ONNX has a LayerNorm and a sort. The others that can be decomposed are.
bool is_kept(const OpCall& call) {
  if (call.op != Op::normalize) {
    return call.op == Op::argsort;
  }
  const Shape& shape = call.output.shape;
  const Shape last(shape.end() - (std::ssize(call.attributes) - 1), shape.end());
  return call.attributes[0] != 0 && call.inputs.size() > 2 && call.output.dtype == float32 &&
         call.attributes[1] == std::ssize(shape) - std::ssize(last) &&
         std::ranges::all_of(call.inputs.subspan(2),
                             [&](const Layout* p) { return p->shape == last; });
}

/// Runtimes compute little on bools, so all but these do so on int32.
bool takes_bools(Op op) {
  return kind_of(op) == OpKind::view || op == Op::copy || op == Op::concat || op == Op::gather ||
         op == Op::take_rows;
}

bool compares(Op op) { return op == Op::eq || op == Op::ne || op == Op::lt || op == Op::le; }

class Translator {
 public:
  Translator(const Exported& exported, const Values& inputs, Graph& graph,
             const std::function<Value(std::size_t)>& weight)
      : recordings_(exported, is_kept), nodes_(recordings_.first().graph), graph_(graph) {
    recordings_.write_beside(inputs.empty() ? Value{&graph} : inputs[0]);
    const std::vector<bool> live = written_nodes();
    for (at_ = 0; at_ < std::ssize(nodes_); ++at_) {
      const auto source = static_cast<std::size_t>(node().input);
      if (!live[at_] || node().op == Op::later_result) {
        held_.emplace_back();
      } else if (node().op != Op::input) {
        held_.push_back(translated());
      } else if (source < inputs.size()) {
        held_.push_back({inputs[source]});
      } else if (source < inputs.size() + exported.weights.size()) {
        held_.push_back({weight(source - inputs.size())});
      } else {
        held_.push_back({recordings_.constant(node().input)});
      }
    }
  }

  std::vector<Added> outputs() {
    std::vector<Added> all;
    for (const int output : recordings_.first().outputs) {
      all.push_back(
          {value(held_[output]), nodes_[output].layout.dtype, recordings_.dimensions(output)});
    }
    return all;
  }

 private:
  /// A value whose axes are yet to be put in `order`, so that two such moves can cancel.
  struct Held {
    Value value{};
    Shape order{};
  };

  [[nodiscard]] const Node& node() const { return nodes_[at_]; }

  /// A LayerNorm's epsilon becomes an attribute, and runtimes warn of a constant that is not read.
  [[nodiscard]] std::vector<bool> written_nodes() const {
    std::vector<bool> live = find_live(nodes_, {{}, recordings_.first().outputs});
    std::vector<bool> is_read(live.size());
    for (const int output : recordings_.first().outputs) {
      is_read[output] = true;
    }
    for (int at = static_cast<int>(nodes_.size()) - 1; at >= 0; --at) {
      const Node& own = nodes_[at];
      live[at] = live[at] && (own.op != Op::input || is_read[at]);
      for (std::size_t input = 0; live[at] && input < own.inputs.size(); ++input) {
        if (own.op != Op::normalize || input != 1) {
          is_read[own.inputs[input]] = true;
        }
      }
    }
    return live;
  }

  static Value value(const Held& held) {
    return std::ranges::is_sorted(held.order)
               ? held.value
               : op("Transpose", {held.value}, {{"perm", held.order}});
  }

  [[nodiscard]] Held permuted(std::size_t input, Shape order) const {
    const Held& own = held_[node().inputs[input]];
    for (std::int64_t& axis : order) {
      axis = own.order.empty() ? axis : own.order[axis];
    }
    return {own.value, order};
  }

  Value in(std::size_t input) {
    Held& held = held_[node().inputs[input]];
    held = {value(held)};
    const bool is_widened = nodes_[node().inputs[input]].layout.dtype == boolean &&
                            !takes_bools(node().op) && !(node().op == Op::where && input == 0);
    return is_widened ? cast(held.value, Type::int32) : held.value;
  }

  Values all_inputs() {
    Values inputs;
    for (std::size_t input = 0; input < node().inputs.size(); ++input) {
      inputs.push_back(in(input));
    }
    return inputs;
  }

  /// In the dtype of the node's last operand.
  Value number(double x) {
    const DType dtype = nodes_[node().inputs.back()].layout.dtype;
    return graph_.add_constant(full({}, x, dtype == boolean ? int32 : dtype));
  }

  /// A list that follows from the node and its first operand, at any size.
  Value list(const std::function<Shape(const Node&, const Shape&)>& numbers) {
    return recordings_.list([&](const Recording& each) {
      const Node& own = each.graph[at_];
      return numbers(own, each.graph[own.inputs[0]].layout.shape);
    });
  }

  Value list(const Shape& numbers) {
    return recordings_.list([&](const Recording& /*each*/) { return numbers; });
  }

  Value own_shape() {
    return list([](const Node& own, const Shape& /*input*/) { return own.layout.shape; });
  }

  Held translated() {
    switch (node().op) {
      case Op::permute:
        return permuted(0, node().attributes);
      case Op::alias:
      case Op::again:
      case Op::check_lengths:
        return held_[node().inputs[0]];
      case Op::copy:
        return node().layout.dtype == nodes_[node().inputs[0]].layout.dtype
                   ? held_[node().inputs[0]]
                   : Held{cast(in(0), type_of(node().layout.dtype))};
      case Op::conv:
      case Op::conv_input_back:
      case Op::max_pool:
      case Op::avg_pool:
        return {slid(), to_back};
      default:
        break;
    }
    const auto* const namesake =
        std::ranges::find(namesakes, node().op, &std::pair<Op, std::string_view>::first);
    const Value result = namesake != std::end(namesakes) ? op(namesake->second, all_inputs())
                         : kind_of(node().op) == OpKind::elementwise ? elementwise()
                                                                     : structured();
    const bool is_widened =
        node().layout.dtype == boolean && !takes_bools(node().op) && !compares(node().op);
    return {is_widened ? cast(result, Type::boolean) : result};
  }

  [[noreturn]] void refuse() const {
    fail("export_onnx: the model {}, which ONNX has no form of. Export the part before it.",
         node().op == Op::assign ? "changes a tensor of its own even in evaluation mode"
                                 : text("has the op '{}'", name_of(node().op)));
  }

  Value elementwise() {
    const Values x = all_inputs();
    const bool is_real = is_floating(node().layout.dtype);
    switch (node().op) {
      case Op::relu:
        return is_real ? op("Relu", x) : op("Max", {x[0], number(0)});
      case Op::floor:
      case Op::ceil:
      case Op::round:
        return !is_real ? x[0]
                        : op(node().op == Op::floor  ? "Floor"
                             : node().op == Op::ceil ? "Ceil"
                                                     : "Round",
                             x);
      case Op::square:
        return x[0] * x[0];
      case Op::rsqrt:
        return op("Reciprocal", {op("Sqrt", x)});
      case Op::expm1:  // This keeps the digits of a small one.
        return op("Tanh", {x[0] / number(2)}) * (op("Exp", x) + number(1));
      case Op::log1p:
        return where(op("Abs", x) < number(1e-3), x[0] - x[0] * x[0] / number(2),
                     op("Log", {x[0] + number(1)}));
      case Op::ne:
        return !equals(x[0], x[1]);
      case Op::floor_divide:
        return is_real ? rounded_down(x[0] / x[1]) : (x[0] - op("Mod", x)) / x[1];
      case Op::remainder:
        return is_real ? x[0] - rounded_down(x[0] / x[1]) * x[1] : op("Mod", x);
      case Op::atan2:
        return op("Atan", {where(equals(x[0], number(0)), x[0], x[0] / x[1])}) +
               where(x[1] < number(0),
                     where(x[0] < number(0), number(-std::numbers::pi), number(std::numbers::pi)),
                     number(0));
      case Op::dropout_factor:
        return where(x[0] < x[1], number(0), x[2]);
      default:
        refuse();
    }
  }

  Value reduced(std::string_view type) {
    const detail::Attributes& a = node().attributes;
    return op(type, {in(0), list(Shape(a.begin() + 1, a.end()))},
              {{"keepdims", a[0]}, {"noop_with_empty_axes", 1}});
  }

  Value sliced() {
    const auto first = [](const Node& own, const Shape& /*input*/) {
      return Shape{own.attributes[1]};
    };
    const auto end = [](const Node& own, const Shape& /*input*/) {
      return Shape{own.attributes[1] + own.attributes[3] * own.attributes[2]};
    };
    return op(
        "Slice",
        {in(0), list(first), list(end), list({node().attributes[0]}),
         list([](const Node& own, const Shape& /*input*/) { return Shape{own.attributes[2]}; })});
  }

  /// With a step, each element first gets the zeros that follow it.
  Value unsliced() {
    const std::int64_t axis = node().attributes[0];
    const std::int64_t step = node().attributes[2];
    Value x = in(0);
    if (step > 1) {
      const Value next = list({axis + 1});
      x = op("Pad", {op("Unsqueeze", {x, next}), list({0, step - 1}), Value(), next});
      x = op("Reshape", {x, list([&](const Node& /*own*/, Shape input) {
                           input[axis] *= step;
                           return input;
                         })});
    }
    const auto amounts = [&](const Node& own, const Shape& input) {
      return Shape{own.attributes[1], own.attributes[3] - own.attributes[1] - input[axis] * step};
    };
    return op("Pad", {x, list(amounts), Value(), list({axis})});
  }

  Value structured() {
    const detail::Attributes& a = node().attributes;
    switch (node().op) {
      case Op::reshape:
        return op("Reshape", {in(0), own_shape()}, {{"allowzero", 1}});
      case Op::expand:
        return op("Expand", {in(0), own_shape()});
      case Op::slice:
        return sliced();
      case Op::unslice:
        return unsliced();
      case Op::sum:
        return reduced("ReduceSum");
      case Op::prod:
        return reduced("ReduceProd");
      case Op::amax:
        return reduced("ReduceMax");
      case Op::amin:
        return reduced("ReduceMin");
      case Op::argmax:
      case Op::argmin:
        return op(node().op == Op::argmax ? "ArgMax" : "ArgMin", {in(0)},
                  {{"axis", a[1]}, {"keepdims", a[0]}});
      case Op::cumsum:
        return op("CumSum", {in(0), graph_.add_constant(tensor(a[0]))}, {{"reverse", a[1]}});
      case Op::argsort: {
        const auto count = [](const Node& own, const Shape& /*input*/) {
          return Shape{own.attributes[1]};
        };
        return graph_.add_node("TopK", {in(0), list(count)}, {{"largest", a[0]}}, 2)[1];
      }
      case Op::linear: {
        const Value product = op("MatMul", {in(0), value(permuted(1, {1, 0}))});
        return node().inputs.size() > 2 ? product + in(2) : product;
      }
      case Op::concat:
        return op("Concat", all_inputs(), {{"axis", a[0]}});
      case Op::gather:
        return op("GatherElements", all_inputs(), {{"axis", a[0]}});
      case Op::scatter_add:
        return op("ScatterElements", all_inputs(), {{"axis", a[0]}, {"reduction", "add"}});
      case Op::normalize: {
        Values inputs = all_inputs();
        inputs.erase(inputs.begin() + 1);
        const Tensor& epsilon = recordings_.first().sources[nodes_[node().inputs[1]].input];
        return op("LayerNormalization", inputs,
                  {{"axis", a[1]}, {"epsilon", epsilon.item<float>()}});
      }
      case Op::uniform:
      case Op::normal:
        return op(
            node().op == Op::uniform ? "RandomUniformLike" : "RandomNormalLike",
            {op("Expand", {graph_.add_constant(zeros({}, node().layout.dtype)), own_shape()})});
      default:
        refuse();
    }
  }

  /// With the channels in front.
  Value slid() {
    const Window w = Window::from(node().attributes);
    const auto both = [&w](std::int64_t Slide::*field) {
      return Shape{w.down.*field, w.across.*field};
    };
    Attributes attributes{
        {"kernel_shape", both(&Slide::taps)},
        {"strides", both(&Slide::stride)},
        {"dilations", both(&Slide::dilation)},
        {"pads", Shape{w.down.padding, w.across.padding, w.down.padding, w.across.padding}}};
    Values inputs{value(permuted(0, to_front))};
    if (node().op == Op::max_pool) {
      return op("MaxPool", inputs, attributes);
    }
    if (node().op == Op::avg_pool) {
      attributes.emplace_back("count_include_pad", w.counts_padding ? 1 : 0);
      return op("AveragePool", inputs, attributes);
    }
    attributes.emplace_back("group", w.groups);
    inputs.push_back(value(permuted(1, to_front)));
    if (node().inputs.size() > 2) {
      inputs.push_back(in(2));
    }
    if (node().op == Op::conv_input_back) {
      const auto unreached = [](const Slide& s) {
        return (s.size + 2 * s.padding - s.reach()) % s.stride;
      };
      attributes.emplace_back("output_padding", Shape{unreached(w.down), unreached(w.across)});
    }
    return op(node().op == Op::conv ? "Conv" : "ConvTranspose", inputs, attributes);
  }

  Recordings recordings_;
  const detail::Graph& nodes_;
  Graph& graph_;
  std::vector<Held> held_;  // By value, up to the one that is being translated.
  int at_ = 0;
};

}  // namespace

std::vector<Added> add_recorded(const Exported& exported, Graph& graph, const Values& inputs,
                                const std::function<Value(std::size_t)>& weight) {
  return Translator(exported, inputs, graph, weight).outputs();
}

}  // namespace tensorlite::detail::onnx
