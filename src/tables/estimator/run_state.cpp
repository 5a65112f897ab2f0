#include "tables/estimator/run_state.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/io/checkpoint.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>

#include "core/fail.h"
#include "data/shuffle.h"
#include "tables/cells/cells.h"
#include "tables/estimator/model_folder.h"
#include "tables/estimator/options.h"
#include "tables/split.h"

namespace tensorlite::detail {
namespace {

/// By version, from 1. They are equally long.
constexpr std::array<std::string_view, 3> format_lines = {
    "tensorlite estimator run 1\n", "tensorlite estimator run 2\n", "tensorlite estimator run 3\n"};
constexpr std::string_view trainer_prefix = "current.";
constexpr std::string_view stage_prefix = "stages.";
constexpr const char* saved_name = "saved";
constexpr const char* recipe_name = "recipe";

using Identity = std::vector<std::pair<std::string, std::string>>;

template <class Number>
std::string listed(const std::vector<Number>& numbers) {
  std::string result;
  for (const Number number : numbers) {
    result += text("{}{}", result.empty() ? "" : ",", number);
  }
  return result.empty() ? "none" : result;
}

/// Settings that most runs leave alone have an entry only where they are set.
void add_unusual(const TrainingSet& set, const TrainOptions& options, Identity& identity) {
  const auto add_if = [&](bool is_set, const char* name, const std::string& value) {
    if (is_set) {
      identity.emplace_back(name, value);
    }
  };
  const DNNOptions& what = set.model.options;
  add_if(what.loss != RegressionLoss::mse, "the loss",
         std::string(loss_names.at(static_cast<std::size_t>(what.loss))));
  add_if(what.loss == RegressionLoss::quantile, "the list of quantiles", listed(what.quantiles));
  add_if(what.huber_delta.has_value(), "the Huber delta",
         number_text(what.huber_delta.value_or(0)));
  add_if(what.loss == RegressionLoss::tweedie, "the Tweedie power",
         number_text(what.tweedie_power));
  add_if(!what.exposure_column.empty(), "the exposure column", shown(what.exposure_column));
  add_if(!set.model.target.class_weights.empty(), "the list of class weights",
         listed(set.model.target.class_weights));
  const std::string& split = split_column(options.validation_by);
  add_if(!split.empty(), "the column that is split by", shown(split));
  add_if(set.validation_rows > 0, "the number of validation rows",
         std::to_string(set.validation_rows));
  add_if(set.stream.has_value(), "the number of rows in the shuffle buffer",
         std::to_string(set.buffer_rows()));
}

/// Causes come before their effects, since the first difference is the one that is named.
std::string describe_run(const TrainingSet& set, const TrainOptions& options,
                         const Recipe& recipe) {
  const FittedModel& model = set.model;
  Identity identity = {{"the target", shown(model.options.targets)},
                       {"the task", model.target.is_class() ? "classification" : "regression"},
                       {"the weight column", shown(model.options.weight_column)},
                       {"the size of the hidden layers", listed(model.options.hidden_units)},
                       {"the dropout", number_text(model.options.dropout)},
                       {"the optimizer", options.optimizer},
                       {"the seed", std::to_string(options.seed)},
                       {"the length", recipe.has_fixed_length() ? "given" : "chosen by the run"}};
  add_unusual(set, options, identity);
  constexpr std::array kinds = {"numeric", "categorical", "dates", "times of day"};
  for (const InputColumn& column : model.encoder.columns()) {
    identity.emplace_back("column " + shown(column.name),
                          kinds.at(static_cast<std::size_t>(column.kind)));
  }
  identity.insert(identity.end(),
                  {{"the number of training rows", std::to_string(set.rows())},
                   {"the batch size", std::to_string(recipe.batch_size())},
                   {"the number of inputs", std::to_string(model.encoder.width(true))},
                   {"the fingerprint of the data", text("{:016x}", hash_of_values(set))}});
  std::string lines;
  for (const auto& entry : identity) {
    lines += text("{}\t{}\n", entry.first, entry.second);
  }
  return lines;
}

/// 0 for one that this library does not know.
std::int64_t format_of(std::string_view payload) {
  const auto* const found =
      std::ranges::find(format_lines, payload.substr(0, format_lines[0].size()));
  return found == format_lines.end() ? 0 : 1 + found - format_lines.begin();
}

Identity parse_identity(std::string_view lines) {
  Identity identity;
  lines.remove_prefix(format_lines[0].size());
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    const std::size_t tab = line.find('\t');
    identity.emplace_back(line.substr(0, tab), line.substr(tab + 1));
    lines.remove_prefix(std::min(lines.size(), line.size() + 1));
  }
  return identity;
}

void add_with_prefix(StateDict& into, std::string_view prefix, const StateDict& tensors) {
  for (const auto& entry : tensors) {
    into.emplace(std::string(prefix) + entry.first, entry.second);
  }
}

StateDict with_prefix(const StateDict& tensors, std::string_view prefix) {
  StateDict found;
  for (const auto& entry : tensors) {
    if (entry.first.starts_with(prefix)) {
      found.emplace(entry.first.substr(prefix.size()), entry.second);
    }
  }
  return found;
}

/// For a checkpoint that does not say that its model was saved. Gates leave the biases as they are.
bool has_networks_of(const Checkpoint& checkpoint, const FittedModel& model) {
  return !model.members.empty() &&
         std::ranges::all_of(model.members, [&](const FittedModel::Member& member) {
           const Tensor& bias = member.network.biases().front();
           return std::ranges::any_of(checkpoint.tensors, [&](const auto& entry) {
             return entry.first.ends_with(".layers.0.bias") && equal(entry.second, bias);
           });
         });
}

}  // namespace

std::uint64_t hash_of_values(const TrainingSet& set) {
  std::uint64_t hash = 0;
  for (const float value : set.held.encoded.values) {
    hash = mix(hash, std::bit_cast<std::uint32_t>(value));
  }
  const std::int64_t targets = std::ssize(set.model.options.targets);
  for (std::int64_t row = 0; row < set.held.encoded.rows; ++row) {
    for (std::int64_t k = 0; k < targets; ++k) {
      hash = mix(hash, std::bit_cast<std::uint64_t>(set.held.targets[row * targets + k]));
    }
    hash = mix(hash, std::bit_cast<std::uint64_t>(set.held.weight(row)));
  }
  return hash;
}

std::optional<Checkpoint> read_run(const std::filesystem::path& folder) {
  std::error_code error;
  if (!std::filesystem::exists(checkpoint_path(folder), error) && !error) {
    return std::nullopt;
  }
  return load_checkpoint(checkpoint_path(folder));
}

std::int64_t version_of(const Checkpoint& checkpoint) {
  const std::int64_t format = format_of(checkpoint.payload);
  if (format < 3) {
    return format > 0 ? format : recipe_version;
  }
  const auto found = checkpoint.tensors.find(recipe_name);
  return found == checkpoint.tensors.end() ? recipe_version : found->second.item<std::int64_t>();
}

bool holds_unfinished_run(const std::filesystem::path& folder) {
  try {
    const std::optional<Checkpoint> checkpoint = read_run(folder);
    return checkpoint && !checkpoint->tensors.contains(saved_name) &&
           !has_networks_of(*checkpoint, load_model(folder));
  } catch (const Error&) {
    return true;  // There is no model, or a newer tensorlite may still read the checkpoint.
  }
}

bool holds_run_of_other_model(const std::filesystem::path& folder, const FittedModel& model) {
  try {
    const std::optional<Checkpoint> checkpoint = read_run(folder);
    return checkpoint && !holds_unfinished_run(folder) && !has_weights_of(folder, model) &&
           !has_networks_of(*checkpoint, model);
  } catch (const Error&) {
    return false;  // What cannot be read is left alone.
  }
}

RunCheckpoint::RunCheckpoint(const TrainingSet& set, const TrainOptions& options,
                             const Recipe& recipe, std::int64_t version)
    : path_(checkpoint_path(options.model_dir)),
      version_(version),
      fixed_steps_(recipe.has_fixed_length() ? std::optional(recipe.steps()) : std::nullopt),
      identity_(std::string(format_lines.back()) + describe_run(set, options, recipe)) {}

void RunCheckpoint::save(const RunState& state) const {
  Checkpoint checkpoint{.payload = identity_};
  checkpoint.tensors["run"] = tensor(std::vector<double>{
      static_cast<double>(state.steps), static_cast<double>(state.stage), state.loss});
  checkpoint.tensors[recipe_name] = full({}, version_, int64);
  add_with_prefix(checkpoint.tensors, stage_prefix, state.stages);
  add_with_prefix(checkpoint.tensors, trainer_prefix, state.trainer);
  if (state.is_saved) {
    checkpoint.tensors[saved_name] = full({}, 1, int64);
  }
  prepare_checkpoint(path_.parent_path());
  save_checkpoint(path_, checkpoint);
}

RunState RunCheckpoint::state_in(const Checkpoint& checkpoint) const {
  require_same_run(checkpoint.payload);
  // Earlier formats had three more counters, and the work done in the place of the stage.
  const bool is_earlier = format_of(checkpoint.payload) < 3;
  const std::vector<double> run =
      stored_tensor(checkpoint.tensors, "run", {is_earlier ? 6 : 3}, float64, path_)
          .to_vector<double>();
  RunState state{.steps = std::llround(run[0]),
                 .loss = run[2],
                 .stage = !is_earlier && run[1] > 0 ? 1 : 0,
                 .stages = with_prefix(checkpoint.tensors, stage_prefix),
                 .trainer = with_prefix(checkpoint.tensors, trainer_prefix)};
  if (fixed_steps_ && state.steps > *fixed_steps_) {
    fail(
        "{}: the checkpoint is at step {}, past the {} asked for. Lengths count from the start "
        "of the run, so ask for more.",
        path_.string(), state.steps, *fixed_steps_);
  }
  return state;
}

void RunCheckpoint::require_same_run(const std::string& stored) const {
  if (format_of(stored) == 0) {
    fail(
        "{}: the checkpoint is not an estimator's, or has a newer format. Upgrade tensorlite, or "
        "start afresh with --overwrite.",
        path_.string());
  }
  const Identity theirs = parse_identity(stored);
  Identity ours = parse_identity(identity_);
  std::map<std::string, std::pair<std::string, std::string>> values;
  for (const auto& entry : theirs) {
    values[entry.first] = {entry.second, "not used"};
  }
  for (const auto& entry : ours) {
    values.try_emplace(entry.first, "not used", "").first->second.second = entry.second;
  }
  // A column that only the checkpoint has comes before the effects on the last four entries.
  ours.insert(ours.end() - 4, theirs.begin(), theirs.end());
  for (const auto& entry : ours) {
    const auto& both = values[entry.first];
    if (both.first != both.second) {
      fail(
          "{}: cannot resume: {} is {} in the checkpoint and {} now. Repeat the first run's data "
          "and settings, or start afresh with --overwrite.",
          path_.string(), entry.first, both.first, both.second);
    }
  }
}

}  // namespace tensorlite::detail
