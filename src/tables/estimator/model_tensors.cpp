#include "tables/estimator/model_tensors.h"

#include <tensorlite/core/creation.h>

#include <algorithm>

#include "core/fail.h"
#include "tables/estimator/explanation.h"

namespace tensorlite::detail {
namespace {

constexpr const char* linear_name = "linear.weight";
constexpr const char* typical_name = "typical";
constexpr const char* asked_name = "trees.inputs";
constexpr const char* thresholds_name = "trees.thresholds";
constexpr const char* leaves_name = "trees.leaves";

std::string network_prefix(std::size_t index) { return text("networks.{}.", index); }
std::string table_name(std::size_t input) { return text("trees.tables.{}", input); }
std::string text_name(std::size_t feature) { return text("texts.{}.weight", feature); }

void require_fit(bool fits, const char* name, const std::string& source) {
  if (!fits) {
    fail("{}: the tensor '{}' does not fit the model, so the file is damaged. Use another copy.",
         source, name);
  }
}

std::vector<float> floats_in(const StateDict& tensors, const std::string& name, const Shape& shape,
                             const std::string& source) {
  return stored_tensor(tensors, name, shape, float32, source).to_vector<float>();
}

void adopt_forest(FittedModel& model, const StateDict& tensors, const std::string& source) {
  Forest& forest = model.forest;
  const auto found = tensors.find(asked_name);
  const std::int64_t trees =
      found == tensors.end() ? 1 : std::max<std::int64_t>(found->second.numel() / forest.depth, 1);
  for (const std::int64_t input :
       stored_tensor(tensors, asked_name, {trees, forest.depth}, int64, source)
           .to_vector<std::int64_t>()) {
    require_fit(input >= 0 && input < std::ssize(forest.inputs), asked_name, source);
    forest.asked.push_back(static_cast<std::int32_t>(input));
  }
  forest.thresholds = floats_in(tensors, thresholds_name, {trees, forest.depth}, source);
  forest.leaves = floats_in(tensors, leaves_name,
                            {trees, std::int64_t{1} << forest.depth, forest.outputs}, source);
  for (std::size_t i = 0; i < forest.inputs.size(); ++i) {
    const Slot& slot = model.encoder.slots()[forest.inputs[i].slot];
    if (tensors.contains(table_name(i))) {
      require_fit(slot.kind == Slot::Kind::category || slot.kind == Slot::Kind::embedded,
                  table_name(i).c_str(), source);
      forest.inputs[i].table = floats_in(tensors, table_name(i), {slot.width + 1}, source);
    }
  }
}

}  // namespace

StateDict weights_of(const FittedModel& model) {
  StateDict tensors;
  for (std::size_t i = 0; i < model.members.size(); ++i) {
    for (const auto& entry : model.members[i].network.state_dict()) {
      tensors[network_prefix(i) + entry.first] = entry.second;
    }
  }
  tensors[linear_name] = tensor(model.linear.weights, {-1, model.target.outputs()});
  if (const Forest& forest = model.forest; model.forest_share > 0) {
    tensors[asked_name] = tensor(
        std::vector<std::int64_t>(forest.asked.begin(), forest.asked.end()), {-1, forest.depth});
    tensors[thresholds_name] = tensor(forest.thresholds, {-1, forest.depth});
    tensors[leaves_name] = tensor(forest.leaves, {forest.trees(), -1, forest.outputs});
    for (std::size_t i = 0; i < forest.inputs.size(); ++i) {
      if (!forest.inputs[i].table.empty()) {
        tensors[table_name(i)] = tensor(forest.inputs[i].table);
      }
    }
  }
  for (std::size_t i = 0; i < model.encoder.features().size(); ++i) {
    if (const auto& words = model.encoder.features()[i].text) {
      tensors[text_name(i)] = tensor(words->weights, {words->buckets, -1});
    }
  }
  return tensors;
}

StateDict tensors_of(const FittedModel& model) {
  StateDict tensors = weights_of(model);
  if (model.typical.rows > 0) {
    tensors[typical_name] = tensor(model.typical.values, {model.typical.rows, model.typical.slots});
  }
  return tensors;
}

void adopt_tensors(FittedModel& model, const StateDict& tensors, const std::string& source) {
  for (std::size_t i = 0; i < model.members.size(); ++i) {
    model.members[i].network.adopt(tensors, network_prefix(i), source);
  }
  const Shape shape{linear_inputs(model.encoder), model.target.outputs()};
  model.linear = {stored_tensor(tensors, linear_name, shape, float64, source).to_vector<double>()};
  if (model.forest_share > 0) {
    adopt_forest(model, tensors, source);
  }
  for (std::size_t i = 0; i < model.encoder.features().size(); ++i) {
    if (const std::shared_ptr<const TextModel> words = model.encoder.features()[i].text) {
      model.encoder.adopt(
          i, std::make_shared<const TextModel>(TextModel{
                 words->buckets, words->scores,
                 floats_in(tensors, text_name(i), {words->buckets, 1 + words->scores}, source)}));
    }
  }
  if (tensors.contains(typical_name)) {
    const std::int64_t slots = std::ssize(model.encoder.slots());
    model.typical = {typical_rows, slots,
                     floats_in(tensors, typical_name, {typical_rows, slots}, source)};
    require_fit(model.encoder.could_give(model.typical), typical_name, source);
  }
}

}  // namespace tensorlite::detail
