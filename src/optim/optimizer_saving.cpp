// An optimizer's state as named tensors, and in workers' slices.

#include <tensorlite/core/creation.h>

#include "core/source.h"
#include "core/state_check.h"
#include "core/thread_state.h"
#include "optim/optimizer_state.h"
#include "optim/rules.h"

namespace tensorlite::detail {
namespace {

constexpr std::int64_t format_version = 2;  // Version 1 has no such entry.

}  // namespace

std::string OptimizerState::key_of(std::size_t index, std::string_view what) const {
  return text("state.{}.{}", names_[index], what);
}

void OptimizerState::keep_slice(std::size_t index, RowRange elements, std::int64_t spare) {
  const PlainOps plain;
  Slot& slot = slots_[index];
  slot.slice = elements;
  slot.spare = spare;
  for (const Kept& kept : kept_) {
    Tensor& array = slot.*kept.tensor;
    array = slot.steps > 0 ? array.flatten().slice(0, elements.first, elements.end()).clone()
                           : Tensor();
  }
}

void OptimizerState::fetch_slices() {
  if (std::ranges::any_of(slots_, [](const Slot& slot) { return slot.slice.has_value(); })) {
    slots_ = whole_slots(false);
  }
}

std::vector<OptimizerState::Slot> OptimizerState::whole_slots(bool only_averages) const {
  const PlainOps plain;
  std::vector<Slot> slots = slots_;
  Arrays fetched;
  for (std::size_t index = 0; index < slots.size(); ++index) {
    Slot& slot = slots[index];
    if (!std::exchange(slot.slice, std::nullopt) || slot.steps == 0 || kept_.empty()) {
      continue;
    }
    if (fetched.empty()) {
      fetched = fetch_(only_averages);
    }
    const auto in_shape = [&](const Tensor& array) {
      return array.defined() ? array.reshape(parameters_[index].shape()) : array;
    };
    slot.first = in_shape(fetched[index][0]);
    slot.second = in_shape(fetched[index][1]);
    slot.average = in_shape(fetched[index][2]);
  }
  return slots;
}

StateDict OptimizerState::state_dict() const {
  StateDict state{{"version", tensor({format_version}, {})}, {"steps", tensor({steps_}, {})}};
  if (replaced_rate_) {
    state["learning_rate"] = tensor(std::vector{*replaced_rate_}, {});
  }
  const std::vector<Slot> slots = whole_slots(false);
  for (std::size_t index = 0; index < slots.size(); ++index) {
    const Slot& slot = slots[index];
    state[key_of(index, "steps")] = tensor({slot.steps}, {});
    for (const auto& entry : slot.custom) {
      if (slot.steps > 0) {
        state[key_of(index, entry.first)] = lazy_clone(entry.second);
      }
    }
    for (const Kept& kept : kept_) {
      if (slot.steps > 0) {
        state[key_of(index, kept.name)] =
            slots_[index].slice ? slot.*kept.tensor : lazy_clone(slot.*kept.tensor);
      }
    }
  }
  return state;
}

/// Version 1 has "3.exp_avg" for the fourth parameter's, and no record of which one that was.
StateDict OptimizerState::migrated(const StateDict& state) const {
  StateDict named = state;
  if (!named.emplace("version", tensor({format_version}, {})).second) {
    return named;
  }
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    const std::string prefix = text("{}.", index);
    for (auto old = state.lower_bound(prefix); old != state.end() && old->first.starts_with(prefix);
         ++old) {
      named.erase(old->first);
      named[key_of(index, old->first.substr(prefix.size()))] = old->second;
    }
  }
  return named;
}

void OptimizerState::check_fits(const StateDict& state) const {
  StateCheck check("Optimizer", state);
  check.version("version", format_version);
  check.count("steps");
  if (state.contains("learning_rate")) {
    check_not_negative("learning_rate", check.tensor("learning_rate", {}, float64).item());
  }
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    if (check.count(key_of(index, "steps")) > 0) {
      for (const auto& entry : slots_[index].custom) {
        check.tensor(key_of(index, entry.first), entry.second.shape(), entry.second.dtype());
      }
      for (const Kept& kept : kept_) {
        check.tensor(key_of(index, kept.name), parameters_[index].shape(),
                     parameters_[index].dtype());
      }
    }
  }
  check.nothing_else();
}

void OptimizerState::load(const StateDict& saved) {
  const StateDict state = migrated(saved);
  check_fits(state);
  std::vector<Slot> slots = slots_;
  for (std::size_t index = 0; index < slots.size(); ++index) {
    Slot& slot = slots[index];
    slot.slice.reset();
    slot.steps = state.at(key_of(index, "steps")).item<std::int64_t>();
    slot.custom = first_custom_state(index);
    for (auto& entry : slot.custom) {
      if (slot.steps > 0) {
        entry.second =
            state.at(key_of(index, entry.first)).detach().to(parameters_[index].device()).clone();
      }
    }
    for (const Kept& kept : kept_) {
      slot.*kept.tensor =
          slot.steps > 0
              ? lazy_clone(
                    state.at(key_of(index, kept.name)).detach().to(parameters_[index].device()))
              : Tensor();
    }
  }
  save_in_journal();
  slots_ = std::move(slots);
  with_averages_.clear();
  ++loads_;
  steps_ = state.at("steps").item<std::int64_t>();
  const auto rate = state.find("learning_rate");
  replaced_rate_ = rate != state.end() ? std::optional(rate->second.item()) : std::nullopt;
}

}  // namespace tensorlite::detail
