#include "backends/cpu/kernels/row_plan.h"

#include "backends/cpu/simd/loop.h"

namespace tensorlite::detail::cpu {
namespace {

/// A few slots of this size stay in the first-level cache.
constexpr std::int64_t tile_elements = 1536;

using Extent = RowStep::Extent;

bool is_arithmetic(Op op) { return op == Op::add || op == Op::sub || op == Op::mul; }

class Planner {
 public:
  Planner(const KernelSpec& spec, std::span<const RowStep> steps, std::span<const int> results,
          RowPlanning& plan)
      : spec_(spec), steps_(steps), plan_(plan), dtype_(arithmetic_of(spec)) {
    values_.extend(spec.inputs.size() + steps.size());
    for (std::size_t output = 0; output < results.size(); ++output) {
      value_of(~results[output]).output = static_cast<int>(output);
    }
    for (int index = 0; index < std::ssize(steps); ++index) {
      const OpKind kind = kind_of(steps[index].op);
      for (const int operand : steps[index].operands) {
        Value& value = value_of(operand);
        value.last_use = index;
        ++value.uses;
        value.is_dense = value.is_dense || kind != OpKind::elementwise;
        if (operand >= 0 && kind != OpKind::product) {
          value.walk = walk_of(spec.inputs[operand]);
        }
      }
    }
  }

  void run() {
    choose_tile();
    for (int index = 1; dtype_ == float32 && index < std::ssize(steps_); ++index) {
      find_pair(index);
    }
    const int folded = kind_of(steps_[0].op) == OpKind::product ? add_head() : -1;
    for (int index = folded >= 0 ? 1 : 0; index < std::ssize(steps_); ++index) {
      if (index != folded && !value_of(~index).is_absorbed) {
        add_step(index);
      }
    }
  }

 private:
  struct Value {
    Walk walk;  // Of an input.
    Spot spot;
    Spot spread;
    bool is_placed = false;
    bool is_spread = false;
    bool is_dense = false;  // Something reads it that cannot take a spread number.
    bool is_per_row = false;
    bool has_slot = false;
    bool is_absorbed = false;  // Its only user computes it, in the same loop.
    int paired = -1;           // Which of its own operands is so.
    int uses = 0;
    int last_use = -1;
    int output = -1;
  };

  Value& value_of(int operand) {
    return values_[operand >= 0 ? operand : spec_.inputs.size() + ~operand];
  }

  [[nodiscard]] Walk walk_of(const Layout& layout) const {
    return spec_.rows != nullptr || layout.shape == spec_.output.shape
               ? Walk(layout.shape, layout.strides)
               : Walk(spec_.output.shape, broadcast_strides(layout, spec_.output.shape));
  }

  void find_pair(int index) {
    const RowStep& step = steps_[index];
    for (int operand = 0; is_arithmetic(step.op) && operand < 2; ++operand) {
      const int source = step.operands[operand];
      Value& value = value_of(source);
      if (source >= 0 || value.uses != 1 || value.output >= 0 || value.paired >= 0) {
        continue;
      }
      const RowStep& inner = steps_[~source];
      if ((is_arithmetic(inner.op) || inner.op == Op::square) && inner.extent == step.extent) {
        value.is_absorbed = true;
        value_of(~index).paired = operand;
        for (const int used : inner.operands) {
          value_of(used).last_use = std::max(value_of(used).last_use, index);
        }
        return;
      }
    }
  }

  /// What the loop of a step reads.
  [[nodiscard]] SmallVector<int, 3> operands_of(int index) {
    const RowStep& step = steps_[index];
    const int paired = value_of(~index).paired;
    if (paired < 0) {
      return step.operands;
    }
    const RowStep& inner = steps_[~step.operands[paired]];
    return {inner.operands[0], inner.operands.back(), step.operands[1 - paired]};
  }

  /// Where any width will do, that of an input that repeats along or across rows saves copying it.
  void choose_tile() {
    const std::int64_t size = spec_.rows != nullptr ? spec_.rows_size : spec_.output.numel();
    std::int64_t width = spec_.rows != nullptr ? spec_.rows->width : 0;
    for (std::size_t input = 0; width == 0 && input < spec_.inputs.size(); ++input) {
      const Walk& walk = values_[input].walk;
      const bool repeats = walk.sizes().size() == 2 && walk.stride() <= 1;
      width = repeats && walk.sizes()[1] <= 2 * tile_elements ? walk.sizes()[1] : 0;
    }
    plan_.width = std::max<std::int64_t>(width, 1);
    plan_.rows = size / plan_.width;
    const std::int64_t row_elements = plan_.width > 1 ? std::max(plan_.width, spread_size) : 1;
    const std::int64_t most = std::max<std::int64_t>(tile_elements / row_elements, 1);
    plan_.tile_rows = std::min(plan_.rows, most > spread_size ? most - most % spread_size : most);
    // The odd line keeps slots from sharing the low bits of their addresses.
    slot_size_ = round_up(plan_.tile_rows * row_elements, spread_size) + spread_size;
  }

  std::int64_t reserve(std::int64_t elements) {
    return std::exchange(plan_.slot_elements, plan_.slot_elements + elements);
  }

  Spot take_slot(std::int64_t row_stride, int step = 1) {
    if (free_.empty()) {
      return {Spot::slots, step, row_stride, reserve(slot_size_)};
    }
    const Spot spot{Spot::slots, step, row_stride, free_.back()};
    free_.pop_back();
    return spot;
  }

  void release(Value& value) {
    if (std::exchange(value.has_slot, false)) {
      free_.push_back(value.spot.offset);
    }
  }

  void release_spread(Value& value) {
    if (std::exchange(value.is_spread, false)) {
      free_.push_back(value.spread.offset);
    }
  }

  [[nodiscard]] static Spot in_operand(int operand, std::int64_t row_stride) {
    return {Spot::first_operand + operand, 1, row_stride, 0, row_stride};
  }

  int add_walk(Walk walk) {
    plan_.walks.push_back(std::move(walk));
    return static_cast<int>(plan_.walks.size()) - 1;
  }

  /// `width` is 1 for a step that has a number for each row.
  void place_input(int input, std::int64_t width) {
    Value& value = values_[input];
    const DType dtype = spec_.inputs[input].dtype;
    Walk walk = value.walk;
    value.is_placed = true;
    if (walk.is_one_element() && !value.is_dense) {
      value.spot = {Spot::slots, 0, 0, reserve(spread_size)};
      plan_.constants.push_back({input, value.spot.offset});
      return;
    }
    const bool has_rows = walk.sizes().size() == 2 && walk.sizes()[1] == width;
    if (has_rows && walk.stride() == 1 && dtype == dtype_) {
      value.spot = in_operand(input, walk.strides()[0]);
      return;
    }
    if (has_rows && walk.stride() == 0 && !value.is_dense) {
      walk = Walk({walk.sizes()[0]}, {walk.strides()[0]});
      value.is_per_row = true;
      width = 1;
    }
    if (walk.is_contiguous() && dtype == dtype_) {
      value.spot = in_operand(input, width);
      return;
    }
    value.spot = take_slot(width);
    value.has_slot = true;
    plan_.moves.push_back({.kind = Move::Kind::read,
                           .dtype = dtype,
                           .operand = input,
                           .number = add_walk(std::move(walk)),
                           .width = width,
                           .to = value.spot});
  }

  Spot operand_spot(int operand, std::int64_t width) {
    Value& value = value_of(operand);
    if (!value.is_placed) {
      place_input(operand, width);
    }
    if (!value.is_per_row || width == 1) {
      return value.spot;
    }
    if (!std::exchange(value.is_spread, true)) {
      value.spread = take_slot(spread_size, 0);
      plan_.moves.push_back({.kind = Move::Kind::spread, .from = {value.spot}, .to = value.spread});
    }
    return value.spread;
  }

  [[nodiscard]] const Layout& output_layout(int output) const {
    return output == 0 ? spec_.output : spec_.later[output - 1];
  }

  [[nodiscard]] bool is_written_in_place(const Value& value) const {
    return value.output >= 0 && output_layout(value.output).dtype == dtype_ &&
           output_layout(value.output).is_contiguous();
  }

  [[nodiscard]] Spot in_output(int output, std::int64_t width) const {
    return in_operand(static_cast<int>(spec_.inputs.size()) + output, width);
  }

  void write_if_needed(const Value& value, std::int64_t width) {
    if (value.output >= 0 && !is_written_in_place(value)) {
      const Layout& layout = output_layout(value.output);
      plan_.moves.push_back({.kind = Move::Kind::write,
                             .dtype = layout.dtype,
                             .operand = value.output,
                             .number = add_walk({layout.shape, layout.strides}),
                             .width = width,
                             .from = {value.spot}});
    }
  }

  /// Whether the product can do `step`, its only user, before it stores its sums.
  [[nodiscard]] bool can_fold(const RowStep& step) const {
    if (step.op != Op::gate) {
      return step.op == Op::relu;
    }
    const int gate = step.operands[1];
    return spec_.op == Op::linear && gate >= 0 && values_[gate].walk.is_contiguous() &&
           spec_.inputs[gate].dtype == float32;
  }

  /// Returns the step whose result the product gives.
  int add_head() {
    ProductHead& head = plan_.head.emplace();
    const Value& product = value_of(~0);
    int last = 0;
    if (product.uses == 1 && product.output < 0 && can_fold(steps_[product.last_use])) {
      last = product.last_use;
      const bool gates = steps_[last].op == Op::gate;
      head = {gates ? Activation::gate : Activation::relu, gates ? steps_[last].operands[1] : -1};
    }
    Value& value = value_of(~last);
    value.is_placed = true;
    head.output = is_written_in_place(value) ? value.output : -1;
    value.spot = head.output >= 0 ? in_output(head.output, plan_.width)
                                  : Spot{Spot::product, 1, plan_.width};
    write_if_needed(value, plan_.width);
    return last;
  }

  [[nodiscard]] static Move::Kind kind_for(const RowStep& step) {
    if (kind_of(step.op) == OpKind::elementwise || step.op == Op::uniform) {
      return step.op == Op::uniform ? Move::Kind::draw : Move::Kind::compute;
    }
    return step.extent == Extent::columns ? Move::Kind::sum_columns
           : step.extent == Extent::rows  ? Move::Kind::reduce
                                          : Move::Kind::softmax;
  }

  void add_step(int index) {
    const RowStep& step = steps_[index];
    const SmallVector<int, 3> operands = operands_of(index);
    Value& result = value_of(~index);
    result.is_placed = true;
    result.is_per_row = step.extent == Extent::rows;
    const std::int64_t result_width = result.is_per_row ? 1 : plan_.width;
    Move move{.kind = kind_for(step), .op = step.op, .dtype = step.dtype};
    const bool computes = move.kind == Move::Kind::compute;
    move.width = computes ? result_width : plan_.width;
    move.operands = move.kind == Move::Kind::draw ? 0 : static_cast<int>(operands.size());
    if (result.paired >= 0) {
      const Op inner = steps_[~step.operands[result.paired]].op;
      move.inner = inner == Op::square ? Op::mul : inner;
      move.is_second = result.paired == 1;
    }
    plan_.cost += definition(step.op).cost;
    for (int operand = 0; operand < move.operands; ++operand) {
      const Spot spot = move.from[operand] = operand_spot(operands[operand], move.width);
      move.is_flat = move.is_flat && spot.row_stride == move.width * spot.step;
    }
    if (move.kind == Move::Kind::draw) {
      move.operand = step.operands[0];
      move.number = draws_++;
    }
    if (move.kind == Move::Kind::sum_columns) {
      move.number = static_cast<int>(plan_.column_sums.size());
      plan_.column_sums.push_back(result.output);
      plan_.moves.push_back(move);
      release_operands(index, true);
      return;
    }
    if (computes) {  // It may write over what it reads.
      release_operands(index, false);
    }
    result.has_slot = !is_written_in_place(result);
    move.to = result.spot =
        result.has_slot ? take_slot(result_width) : in_output(result.output, result_width);
    plan_.moves.push_back(move);
    release_operands(index, true);
    write_if_needed(result, result_width);
    if (result.uses == 0) {
      release(result);
    }
  }

  void release_operands(int index, bool and_spreads) {
    for (const int operand : operands_of(index)) {
      if (Value& value = value_of(operand); value.last_use == index) {
        release(value);
        if (and_spreads) {
          release_spread(value);
        }
      }
    }
  }

  const KernelSpec& spec_;
  std::span<const RowStep> steps_;
  RowPlanning& plan_;
  DType dtype_;
  SmallVector<Value, 4> values_;  // The inputs, then the steps.
  SmallVector<std::int64_t, 4> free_;
  std::int64_t slot_size_ = 0;
  int draws_ = 0;
};

}  // namespace

DType arithmetic_of(const KernelSpec& spec) {
  if (kind_of(spec.op) != OpKind::elementwise) {
    return float32;
  }
  // The first step reads only inputs.
  const RowStep* const first = spec.rows != nullptr ? spec.rows->steps.data() : nullptr;
  const Layout* const last =
      first != nullptr ? &spec.inputs[first->operands.back()] : &spec.inputs.back();
  return compute_dtype(spec.op, {&last, 1}, first != nullptr ? first->dtype : spec.output.dtype);
}

void plan_rows(const KernelSpec& spec, RowPlanning& plan) {
  if (spec.rows != nullptr) {
    Planner(spec, spec.rows->steps, spec.rows->results, plan).run();
    return;
  }
  RowStep lone{spec.op, {}, spec.output.dtype};
  for (int input = 0; input < std::ssize(spec.inputs); ++input) {
    lone.operands.push_back(input);
  }
  const int result = 0;
  Planner(spec, {&lone, 1}, {&result, 1}, plan).run();
}

}  // namespace tensorlite::detail::cpu
