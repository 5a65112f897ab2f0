#include "backends/cuda/step/tile_steps.h"

#include <algorithm>
#include <limits>

#include "backends/cuda/copies.h"

namespace tensorlite::detail::cuda {
namespace {

using Kind = TileStep::Kind;

Shape zeros_for(std::size_t axes) {
  Shape strides;
  strides.resize(axes, 0);
  return strides;
}

Shape with_zero(Shape strides, std::size_t axis) {
  strides[axis] = 0;
  return strides;
}

/// Appends the steps of one node.
class Drafter {
 public:
  Drafter(const Program& program, int value, std::vector<TileStep>& steps)
      : graph_(program.graph),
        node_(graph_[value]),
        rows_(program.schedule.rows),
        steps_(steps),
        is_partial_(program.is_partial(value)),
        output_{value, program.schedule.placements[value].output_axis()} {
    for (std::size_t index = 0; index < node_.inputs.size(); ++index) {
      inputs_.push_back(
          {node_.inputs[index], program.schedule.placements[value].input_axis(index)});
    }
  }

  bool run() {
    const auto is_usable = [this](Use use) {
      const Layout& layout = of(use);
      return layout.numel() > 0 && layout.dtype != float64 &&
             extent_bytes(layout) < std::numeric_limits<int>::max();
    };
    if (output_.axis > 0 || !is_usable(output_) || !std::ranges::all_of(inputs_, is_usable)) {
      return false;
    }
    if (kind_of(node_.op) == OpKind::elementwise) {
      return formula();
    }
    switch (node_.op) {
      case Op::concat:
        return concat();
      case Op::sum:
      case Op::amax:
        return reduction();
      case Op::linear:
        return linear();
      case Op::outer_sum:
        return outer_sum();
      case Op::softmax:
      case Op::log_softmax:
        return softmax();
      case Op::gather:
      case Op::take_rows:
        return lookup();
      case Op::scatter_add:
      case Op::scatter_rows:
        return scatter();
      case Op::uniform:
        return uniform();
      default:
        return false;
    }
  }

 private:
  [[nodiscard]] const Layout& of(Use use) const { return graph_[use.value].layout; }

  /// Begins a step over `sizes`, along which the result has `strides`.
  TileStep& begin(Kind kind, Shape sizes, const Shape& strides) {
    if (output_.axis == 0) {
      sizes[0] /= rows_;
    }
    steps_.push_back({.kind = kind,
                      .op = node_.op,
                      .arithmetic = arithmetic_dtype(node_.layout.dtype),
                      .sizes = sizes,
                      .has_rows = output_.axis == 0});
    access(output_, strides).is_in_parts = is_partial_;
    return steps_.back();
  }
  TileStep& begin(Kind kind) { return begin(kind, node_.layout.shape, node_.layout.strides); }

  TileAccess& access(Use use, const Shape& strides, std::int64_t step = 0) {
    const Layout& layout = of(use);
    const int root = graph_[use.value].root;
    const std::int64_t per_row =
        use.axis != no_axis ? layout.shape[use.axis] / rows_ * layout.strides[use.axis] : 0;
    steps_.back().accesses.push_back(
        {root, layout.offset - graph_[root].layout.offset, strides, step, per_row});
    return steps_.back().accesses.back();
  }

  void set_depth(std::int64_t depth, bool sums_rows) {
    steps_.back().depth = sums_rows ? depth / rows_ : depth;
    steps_.back().sums_rows = sums_rows;
  }

  bool formula() {
    TileStep& step = begin(Kind::formula);
    step.arithmetic = compute_dtype(node_.op, input_layouts(graph_, node_), node_.layout.dtype);
    for (const Use input : inputs_) {
      access(input, broadcast_strides(of(input), node_.layout.shape));
    }
    return true;
  }

  bool concat() {
    const std::int64_t axis = node_.attributes[0];
    std::int64_t start = 0;
    for (const Use input : inputs_) {
      TileStep& step = begin(Kind::formula, of(input).shape, node_.layout.strides);
      step.op = Op::copy;
      step.is_piece = true;
      step.accesses[0].offset += start * node_.layout.strides[axis];
      access(input, of(input).strides);
      start += of(input).shape[axis];
    }
    return true;
  }

  bool reduction() {
    const Use x = inputs_[0];
    Shape sizes;
    Shape strides;
    std::int64_t depth = 1;
    int last = -1;
    for (int axis = 0; axis < of(x).rank(); ++axis) {
      if (!is_reduced(node_.attributes, axis)) {
        sizes.push_back(of(x).shape[axis]);
        strides.push_back(of(x).strides[axis]);
      } else if (of(x).shape[axis] > 1) {
        // The summed axes have to run on from each other, the rows first.
        if (last >= 0 &&
            (of(x).strides[last] != of(x).shape[axis] * of(x).strides[axis] || axis == x.axis)) {
          return false;
        }
        depth *= of(x).shape[axis];
        last = axis;
      }
    }
    begin(Kind::reduction, sizes, contiguous_layout(sizes, float32).strides);
    set_depth(depth, is_partial_);
    access(x, strides, last >= 0 ? of(x).strides[last] : 0);
    return true;
  }

  bool linear() {
    const Layout& x = of(inputs_[0]);
    const Layout& weight = of(inputs_[1]);
    const std::size_t last = x.shape.size() - 1;
    const auto along_columns = [last](std::int64_t stride) {
      Shape strides = zeros_for(last);
      strides.push_back(stride);
      return strides;
    };
    begin(Kind::product);
    set_depth(x.shape[last], is_partial_);
    access(inputs_[0], with_zero(x.strides, last), x.strides[last]);
    access(inputs_[1], along_columns(weight.strides[0]), weight.strides[1]);
    if (inputs_.size() == 3) {
      access(inputs_[2], along_columns(of(inputs_[2]).strides[0]));
    }
    return true;
  }

  bool outer_sum() {
    begin(Kind::product);
    for (const int side : {0, 1}) {
      const Layout& factor = of(inputs_[side]);
      const std::int64_t terms = factor.numel() / factor.shape.back();
      const std::optional<Shape> matrix = reshaped_strides(factor, {terms, factor.shape.back()});
      if (!matrix || (is_partial_ && inputs_[side].axis != 0)) {
        return false;
      }
      set_depth(terms, is_partial_);
      access(inputs_[side], with_zero({(*matrix)[1], (*matrix)[1]}, 1 - side), (*matrix)[0]);
    }
    return true;
  }

  bool softmax() {
    constexpr std::int64_t most_classes = 128;  // Each thread goes through its whole row.
    const Layout& x = of(inputs_[0]);
    if (x.rank() == 0 || x.shape.back() > most_classes) {
      return false;
    }
    begin(Kind::softmax).depth = x.shape.back();
    access(inputs_[0], x.strides);
    access(inputs_[0], with_zero(x.strides, x.rank() - 1), x.strides.back());
    return true;
  }

  bool lookup() {
    const Layout& source = of(inputs_[0]);
    const Layout& index = of(inputs_[1]);
    const std::int64_t axis = node_.op == Op::gather ? node_.attributes[0] : 0;
    Shape along_source = with_zero(source.strides, axis);
    Shape along_index = index.strides;
    if (node_.op == Op::take_rows) {
      along_source = zeros_for(index.shape.size());
      for (int inner = 1; inner < source.rank(); ++inner) {
        along_source.push_back(source.strides[inner]);
        along_index.push_back(0);
      }
    }
    begin(Kind::lookup).limit = source.shape[axis];
    access(inputs_[0], along_source, source.strides[axis]);
    access(inputs_[1], along_index);
    return true;
  }

  bool scatter() {
    const bool by_row = node_.op == Op::scatter_rows;
    const Use index = inputs_[by_row ? 0 : 1];
    const Use values = inputs_.back();
    const int axis = by_row ? 0 : static_cast<int>(node_.attributes[0]);
    const Shape& shape = node_.layout.shape;
    if (by_row ? of(index).rank() != 1
               : with_zero(of(index).shape, axis) != with_zero(shape, axis)) {
      return false;
    }
    TileStep& step = begin(Kind::scatter);
    step.axis = axis;
    step.limit = shape[axis];
    set_depth(of(index).shape[axis], is_partial_);
    access(index, by_row ? zeros_for(shape.size()) : with_zero(of(index).strides, axis),
           of(index).strides[axis]);
    access(values, with_zero(of(values).strides, axis), of(values).strides[axis]);
    if (!by_row) {
      access(inputs_[0], of(inputs_[0]).strides);
    }
    return true;
  }

  bool uniform() {
    const std::int64_t cut = node_.attributes[RandomAttributes::axis];
    TileAccess numbers = begin(Kind::uniform).accesses[0];
    access(inputs_[0], zeros_for(node_.layout.shape.size()));
    numbers.root = -1;
    numbers.offset =
        cut == 0 ? node_.attributes[RandomAttributes::first] * node_.layout.strides[0] : 0;
    steps_.back().accesses.push_back(numbers);
    return cut <= 0 && node_.layout.dtype == float32;
  }

  const Graph& graph_;
  const Node& node_;
  std::int64_t rows_;
  std::vector<TileStep>& steps_;
  bool is_partial_;
  Use output_;
  std::vector<Use> inputs_;
};

}  // namespace

std::optional<std::vector<TileStep>> tile_steps(const Program& program,
                                                const Instruction& instruction) {
  std::vector<TileStep> steps;
  const auto add = [&](int value) { return Drafter(program, value, steps).run(); };
  const bool has_all = instruction.rows.steps.empty()
                           ? add(instruction.outputs[0].value)
                           : std::ranges::all_of(instruction.rows.steps, add, &RowStep::value);
  return has_all ? std::optional(std::move(steps)) : std::nullopt;
}

}  // namespace tensorlite::detail::cuda
