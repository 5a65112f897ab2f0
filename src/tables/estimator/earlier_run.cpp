#include "tables/estimator/earlier_run.h"

#include "core/fail.h"
#include "tables/estimator/linear_fit.h"
#include "tables/estimator/model_folder.h"
#include "tables/estimator/run_state.h"

namespace tensorlite::detail {
namespace {

/// The networks that it had finished, and the best or else the latest weights of the next.
FittedModel of_networks(const TrainingSet& set, const StateDict& tensors,
                        const std::string& source) {
  const auto first_weight = [&](const std::string& prefix) {
    return tensors.find(prefix + "layers.0.weight");
  };
  std::vector<std::string> prefixes;
  while (first_weight(text("finished.{}.", prefixes.size())) != tensors.end()) {
    prefixes.push_back(text("finished.{}.", prefixes.size()));
  }
  if (first_weight("best.") != tensors.end()) {
    prefixes.emplace_back("best.");
  } else if (prefixes.empty()) {
    prefixes.emplace_back("current.model.");
  }
  FittedModel model = set.model;
  for (const std::string& prefix : prefixes) {
    const auto weight = first_weight(prefix);
    const bool with_bins =
        weight == tensors.end() || weight->second.size(-1) == model.encoder.width(true);
    Network network = model.make_network(with_bins, model.options.hidden_units);
    network.adopt(tensors, prefix, source);
    model.members.push_back({network, 1 / static_cast<double>(prefixes.size())});
  }
  model.linear = fit_linear(set, 1);
  return model;
}

}  // namespace

EarlierModel model_of_earlier_run(const TrainingSet& set, const Checkpoint& checkpoint,
                                  const TrainOptions& options) {
  const std::string path = checkpoint_path(options.model_dir);
  const bool is_chief = options.strategy.is_chief();
  const bool is_saved = is_chief && !holds_unfinished_run(options.model_dir);
  if (is_chief && !is_saved && has_model(options.model_dir)) {
    fail(
        "{}: the recipe has changed since this run began, so it cannot go on, and a model of its "
        "networks would replace the finished one beside it. Resume a copy of the checkpoint in an "
        "empty folder, or train afresh with --overwrite.",
        path);
  }
  EarlierModel earlier{
      is_saved ? load_model(options.model_dir) : of_networks(set, checkpoint.tensors, path),
      is_saved};
  if (options.on_warning) {
    options.on_warning(text(
        "{}: the recipe has changed since this run began, so it cannot go on. The model is made of "
        "the networks that it had trained, and the checkpoint is kept. To train with the new "
        "recipe, use --overwrite or another folder.",
        path));
  }
  return earlier;
}

}  // namespace tensorlite::detail
