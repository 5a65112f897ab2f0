#include "tables/estimator/run_state.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/io/checkpoint.h>

#include <algorithm>
#include <bit>
#include <map>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/estimator/model_folder.h"
#include "tables/estimator/options.h"
#include "tables/split.h"

namespace tensorlite::detail {
namespace {

constexpr std::string_view first_format_line = "tensorlite estimator run 1\n";
constexpr std::string_view format_line = "tensorlite estimator run 2\n";
constexpr std::string_view trainer_prefix = "current.";
constexpr const char* saved_name = "saved";
constexpr std::int64_t counters = 6;

using Identity = std::vector<std::pair<std::string, std::string>>;

template <class Number>
std::string listed(const std::vector<Number>& numbers) {
  std::string result;
  for (const Number number : numbers) {
    result += text("{}{}", result.empty() ? "" : ",", number);
  }
  return result.empty() ? "none" : result;
}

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

Identity parse_identity(std::string_view lines) {
  Identity identity;
  lines.remove_prefix(format_line.size());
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

std::optional<Checkpoint> read_run(const std::filesystem::path& folder) {
  std::error_code error;
  if (!std::filesystem::exists(checkpoint_path(folder), error) && !error) {
    return std::nullopt;
  }
  return load_checkpoint(checkpoint_path(folder));
}

bool is_first_version(const Checkpoint& checkpoint) {
  return checkpoint.payload.starts_with(first_format_line);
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

RunCheckpoint::RunCheckpoint(const TrainingSet& set, const TrainOptions& options,
                             const Recipe& recipe, bool is_first_version)
    : set_(set),
      recipe_(recipe),
      path_(checkpoint_path(options.model_dir)),
      identity_(std::string(is_first_version ? first_format_line : format_line) +
                describe_run(set, options, recipe)) {}

void RunCheckpoint::save(const RunState& state) const {
  Checkpoint checkpoint{.payload = identity_};
  checkpoint.tensors["run"] =
      tensor(std::vector<double>{static_cast<double>(state.steps), state.work, state.loss,
                                 static_cast<double>(state.finished.size()), state.best_score,
                                 static_cast<double>(state.scores_without_gain)});
  for (std::size_t i = 0; i < state.finished.size(); ++i) {
    add_with_prefix(checkpoint.tensors, text("finished.{}.", i), state.finished[i].state_dict());
  }
  if (state.best) {
    add_with_prefix(checkpoint.tensors, "best.", state.best->state_dict());
  }
  add_with_prefix(checkpoint.tensors, trainer_prefix, state.trainer);
  if (state.is_saved) {
    checkpoint.tensors[saved_name] = full({}, 1, int64);
  }
  prepare_checkpoint(path_.parent_path());
  save_checkpoint(path_, checkpoint);
}

RunState RunCheckpoint::state_in(const Checkpoint& checkpoint) const {
  require_same_run(checkpoint.payload);
  const std::vector<double> run =
      stored_tensor(checkpoint.tensors, "run", {counters}, float64, path_).to_vector<double>();
  RunState state{.steps = static_cast<std::int64_t>(run[0]),
                 .work = run[1],
                 .loss = run[2],
                 .best_score = run[4],
                 .scores_without_gain = static_cast<std::int64_t>(run[5])};
  if (recipe_.has_fixed_length() && state.steps > recipe_.steps()) {
    fail(
        "{}: the checkpoint is at step {}, past the {} asked for. Lengths count from the start "
        "of the run, so ask for more.",
        path_.string(), state.steps, recipe_.steps());
  }
  const auto next_network = [&](const std::string& prefix) {
    Network network = set_.model.make_network(recipe_.has_bins(std::ssize(state.finished)));
    network.adopt(checkpoint.tensors, prefix, path_);
    return network;
  };
  while (static_cast<double>(state.finished.size()) < run[3]) {
    state.finished.push_back(next_network(text("finished.{}.", state.finished.size())));
  }
  if (checkpoint.tensors.contains("best.layers.0.weight")) {
    state.best.emplace(next_network("best."));
  }
  for (const auto& entry : checkpoint.tensors) {
    if (entry.first.starts_with(trainer_prefix)) {
      state.trainer.emplace(entry.first.substr(trainer_prefix.size()), entry.second);
    }
  }
  return state;
}

void RunCheckpoint::require_same_run(const std::string& stored) const {
  if (!stored.starts_with(format_line) && !stored.starts_with(first_format_line)) {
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
