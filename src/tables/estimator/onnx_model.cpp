#include "tables/estimator/onnx_model.h"

#include <tensorlite/core/ops.h>

#include "core/fail.h"
#include "io/onnx/expressions.h"
#include "io/onnx/recordings.h"

namespace tensorlite::detail::onnx {
namespace {

/// The rows of `table` that an embedded slot names.
Value rows_of(const Tensor& table, const Value& slot) {
  return op("Gather", {slot.graph->add_constant(table), cast(slot, Type::int64)});
}

Value outputs_of(const Network& network, const Encoder& encoder, const Features& features) {
  Values dense;
  Values inputs(1);
  bool has_unbinned = false;
  for (std::size_t s = 0; s < encoder.slots().size(); ++s) {
    const Slot::Kind kind = encoder.slots()[s].kind;
    if (kind == Slot::Kind::embedded) {
      inputs.push_back(cast(features.slots()[s], Type::int64));
    } else if (kind < Slot::Kind::bins || (kind == Slot::Kind::bins && network.with_bins())) {
      dense.push_back(features.expanded(s));
      has_unbinned = has_unbinned || kind != Slot::Kind::bins;
    }
  }
  if (!has_unbinned) {  // A network without numbers or categories has a first input that is always
                        // 0.
    dense.insert(dense.begin(), as_column(features.slots()[0] * 0));
  }
  inputs[0] = cast(joined(dense), Type::float32);
  const Tensor& first = network.weights()[0];
  Exported exported{
      [&](const std::vector<Tensor>& given) { return std::vector{network.forward(given)}; },
      std::vector(inputs.size(), zeros({1}, int64, first.device()))};
  exported.examples[0] = first.slice(0, 0, 1);
  return cast(add_recorded(exported, *inputs[0].graph, inputs)[0].value, Type::float64);
}

Value outputs_of(const LinearModel& linear, const Encoder& encoder, const Features& features) {
  const Tensor weights = tensor(linear.weights, {linear_inputs(encoder), -1});
  const Value& any_slot = features.slots()[0];
  // The bias alone would not have a row for each row.
  Value sum = as_column(any_slot * 0) + any_slot.graph->add_constant(weights.slice(0, -1));
  Values dense;
  std::int64_t next = 0;
  std::int64_t dense_width = 0;
  for (std::size_t s = 0; s < encoder.slots().size(); ++s) {
    const Slot& slot = encoder.slots()[s];
    const Value& value = features.slots()[s];
    if (slot.kind == Slot::Kind::embedded) {
      sum = sum + rows_of(weights.slice(0, next, next + slot.width), value);
    } else if (slot.kind < Slot::Kind::bins) {
      dense.push_back(slot.kind == Slot::Kind::number ? as_column(value) : features.expanded(s));
      dense_width += slot.width;
    }
    next += slot.width;
  }
  if (!dense.empty()) {
    sum = sum +
          op("MatMul", {joined(dense), sum.graph->add_constant(weights.slice(0, 0, dense_width))});
  }
  return sum;
}

/// All the trees go down a level at a time.
Value outputs_of(const Forest& forest, const Features& features) {
  Values columns;
  for (const Forest::Input& input : forest.inputs) {
    const Value& slot = features.slots()[input.slot];
    columns.push_back(as_column(input.table.empty() ? cast(slot, Type::float32)
                                                    : rows_of(tensor(input.table), slot + 1)));
  }
  const Value inputs = joined(columns);
  const std::int64_t trees = forest.trees();
  Value leaves = list(inputs, all_rows(trees));
  for (std::int64_t level = forest.depth - 1; level >= 0; --level) {
    std::vector<std::int64_t> asked(trees);
    std::vector<float> thresholds(trees);
    for (std::int64_t tree = 0; tree < trees; ++tree) {
      asked[tree] = forest.asked[tree * forest.depth + level];
      thresholds[tree] = forest.thresholds[tree * forest.depth + level];
    }
    const Value is_above =
        op("Gather", {inputs, list(inputs, asked)}, {{"axis", 1}}) > list(inputs, thresholds);
    leaves = leaves + leaves + cast(is_above, Type::int64);
  }
  const Value values = op(
      "Gather", {inputs.graph->add_constant(tensor(forest.leaves, {-1, forest.outputs})), leaves});
  return row_sums(cast(values, Type::float64));
}

/// As `FittedTarget::make_answers` does.
Value answers_of(const Value& x, const FittedTarget& target, FittedTarget::Reach reach) {
  if (target.is_class()) {
    return op("Softmax", {x});
  }
  if (target.power == 0 && reach == FittedTarget::Reach::any) {
    return x;
  }
  const auto lowest = [](const TargetScale& s) { return s.standardised(s.minimum); };
  const auto highest = [](const TargetScale& s) { return s.standardised(s.maximum); };
  return clipped(target.power > 0 ? op("Exp", {x}) : x, list(x, per_output(target, lowest)),
                 list(x, per_output(target, highest)));
}

}  // namespace

Value blended_answers(const FittedModel& model, const Features& features) {
  using Reach = FittedTarget::Reach;
  Values parts;
  for (const FittedModel::Member& member : model.members) {
    const Value x = outputs_of(member.network, model.encoder, features);
    parts.push_back(answers_of(x, model.target, Reach::training_range) * member.share);
  }
  if (model.linear_share > 0) {
    const Value x = outputs_of(model.linear, model.encoder, features);
    parts.push_back(answers_of(x, model.target, Reach::any) * model.linear_share);
  }
  if (model.forest_share > 0) {
    Value x = outputs_of(model.forest, features);
    x = model.forest.outputs < model.target.outputs() ? joined({x * 0, x}) : x;
    parts.push_back(answers_of(x, model.target, Reach::training_range) * model.forest_share);
  }
  for (const Trend& trend : model.trends) {
    const Value& lateness = features.slots()[trend.slot];
    parts.push_back(as_column(lateness) * list(lateness, trend.slopes));
  }
  return op("Sum", parts);
}

}  // namespace tensorlite::detail::onnx
