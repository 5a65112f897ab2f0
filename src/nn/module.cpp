#include <tensorlite/autograd/autograd.h>
#include <tensorlite/nn/module.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "core/copy_watch.h"
#include "core/fail.h"
#include "core/state_check.h"
#include "nn/mode.h"

namespace tensorlite {
namespace detail {
namespace {

/// The position of `tensor` among `tensors`, or their count.
std::size_t position_of(const Tensor& tensor, const std::vector<Tensor>& tensors) {
  const auto found = std::find_if(tensors.begin(), tensors.end(),
                                  [&](const Tensor& other) { return other.is_same(tensor); });
  return static_cast<std::size_t>(found - tensors.begin());
}

/// The first few names of `state` that `other` lacks; empty if there are none.
std::string names_only_in(const StateDict& state, const StateDict& other) {
  constexpr int most_shown = 5;
  std::string names;
  int count = 0;
  for (const auto& [name, tensor] : state) {
    if (!other.contains(name) && ++count <= most_shown) {
      names += text("{}'{}'", count > 1 ? ", " : "", name);
    }
  }
  return count > most_shown ? text("{} and {} more", names, count - most_shown) : names;
}

/// `own` without the names that `state` need not have, since it has another of the same tensor.
StateDict names_needed(const StateDict& own, const StateDict& state) {
  StateDict needed = own;
  std::erase_if(needed, [&](const auto& member) {
    return !state.contains(member.first) && std::ranges::any_of(own, [&](const auto& other) {
      return are_tied(other.second, member.second) && state.contains(other.first);
    });
  });
  return needed;
}

/// Removes from `state` the names that `other` lacks, and returns them.
std::vector<std::string> drop_unshared(StateDict& state, const StateDict& other) {
  std::vector<std::string> names;
  for (const auto& entry : state) {
    if (!other.contains(entry.first)) {
      names.push_back(entry.first);
    }
  }
  std::erase_if(state, [&](const auto& entry) { return !other.contains(entry.first); });
  return names;
}

void require_fit(const StateDict& own, const StateDict& state) {
  const std::string missing = names_only_in(own, state);
  const std::string extra = names_only_in(state, own);
  if (!missing.empty() || !extra.empty()) {
    fail(
        "load_state_dict: {}{}{}. Load the state of a module with the same members, or pass "
        "{{.strict = false}}.",
        missing.empty() ? "" : "the state lacks " + missing,
        missing.empty() || extra.empty() ? "" : ", and ",
        extra.empty() ? "" : "the module has no " + extra);
  }
  for (const auto& [name, member] : own) {
    const Tensor& value = state.at(name);
    if (!value.defined()) {
      fail("load_state_dict: '{}' is undefined in the state. Give it a {}.", name, member);
    }
    if (value.shape() != member.shape() ||
        is_floating(value.dtype()) != is_floating(member.dtype())) {
      fail(
          "load_state_dict: '{}' is {} in the module and {} in the state. "
          "Build the module with the sizes that were saved.",
          name, member, value);
    }
  }
}

}  // namespace

ModuleCore::ModuleCore() : mode_(std::make_shared<ModuleMode>()) {}

ModuleCore::ModuleCore(const ModuleCore& other)
    : mode_(other.mode_), was_called_(other.was_called_.load(std::memory_order_relaxed)) {
  CopyWatch::saw(mode_.get());
}

// NOLINTNEXTLINE(performance-move-constructor-init,cert-oop11-cpp): both go on sharing the mode.
ModuleCore::ModuleCore(ModuleCore&& other) noexcept : mode_(other.mode_) { take_place_of(other); }

ModuleCore& ModuleCore::operator=(const ModuleCore& other) & {
  if (this != &other) {
    mode_ = other.mode_;
    was_called_.store(false, std::memory_order_relaxed);
  }
  return *this;
}

ModuleCore& ModuleCore::operator=(ModuleCore&& other) & noexcept {
  if (this != &other) {
    *this = other;
    take_place_of(other);
  }
  return *this;
}

ModuleCore::~ModuleCore() {
  if (whereabouts_) {
    whereabouts_->module = nullptr;
  }
}

void ModuleCore::take_place_of(ModuleCore& other) noexcept {
  if (other.whereabouts_ && other.whereabouts_->follows_moves) {
    if (whereabouts_) {
      whereabouts_->module = nullptr;
    }
    whereabouts_ = std::move(other.whereabouts_);
    whereabouts_->module = this;
  }
}

std::shared_ptr<Whereabouts> ModuleCore::whereabouts(bool follows_moves) const {
  static constinit std::mutex mutex;  // Threads may make trainers of one const model at once.
  const std::lock_guard lock(mutex);
  if (!whereabouts_) {
    whereabouts_ = std::make_shared<Whereabouts>();
    whereabouts_->module = const_cast<ModuleCore*>(this);
  }
  whereabouts_->follows_moves = whereabouts_->follows_moves && follows_moves;
  return whereabouts_;
}

nn::Parameters MemberList::parameters() const {
  std::vector<std::pair<std::string, Tensor>> named;
  for (const Entry& entry : tensors) {
    if (entry.is_parameter) {
      named.emplace_back(entry.name, *entry.tensor);
    }
  }
  return nn::Parameters(named);
}

std::vector<std::pair<std::string, Tensor>> MemberList::named_parameters() const {
  std::vector<std::pair<std::string, Tensor>> named;
  std::vector<Tensor> seen;
  for (const Entry& entry : tensors) {
    if (entry.is_parameter && position_of(*entry.tensor, seen) == seen.size()) {
      seen.push_back(*entry.tensor);
      named.emplace_back(entry.name, *entry.tensor);
    }
  }
  return named;
}

std::vector<Tensor> MemberList::distinct(bool parameters) const {
  std::vector<Tensor> found;
  for (const Entry& entry : tensors) {
    if (entry.is_parameter == parameters && position_of(*entry.tensor, found) == found.size()) {
      found.push_back(*entry.tensor);
    }
  }
  return found;
}

StateDict MemberList::state_dict() const {
  StateDict state;
  for (const Entry& entry : tensors) {
    if (!state.emplace(entry.name, *entry.tensor).second) {
      fail("state_dict: two members are named '{}'. Give each a name of its own in members().",
           entry.name);
    }
  }
  return state;
}

nn::LoadedState MemberList::load(const StateDict& given, bool is_strict) const {
  StateDict own = names_needed(state_dict(), given);
  StateDict state = given;
  nn::LoadedState passed;
  if (!is_strict) {
    passed.missing = drop_unshared(own, state);
    passed.unexpected = drop_unshared(state, own);
  }
  require_fit(own, state);
  const auto guard = no_grad();
  require_ties_kept("load_state_dict", own, state);
  for (const auto& [name, member] : own) {
    member.copy_(state.at(name));
  }
  return passed;
}

void MemberList::set_requires_grad(bool required) const {
  for (const Entry& entry : tensors) {
    if (entry.is_parameter) {
      entry.tensor->set_requires_grad(required);
    }
  }
}

void MemberList::rebind(const std::function<Tensor(const Tensor&)>& convert) const {
  const auto guard = no_grad();
  std::vector<Tensor> originals;
  std::vector<Tensor> copies;
  std::set<const Tensor*> rebound;  // A member may be listed under two names.
  for (const Entry& entry : tensors) {
    if (!rebound.insert(entry.tensor).second) {
      continue;
    }
    const std::size_t position = position_of(*entry.tensor, originals);
    if (position == originals.size()) {
      const Tensor copy = convert(*entry.tensor).detach().clone();
      if (entry.tensor->requires_grad() || impl(*entry.tensor).has(Mark::decided)) {
        copy.set_requires_grad(entry.tensor->requires_grad() && is_floating(copy.dtype()));
      }
      impl(copy).add(Mark::in_module);
      originals.push_back(*entry.tensor);
      copies.push_back(copy);
    }
    *entry.tensor = copies[position];
  }

  std::map<std::shared_ptr<ModuleMode>, std::shared_ptr<ModuleMode>> fresh;
  std::set<const ModuleCore*> renewed;
  for (const Part& part : parts) {
    std::shared_ptr<ModuleMode>& mode = part.module->mode_;
    if (renewed.insert(part.module).second) {
      mode = fresh.try_emplace(mode, std::make_shared<ModuleMode>(*mode)).first->second;
    }
  }
}

}  // namespace detail

namespace nn {

Parameters::Parameters(const std::vector<std::pair<std::string, Tensor>>& named) {
  for (const auto& entry : named) {
    const std::size_t position = detail::position_of(entry.second, *this);
    if (position == size()) {
      push_back(entry.second);
      named_.push_back(entry);
    } else {
      named_[position].first = std::min(named_[position].first, entry.first);
    }
  }
}

std::string_view Parameters::name_of(const Tensor& parameter) const {
  const auto found = std::ranges::find_if(
      named_, [&](const auto& entry) { return entry.second.is_same(parameter); });
  return found != named_.end() ? std::string_view(found->first) : std::string_view();
}

Members Members::within(std::string_view name) const {
  Members inner(*list_);
  inner.depth_ = depth_ + 1;
  if (list_->has_names) {
    inner.prefix_ = prefix_ + std::string(name) + '.';
  }
  return inner;
}

void Members::add(std::string_view name, Tensor& tensor, bool is_parameter) {
  if (!tensor.defined()) {
    return;
  }
  detail::impl(tensor).add(detail::Mark::in_module);
  detail::MemberList::Entry& entry = list_->tensors.emplace_back();
  entry.tensor = &tensor;
  entry.is_parameter = is_parameter;
  if (list_->has_names) {
    entry.name.append(prefix_).append(name);
  }
}

void Members::require_no_parameters(const std::function<void()>& copy) const {
  const detail::CopyWatch watch;
  copy();
  if (std::ranges::any_of(watch.tensors, &detail::CopyWatch::Held::requires_grad)) {
    detail::fail(
        "{} holds parameters and has no members(), so they would be neither trained nor saved. "
        "Give it `void members(nn::Members&)` that lists them.",
        prefix_.empty() ? "The module"
                        : detail::text("The module '{}'", prefix_.substr(0, prefix_.size() - 1)));
  }
}

}  // namespace nn
}  // namespace tensorlite
