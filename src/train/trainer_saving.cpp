// A trainer's state as named tensors.

#include <tensorlite/core/creation.h>

#include <algorithm>
#include <map>

#include "core/source.h"
#include "core/state_check.h"
#include "io/hash.h"
#include "train/trainer_state.h"

namespace tensorlite::detail {
namespace {

constexpr std::int64_t format_version = 2;  // Version 1 has no such entry.
constexpr const char* version_name = "trainer.version";
constexpr const char* probes_name = "trainer.probes";

constexpr const char* left_out_prefix = "trainer.frozen.";

Tensor hash_entry(const Tensor& values) {
  return tensor({static_cast<std::int64_t>(hash_of(values, 0))}, {});
}

/// The entries of `state` under `prefix`, without it.
StateDict section(const StateDict& state, std::string_view prefix) {
  StateDict part;
  for (const auto& [name, value] : state) {
    if (name.starts_with(prefix)) {
      part[name.substr(prefix.size())] = value;
    }
  }
  return part;
}

/// `state` with the parameter in each of a team's "strategy.KIND.PARAMETER.WHAT" going by its name
/// in place of its position, or the other way round.
StateDict with_teams_entries_by(bool name, const std::vector<std::string>& names,
                                const StateDict& state) {
  std::map<std::string, std::string> other;
  for (std::size_t index = 0; index < names.size(); ++index) {
    other[name ? std::to_string(index) : names[index]] =
        name ? names[index] : std::to_string(index);
  }
  StateDict renamed;
  for (const auto& entry : state) {
    std::string key = entry.first;
    const std::size_t first = key.find('.', team_prefix.size());
    const std::size_t last = key.rfind('.');
    if (key.starts_with(team_prefix) && first < last) {
      const auto found = other.find(key.substr(first + 1, last - first - 1));
      if (found == other.end()) {
        fail("Trainer: the saved '{}' is for none of the model's parameters.", key);
      }
      key.replace(first + 1, last - first - 1, found->second);
    }
    renamed.emplace(std::move(key), entry.second);
  }
  return renamed;
}

}  // namespace

StateDict TrainerState::averaged_weights() {
  MemberList members;
  static_cast<void>(settle(Errand::Purpose::settle, members));
  StateDict weights;
  for (const auto& entry : model_.state()) {
    const Tensor& value = entry.second;
    const bool is_parameter = std::ranges::any_of(
        model_.parameters(), [&](const Tensor& parameter) { return parameter.is_same(value); });
    weights[entry.first] = is_parameter ? optimizer_.average(value) : lazy_clone(value);
  }
  return weights;
}

bool TrainerState::is_untouched(const Tensor& member) const {
  const std::vector<Tensor>& parameters = training_.optimizer.parameters();
  const std::size_t index =
      std::ranges::find_if(parameters, [&](const Tensor& each) { return each.is_same(member); }) -
      parameters.begin();
  return index < parameters.size() && !member.requires_grad() &&
         training_.optimizer.steps_of(index) == 0;
}

StateDict TrainerState::state_dict() {
  MemberList members;
  const Errand held = settle(Errand::Purpose::hold, members);
  StateDict state{{version_name, tensor({format_version}, {})},
                  {"trainer.steps", tensor({training_.steps}, {})},
                  {probes_name, tensor({probes_}, {})},
                  {"trainer.key", tensor({static_cast<std::int64_t>(training_.key)}, {})}};
  for (const auto& [name, value] : model_.state()) {
    if (!saves_frozen_ && is_untouched(value)) {
      state[left_out_prefix + name] = hash_entry(value);
    } else {
      state["model." + name] = lazy_clone(value);
    }
  }
  for (const auto& [name, value] : optimizer_.state_dict()) {
    state["optimizer." + name] = value;
  }
  training_.accumulator.save(state);
  team_->save(state);
  return with_teams_entries_by(true, training_.optimizer.names(), state);
}

void TrainerState::load_state_dict(const StateDict& state) {
  MemberList members;
  model_.list_unchanged(members);
  pause();
  runner_.engine().wait();
  const PlainOps plain;
  const bool is_version_1 = !state.contains(version_name);
  const StateDict optimizer = section(state, "optimizer.");
  StateDict own = state;
  std::erase_if(own, [](const auto& entry) {
    return entry.first.starts_with("optimizer.") || entry.first.starts_with(team_prefix);
  });
  StateCheck check("Trainer", own);
  if (!is_version_1) {
    check.version(version_name, format_version);
  }
  StateDict loaded;
  for (const auto& [name, value] : model_.state()) {
    if (!own.contains(left_out_prefix + name)) {
      check.tensor("model." + name, value.shape(), value.dtype());
      loaded[name] = value;
    } else if (!equal(check.tensor(left_out_prefix + name, {}, int64), hash_entry(value))) {
      fail(
          "Trainer: the saved state leaves out the frozen '{}', and the model's has other values "
          "than it had. First load the weights that the run began with.",
          name);
    }
  }
  require_ties_kept("Trainer", loaded, own, "model.");
  const std::int64_t steps = check.count("trainer.steps");
  const std::int64_t probes = is_version_1 ? 0 : check.count(probes_name);
  const auto key = check.tensor("trainer.key", {}, int64).item<std::uint64_t>();
  Accumulator::State accumulated = training_.accumulator.read(
      check, own, steps,
      is_version_1 ? std::optional(StateCheck("Trainer", state).count("optimizer.steps"))
                   : std::nullopt);
  check.nothing_else();
  const StateDict for_team = !team_->report() || is_version_1
                                 ? state
                                 : with_teams_entries_by(false, training_.optimizer.names(), state);
  team_->check_fits(for_team);

  optimizer_.load_state_dict(optimizer);
  for (const auto& [name, value] : loaded) {
    lazy_assign(value, state.at("model." + name));
  }
  training_.steps = steps;
  probes_ = probes;
  training_.key = key;
  training_.accumulator.load(std::move(accumulated), steps);
  team_->load(for_team);
}

}  // namespace tensorlite::detail
