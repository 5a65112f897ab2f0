#include "tables/estimator/onnx_export.h"

#include <tensorlite/detail/outputs.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "io/files.h"
#include "io/onnx/expressions.h"
#include "tables/estimator/onnx_model.h"

namespace tensorlite::detail {
namespace onnx {
namespace {

void output_numbers(Graph& graph, const Value& blend, const FittedModel& model,
                    const Features& features) {
  const FittedTarget& target = model.target;
  const auto each = [&](auto pick) { return list(blend, per_output(target, pick)); };
  Value y = op("Max", {blend * each(&TargetScale::scale) + each(&TargetScale::centre),
                       each(&TargetScale::lowest)});
  // Each quantile is at least those before it, over a reach that doubles.
  for (std::int64_t reach = 1; reach < target.per_target(); reach *= 2) {
    std::vector<std::int64_t> before = all_rows(target.outputs());
    for (std::int64_t& k : before) {
      k -= std::min(reach, k % target.per_target());
    }
    y = op("Max", {y, op("Gather", {y, list(y, before)}, {{"axis", 1}})});
  }
  for (std::size_t s = 0; s < features.slots().size(); ++s) {
    if (model.encoder.slots()[s].kind == Slot::Kind::exposure) {
      y = y * as_column(features.slots()[s]);
    }
  }
  if (target.outputs() == 1) {
    graph.add_output("prediction", column(y, 0), Type::float64);
  } else {
    graph.add_output("prediction", y, Type::float64, {"rows", target.outputs()});
  }
}

void output_classes(Graph& graph, const Value& blend, const FittedTarget& target) {
  Value probabilities = blend;
  if (!target.class_weights.empty()) {
    const Value odds = blend / list(blend, target.class_weights);
    probabilities = odds / as_column(row_sums(odds));
  }
  // The blend is the probabilities times the class weights.
  const Value chosen = target.threshold
                           ? cast(column(probabilities, 1) >= *target.threshold, Type::int64)
                           : op("ArgMax", {blend}, {{"axis", 1}, {"keepdims", 0}});
  graph.add_output("prediction", op("Gather", {graph.add_constant(target.classes), chosen}),
                   Type::string);
  graph.add_output("probabilities", probabilities, Type::float64, {"rows", target.outputs()});
  graph.add_metadata("classes", nlohmann::json(target.classes).dump());
}

}  // namespace
}  // namespace onnx

void export_onnx(const FittedModel& model, const std::string& path) {
  onnx::Graph graph;
  const onnx::Features features(graph, model.encoder, model.formats);
  const onnx::Value blend = onnx::blended_answers(model, features);
  model.target.is_class() ? onnx::output_classes(graph, blend, model.target)
                          : onnx::output_numbers(graph, blend, model, features);
  require_replaceable(path, Output::onnx);
  write_durably(path, graph.model());
}

}  // namespace tensorlite::detail
