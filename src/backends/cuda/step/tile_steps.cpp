#include "backends/cuda/step/tile_steps.h"

#include <algorithm>
#include <limits>

#include "backends/cuda/copies.h"
#include "backends/cuda/kernels/kernel.h"

namespace tensorlite::detail::cuda {
namespace {

using Kind = TileStep::Kind;
using Drafts = std::optional<std::vector<TileDraft>>;
/// For each of a step's indices, the operand's axis that it runs along.
using AxisMap = std::array<int, 3>;

class Drafter {
 public:
  Drafter(const Program& program, const Instruction& instruction)
      : graph_(program.graph),
        rows_(program.schedule.rows),
        instruction_(instruction),
        inputs_(instruction.inputs),
        output_(instruction.outputs[0]) {
    draft_.step.op = instruction.op;
  }

  Drafts run() {
    const auto is_usable = [this](Use use) {
      const Layout& layout = of(use);
      return layout.rank() <= 3 && layout.numel() > 0 &&
             extent_bytes(layout) < std::numeric_limits<int>::max() &&
             (layout.dtype == float32 || layout.dtype == int64 || layout.dtype == boolean);
    };
    if (output_.axis > 0 || !is_usable(output_) ||
        !std::all_of(inputs_.begin(), inputs_.end(), is_usable)) {
      return {};
    }
    if (instruction_.op == Op::concat) {
      return concat();
    }
    const bool is_drafted = kind_of(instruction_.op) == OpKind::elementwise             ? chain()
                            : instruction_.op == Op::sum || instruction_.op == Op::amax ? sum()
                                                                                        : other();
    return is_drafted ? Drafts({draft_}) : Drafts();
  }

 private:
  [[nodiscard]] const Layout& of(Use use) const { return graph_[use.value].layout; }

  /// Gives the step's `index` the size of `axis` of `use`.
  void size(int index, Use use, int axis) {
    const bool has_rows = axis == use.axis;
    draft_.step.sizes[index] = static_cast<int>(of(use).shape[axis] / (has_rows ? rows_ : 1));
    draft_.step.rows_index = has_rows ? index : draft_.step.rows_index;
  }

  void size_as(Use use) {
    for (int axis = 0; axis < of(use).rank(); ++axis) {
      size(axis, use, axis);
    }
  }

  TileAccess& access(Use use, AxisMap axes) {
    const Layout& layout = of(use);
    TileAccess result{graph_[use.value].root, layout.offset};
    for (std::size_t index = 0; index < axes.size(); ++index) {
      const int axis = axes[index];
      const bool moves = axis >= 0 && axis < layout.rank() && layout.shape[axis] > 1;
      result.strides[index] = moves ? layout.strides[axis] : 0;
    }
    if (use.axis != no_axis) {
      result.per_row = layout.shape[use.axis] / rows_ * layout.strides[use.axis];
    }
    return draft_.accesses.emplace_back(result);
  }

  [[nodiscard]] bool is_matrix(Use use, DType dtype) const {
    return of(use).rank() == 2 && of(use).dtype == dtype;
  }

  bool chain() {
    const std::vector<RowStep>& steps = instruction_.rows.steps;
    SmallVector<const Layout*, 4> first;
    for (const int operand : steps[0].operands) {
      first.push_back(&of(inputs_[operand]));
    }
    const DType computed = compute_dtype(steps[0].op, first, steps[0].dtype);
    for (const RowStep& step : steps) {
      const bool can_fail =
          step.op == Op::floor_divide || step.op == Op::remainder || step.op == Op::pow;
      if ((step.dtype != computed && step.dtype != boolean) || (computed == int64 && can_fail)) {
        return false;
      }
      TileLink link{step.op, {}, step.dtype == boolean};
      for (std::size_t index = 0; index < step.operands.size(); ++index) {
        const int operand = step.operands[index];
        link.operands[index] = operand >= 0 ? operand : inputs_.size() + ~operand;
      }
      draft_.links.push_back(link);
    }
    draft_.step.is_integer = computed == int64;
    size_as(output_);
    access(output_, {0, 1, 2});
    for (const Use input : inputs_) {
      const int missing = of(output_).rank() - of(input).rank();
      access(input, {-missing, 1 - missing, 2 - missing});
    }
    return inputs_.size() + steps.size() <= most_tile_registers;
  }

  Drafts concat() {
    const std::int64_t axis = instruction_.attributes[0];
    const TileDraft blank = draft_;
    std::vector<TileDraft> drafts;
    std::int64_t start = 0;
    for (const Use input : inputs_) {
      if (of(input).dtype != of(output_).dtype) {
        return {};
      }
      draft_ = blank;
      draft_.step.is_integer = of(input).dtype != float32;
      draft_.links = {{}};
      size_as(input);
      access(output_, {0, 1, 2}).offset += start * of(output_).strides[axis];
      access(input, {0, 1, 2});
      drafts.push_back(draft_);
      start += of(input).shape[axis];
    }
    return drafts;
  }

  bool sum() {
    const Layout& x = of(inputs_[0]);
    AxisMap axes{-1, -1, -1};
    int kept = 0;
    std::int64_t depth = 1;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.shape[axis] == 1) {
        continue;
      }
      if (!is_reduced(instruction_.attributes, axis)) {
        if (kept == 2) {
          return false;
        }
        size(kept, inputs_[0], axis);
        axes[kept++] = axis;
        continue;
      }
      // The summed axes have to run on from each other, the rows first.
      if (axes[2] >= 0 &&
          (x.strides[axes[2]] != x.shape[axis] * x.strides[axis] || axis == inputs_[0].axis)) {
        return false;
      }
      size(2, inputs_[0], axis);
      depth *= draft_.step.sizes[2];
      axes[2] = axis;
    }
    draft_.step.sizes[2] = static_cast<int>(depth);
    draft_.step.kind = Kind::sum;
    draft_.step.is_integer = x.dtype == int64;
    access(output_, {-1, -1, -1}).strides = {kept == 2 ? x.shape[axes[1]] : kept, kept == 2 ? 1 : 0,
                                             0};
    access(inputs_[0], axes);
    return x.dtype != boolean;
  }

  bool other() {
    const bool is_lookup = instruction_.op == Op::gather || instruction_.op == Op::take_rows;
    draft_.step.is_integer = of(output_).dtype == int64;
    if (of(output_).dtype != float32 && !(is_lookup && draft_.step.is_integer)) {
      return false;
    }
    switch (instruction_.op) {
      case Op::linear:
      case Op::outer_sum:
        return product();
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

  bool product() {
    if (!is_matrix(inputs_[0], float32) || !is_matrix(inputs_[1], float32)) {
      return false;
    }
    TileStep& step = draft_.step;
    const int summed = instruction_.op == Op::linear ? 1 : 0;
    step.kind = Kind::product;
    step.has_relu = activation_of(instruction_) == Activation::relu;
    step.has_gate = activation_of(instruction_) == Activation::gate;
    step.has_bias = inputs_.size() == (step.has_gate ? 4U : 3U);
    size_as(output_);
    size(2, inputs_[0], summed);
    access(output_, {0, 1, -1});
    access(inputs_[0], {1 - summed, -1, summed});
    access(inputs_[1], {-1, 1 - summed, summed});
    if (step.has_bias) {
      access(inputs_[2], {-1, 0, -1});
    }
    if (step.has_gate) {
      access(inputs_.back(), {0, 1, -1});
    }
    return !step.has_gate || of(inputs_.back()).dtype == float32;
  }

  bool softmax() {
    constexpr std::int64_t most_classes = 128;  // Each thread goes through its whole row.
    if (!is_matrix(inputs_[0], float32) || of(output_).shape[1] > most_classes) {
      return false;
    }
    draft_.step.kind = instruction_.op == Op::softmax ? Kind::softmax : Kind::log_softmax;
    size_as(output_);
    access(output_, {0, 1, -1});
    access(inputs_[0], {0, -1, 1});
    return true;
  }

  bool lookup() {
    const Layout& source = of(inputs_[0]);
    const bool by_row = instruction_.op == Op::take_rows;
    if (source.rank() > 2 || of(inputs_[1]).dtype != int64 ||
        (by_row && of(inputs_[1]).rank() != 1)) {
      return false;
    }
    const int axis = by_row ? 0 : static_cast<int>(instruction_.attributes[0]);
    draft_.step.kind = Kind::lookup;
    draft_.step.limit = static_cast<int>(source.shape[axis]);
    size_as(output_);
    access(output_, {0, 1, -1});
    access(inputs_[0], axis == 0 ? AxisMap{-1, 1, 0} : AxisMap{0, -1, 1});
    access(inputs_[1], {0, 1, -1});
    return true;
  }

  bool scatter() {
    const bool by_row = instruction_.op == Op::scatter_rows;
    const Use index = inputs_[by_row ? 0 : 1];
    const Use values = inputs_.back();
    if (of(output_).rank() > 2 || of(index).dtype != int64 || (by_row && of(index).rank() != 1)) {
      return false;
    }
    const int axis = by_row ? 0 : static_cast<int>(instruction_.attributes[0]);
    const int across = 1 - axis;
    if (!by_row && of(index).rank() == 2 && of(index).shape[across] != of(output_).shape[across]) {
      return false;
    }
    draft_.step.kind = Kind::scatter;
    draft_.step.scatter_index = axis;
    draft_.step.limit = static_cast<int>(of(output_).shape[axis]);
    size_as(output_);
    size(2, index, axis);
    access(output_, {0, 1, -1});
    const AxisMap axes = axis == 0 ? AxisMap{-1, 1, 0} : AxisMap{0, -1, 1};
    access(index, axes);
    access(values, axes);
    if (!by_row) {
      access(inputs_[0], {0, 1, -1});
    }
    return true;
  }

  bool uniform() {
    const Attributes& attributes = instruction_.attributes;
    const std::int64_t cut = attributes[RandomAttributes::axis];
    if (cut > 0) {
      return false;
    }
    draft_.step.kind = Kind::uniform;
    size_as(output_);
    TileAccess numbers = access(output_, {0, 1, 2});
    access(inputs_[0], {-1, -1, -1});
    numbers.root = -1;
    numbers.offset = cut == 0 ? attributes[RandomAttributes::first] * of(output_).strides[0] : 0;
    draft_.accesses.push_back(numbers);
    return true;
  }

  const Graph& graph_;
  std::int64_t rows_;
  const Instruction& instruction_;
  const std::vector<Use>& inputs_;
  Use output_;
  TileDraft draft_;
};

}  // namespace

Drafts tile_steps(const Program& program, const Instruction& instruction) {
  return Drafter(program, instruction).run();
}

}  // namespace tensorlite::detail::cuda
